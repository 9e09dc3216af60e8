"""`tether.py PARENT_PID COMMAND...` becomes COMMAND, which the kernel sends SIGTERM when that parent dies.

It is a separate program because a threaded parent cannot safely run Python between fork and exec, and because the
`setpriv` of Enterprise Linux 8 is too old for this. It imports only the standard library.
"""

import ctypes
import os
import signal
import sys

# The exit code for a command that cannot be started, as in a shell.
CANNOT_RUN = 127
# From <linux/prctl.h>.
_PR_SET_PDEATHSIG = 1


def main(parent_pid: str, *command: str) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
    if os.getppid() != int(parent_pid):
        # The parent died before the line above, so no signal will come.
        sys.exit(128 + signal.SIGTERM)
    # Python ignores these two, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"cannot run {command[0]} ({error.strerror})", file=sys.stderr)
        sys.exit(CANNOT_RUN)


if __name__ == "__main__":
    main(*sys.argv[1:])
