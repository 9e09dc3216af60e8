"""A private SLURM on this machine's loopback: three plain nodes, one with hyperthreads and one with dummy GPUs.

It needs root. To run it by hand, use `python tests/helpers/loopback_slurm.py FOLDER`, which prints the variable
to export.
"""

import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

NODES = {
    "c1": "",
    "c2": "",
    "c3": "",
    "t1": "Sockets=1 CoresPerSocket=4 ThreadsPerCore=2",
    "g1": "Gres=gpu:2",
}
PATH = f"{os.environ['PATH']}:/usr/sbin"


def unavailable():
    """Return why it cannot run here, or None if it can."""
    for program in ("munged", "slurmctld", "slurmd", "sbatch"):
        if not shutil.which(program, path=PATH):
            return f"SLURM is not installed (no {program})"
    return "a private SLURM needs root" if os.geteuid() else None


def _free_ports(count):
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def _slurm_conf_text(folder):
    controller_port, *node_ports = _free_ports(len(NODES) + 1)
    host = socket.gethostname().partition(".")[0]
    settings = {
        "ClusterName": "loopback",
        "SlurmctldHost": f"{host}(127.0.0.1)",
        "SlurmctldPort": controller_port,
        "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
        "SlurmUser": "root",
        "AuthInfo": f"socket={folder}/munge.socket",
        "StateSaveLocation": folder / "state",
        "SlurmdSpoolDir": folder / "%n",
        "TmpFS": folder / "%n",
        "SlurmctldPidFile": folder / "controller.pid",
        "SlurmdPidFile": folder / "%n.pid",
        "JobCompType": "jobcomp/filetxt",
        "JobCompLoc": folder / "completed.txt",
        "MailProg": "/bin/true",
        "ProctrackType": "proctrack/linuxproc",
        "TaskPlugin": "task/none",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_Core_Memory",
        "DefMemPerCPU": 500,
        "SlurmdParameters": "config_overrides",
        "SchedulerParameters": "sched_interval=1,batch_sched_delay=0,bf_interval=2",
        "ReturnToService": 2,
        "KillWait": 5,
        "MinJobAge": 3600,
        "GresTypes": "gpu",
    }
    lines = [f"{key}={value}" for key, value in settings.items()]
    for (name, extra), port in zip(NODES.items(), node_ports, strict=True):
        lines.append(
            f"NodeName={name} NodeHostname={host} NodeAddr=127.0.0.1 Port={port} CPUs=8 RealMemory=32000 {extra}"
        )
    for partition in ("cpu Nodes=c[1-3] Default=YES", "threads Nodes=t1", "gpu Nodes=g1"):
        lines.append(f"PartitionName={partition}")
    return "\n".join(lines) + "\n"


def _write_files(folder):
    """Write the settings, the key, the spool folders and the dummy GPUs, and return the path of slurm.conf."""
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o755)
    conf = folder / "slurm.conf"
    conf.write_text(_slurm_conf_text(folder))
    (folder / "munge.key").write_bytes(os.urandom(512))
    (folder / "munge.key").chmod(0o600)
    for name in ("state", *NODES):
        (folder / name).mkdir()
    for gpu in range(2):
        os.mknod(folder / f"gpu{gpu}", stat.S_IFCHR | 0o666, os.stat("/dev/null").st_rdev)  # noqa: PTH116
    (folder / "gres.conf").write_text(f"NodeName=g1 Name=gpu File={folder}/gpu[0-1]\n")
    return conf


@contextmanager
def running(folder):
    """Start SLURM, and yield the path of slurm.conf. Afterwards its jobs are cancelled and its daemons are ended."""
    conf = _write_files(folder)
    environment = os.environ | {"SLURM_CONF": str(conf), "PATH": PATH}

    def slurm_output(*command):
        return subprocess.run(command, env=environment, capture_output=True, text=True).stdout.split()

    def wait(condition):
        deadline = time.monotonic() + 40
        while not condition():
            assert time.monotonic() < deadline, f"SLURM did not answer; see {folder}/daemons.log"
            time.sleep(0.1)

    with ExitStack() as stack, (folder / "daemons.log").open("w") as log:

        def start(*command):
            daemon = subprocess.Popen(
                command, env=environment, stdout=log, stderr=log, start_new_session=True
            )
            stack.callback(daemon.wait)
            stack.callback(daemon.terminate)

        start(
            "munged",
            "--foreground",
            "--force",
            f"--socket={folder}/munge.socket",
            f"--key-file={folder}/munge.key",
            f"--pid-file={folder}/munge.pid",
            f"--seed-file={folder}/munge.seed",
        )
        wait((folder / "munge.socket").exists)
        start("slurmctld", "-D", "-c", "-i")
        for name in NODES:
            start("slurmd", "-D", "-N", name)
        wait(lambda: slurm_output("sinfo", "-hN", "-o%T") == ["idle"] * len(NODES))
        try:
            yield conf
        finally:
            if jobs := slurm_output("squeue", "-h", "-o%A"):
                slurm_output("scancel", *jobs)
                wait(lambda: not slurm_output("squeue", "-h", "-o%A"))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with running(Path(sys.argv[1]).absolute()) as conf:
        print(f"export SLURM_CONF={conf}", flush=True)
        signal.pause()
