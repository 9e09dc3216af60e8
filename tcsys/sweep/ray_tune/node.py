"""One node of a private Ray cluster that contacts nothing outside it and leaves nothing running.

`run_node` changes the process's environment, and Ray reads that as it is imported. So it is for a process that does
nothing else, and Ray is imported here only inside functions.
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
from tcsys.site.frozen import kill_when_frozen
from tcsys.site.processes import child_process, interrupt_on_sigterm, kill_descendants_on_exit, python_module
from tcsys.sweep.ray_tune.cluster import RayPlan

_JOIN_TIMEOUT_S = 600
_BYTES_PER_GB = 2**30
# Trials read their data from files, so the object store carries only small messages.
_OBJECT_STORE_BYTES = 2**27


def run_node(plan: RayPlan, work: Callable[[], None]) -> None:
    """On the job's first node, start Ray's head and call `work`. On any other, join it until `work` has returned."""
    address = slurm.node_address(plan.interface) if plan.nodes > 1 else "127.0.0.1"
    # Socket paths inside this folder must stay short, which rules out a site's TMPDIR.
    home = Path(tempfile.mkdtemp(prefix="tcsys-", dir="/tmp"))
    try:
        with interrupt_on_sigterm(), kill_descendants_on_exit(), kill_when_frozen(os.getpid()):
            _isolate_ray(plan, home)
            if plan.nodes == 1 or os.environ["SLURM_PROCID"] == "0":
                _run_head(plan, address, home, work)
            else:
                _run_worker_node(plan, address, home)
    finally:
        shutil.rmtree(home, ignore_errors=True)


def _isolate_ray(plan: RayPlan, home: Path) -> None:
    """Set the environment that keeps Ray from the outside world, from other Ray clusters and from the user's HOME."""
    # Without this file in HOME, Ray probes the cloud providers' metadata addresses even with reports off.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    for name in ("RAY_ADDRESS", "RAY_AUTH_TOKEN"):
        os.environ.pop(name, None)
    os.environ.update(
        HOME=str(home),
        # Packages that were installed with `pip --user` are still found under the real HOME.
        PYTHONUSERBASE=site.getuserbase(),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="disabled",
        # Despite its name, this stops Ray looking up the route to a public address on Linux too.
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN_PATH=str(plan.token_file),
        # Ray's memory monitor reads the whole host, where other users' jobs may fill the rest.
        RAY_memory_monitor_refresh_ms="0",
        # Trials are the work that the job is for. Ray would put them behind everything else on the node.
        RAY_worker_niceness="0",
        TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1",
        TUNE_DISABLE_SIGINT_HANDLER="1",
        OMP_NUM_THREADS="1",
    )


def _set_node_address(address: str) -> None:
    """Tell Ray this node's address, which it would find by looking up the route to a public DNS server."""
    from ray._private import ray_constants, services

    ray_constants.ENABLE_RAY_CLUSTER = True
    services.node_ip_address_from_perspective = lambda *_, **__: address  # type: ignore[attr-defined]


def _run_head(plan: RayPlan, address: str, home: Path, work: Callable[[], None]) -> None:
    import ray

    def all_nodes_have_joined() -> bool:
        live_nodes = [node for node in ray.nodes() if node["Alive"]]
        return len(live_nodes) >= plan.nodes

    _set_node_address(address)
    context: Any = ray.init(
        address="local",
        num_cpus=plan.cores,
        num_gpus=plan.gpus,
        object_store_memory=_OBJECT_STORE_BYTES,
        include_dashboard=False,
        _memory=int(plan.memory_gb * _BYTES_PER_GB) if plan.memory_gb else None,
        _node_ip_address=address,
        _temp_dir=str(home),
    )
    try:
        write_record(plan.head_address_file, {"address": context.address_info["gcs_address"]})
        _wait_for(all_nodes_have_joined, "the other nodes")
        print(f"Ray has {len(ray.nodes())} nodes with {ray.cluster_resources()}", flush=True)
        work()
    finally:
        plan.finished_file.touch()
        ray.shutdown()


def _run_worker_node(plan: RayPlan, address: str, home: Path) -> None:
    _wait_for(plan.head_address_file.exists, "the first node")
    # `ray start` must be told the node's address too, so it is run through the end of this file.
    command = [*python_module(__name__), address, *_ray_start_arguments(plan, address, home)]
    with child_process(command) as ray_start:
        while not plan.finished_file.exists():
            # The file is looked at again, since Ray also ends here when the head shuts down.
            if ray_start.poll() is not None and not plan.finished_file.exists():
                raise RuntimeError(
                    f"Ray ended on {socket.gethostname()} with exit code {ray_start.returncode}"
                )
            time.sleep(0.5)
        ray_start.kill()


def _ray_start_arguments(plan: RayPlan, address: str, home: Path) -> list[str]:
    """The arguments of the `ray` command with which this node joins the head."""
    head = read_record(plan.head_address_file) or {}
    agent_port, metrics_port = _free_ports(2)
    options = {
        "address": head["address"],
        "node-ip-address": address,
        "num-cpus": plan.cores,
        "num-gpus": plan.gpus,
        "memory": int((plan.memory_gb or 0) * _BYTES_PER_GB),
        "object-store-memory": _OBJECT_STORE_BYTES,
        "temp-dir": home,
        # Ray's fixed default ports would clash with another job's on the same node.
        "min-worker-port": 0,
        "max-worker-port": 0,
        "dashboard-agent-listen-port": agent_port,
        "metrics-export-port": metrics_port,
    }
    option_texts = [f"--{name}={value}" for name, value in options.items()]
    return ["start", "--block", "--disable-usage-stats", *option_texts]


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def _wait_for(is_ready: Callable[[], bool], description: str) -> None:
    deadline = time.monotonic() + _JOIN_TIMEOUT_S
    while not is_ready():
        if time.monotonic() > deadline:
            raise TimeoutError(
                f"waited {_JOIN_TIMEOUT_S} s for {description}; check `interface` in site.yaml"
            )
        time.sleep(0.2)


if __name__ == "__main__":
    # `python -m THIS_MODULE ADDRESS ARGUMENTS...` is `ray ARGUMENTS...` on the node that has this address.
    _set_node_address(sys.argv.pop(1))
    from ray.scripts.scripts import main

    main()
