"""One node of a private Ray cluster that contacts nothing outside it and leaves nothing running.

This changes the process's environment, and must come before Ray is imported, so it is for a process of its own.
"""

import os
import shutil
import site
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tcsys.core.storage import read_record, write_record
from tcsys.site import slurm
from tcsys.site.frozen import killing_frozen
from tcsys.site.processes import child_process, interrupt_on_sigterm, python_module, reaping_descendants
from tcsys.sweep.ray_job import RayPlan

_JOIN_TIMEOUT_S = 600
# Trials read their data from files, so the object store carries only small messages.
_OBJECT_STORE_BYTES = 2**27


def serve(plan: RayPlan, work: Callable[[], None]) -> None:
    """On the first node, start Ray and call `work`. On any other, lend the node until that has returned."""
    address = slurm.node_address(plan.interface) if plan.nodes > 1 else "127.0.0.1"
    # Socket paths inside this folder must stay short, which rules out a site's TMPDIR.
    home = Path(tempfile.mkdtemp(prefix="tcsys-", dir="/tmp"))
    try:
        with interrupt_on_sigterm(), reaping_descendants(), killing_frozen(os.getpid()):
            _isolate(plan, home)
            if plan.nodes == 1 or os.environ["SLURM_PROCID"] == "0":
                _lead(plan, address, home, work)
            else:
                _join(plan, address, home)
    finally:
        shutil.rmtree(home, ignore_errors=True)


def _isolate(plan: RayPlan, home: Path) -> None:
    # Without this file in HOME, Ray probes the cloud providers' metadata addresses even with reports off.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    for name in ("RAY_ADDRESS", "RAY_AUTH_TOKEN"):
        os.environ.pop(name, None)
    os.environ.update(
        HOME=str(home),
        PYTHONUSERBASE=site.getuserbase(),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="disabled",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN_PATH=str(plan.token),
        # Ray's memory monitor reads the whole host, where other users' jobs may fill the rest.
        RAY_memory_monitor_refresh_ms="0",
        # Trials are the work that the job is for. Ray would put them behind everything else on the node.
        RAY_worker_niceness="0",
        TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1",
        TUNE_DISABLE_SIGINT_HANDLER="1",
        OMP_NUM_THREADS="1",
    )


def _use_address(address: str) -> None:
    """Ray would find this node's address by looking up the route to a public DNS server."""
    from ray._private import ray_constants, services

    ray_constants.ENABLE_RAY_CLUSTER = True
    services.node_ip_address_from_perspective = lambda *_, **__: address  # type: ignore[attr-defined]


def _lead(plan: RayPlan, address: str, home: Path, work: Callable[[], None]) -> None:
    import ray

    _use_address(address)
    context: Any = ray.init(
        address="local",
        num_cpus=plan.cores,
        num_gpus=plan.gpus,
        object_store_memory=_OBJECT_STORE_BYTES,
        include_dashboard=False,
        _memory=int(plan.memory_gb * 2**30) if plan.memory_gb else None,
        _node_ip_address=address,
        _temp_dir=str(home),
    )
    try:
        write_record(plan.head, {"address": context.address_info["gcs_address"]})
        _wait(lambda: sum(node["Alive"] for node in ray.nodes()) >= plan.nodes, "the other nodes")
        print(f"Ray has {len(ray.nodes())} nodes with {ray.cluster_resources()}", flush=True)
        work()
    finally:
        plan.finished.touch()
        ray.shutdown()


def _join(plan: RayPlan, address: str, home: Path) -> None:
    _wait(plan.head.exists, "the first node")
    options = {
        "address": (read_record(plan.head) or {})["address"],
        "node-ip-address": address,
        "num-cpus": plan.cores,
        "num-gpus": plan.gpus,
        "memory": int((plan.memory_gb or 0) * 2**30),
        "object-store-memory": _OBJECT_STORE_BYTES,
        "temp-dir": home,
        # Ray's fixed default ports would clash with another job's on the same node.
        "min-worker-port": 0,
        "max-worker-port": 0,
        **dict(zip(("dashboard-agent-listen-port", "metrics-export-port"), _free_ports(2), strict=True)),
    }
    start = [
        "start",
        "--block",
        "--disable-usage-stats",
        *(f"--{key}={value}" for key, value in options.items()),
    ]
    with child_process([*python_module(__name__), address, *start]) as node:
        while not plan.finished.exists():
            if node.poll() is not None and not plan.finished.exists():
                raise RuntimeError(f"Ray ended on {socket.gethostname()} with exit code {node.returncode}")
            time.sleep(0.5)
        node.kill()


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def _wait(ready: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + _JOIN_TIMEOUT_S
    while not ready():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {_JOIN_TIMEOUT_S} s for {what}; check `interface` in site.yaml")
        time.sleep(0.2)


if __name__ == "__main__":
    # Ray's own command line, given this node's address first.
    _use_address(sys.argv.pop(1))
    from ray.scripts.scripts import main

    main()
