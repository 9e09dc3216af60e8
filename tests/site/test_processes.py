"""Child processes that cannot outlive their parent."""

import signal

from support import processes_in, wait_for

from tcsys.site.processes import child_process


def test_a_child_process_takes_its_orphans_with_it(tmp_path):
    folder = tmp_path / "work"
    folder.mkdir()
    with child_process(["bash", "-c", "set -m; sleep 300 & exit"], cwd=folder) as child:
        child.wait()
        assert processes_in(folder)
    wait_for(lambda: not processes_in(folder), 5)


def test_a_child_process_gets_the_usual_signals():
    with child_process(["bash", "-c", "ulimit -f 1; exec head -c 9999 /dev/zero > big"]) as child:
        assert child.wait() == -signal.SIGXFSZ
