"""The program that each node of a sweep's job runs. Its arguments are `PLAN TRIALS_PER_GPU FOLDER SWEEP...`.

PLAN is a `RayPlan` as JSON, and each SWEEP is the name of a sweep's folder in FOLDER.
"""

import sys
from pathlib import Path

from tcsys.core.errors import UserError
from tcsys.sweep import messages
from tcsys.sweep.ray_tune.cluster import RayPlan
from tcsys.sweep.ray_tune.node import run_node


def main(plan_json: str, trials_per_gpu: str, root: str, *sweep_names: str) -> None:
    plan = RayPlan.model_validate_json(plan_json)

    def run_experiment() -> None:
        # Ray and NumPy read the environment as they are imported, so these wait until `run_node` has set it.
        from tcsys.sweep.ray_tune.experiment import tune_sweeps
        from tcsys.sweep.records import Sweep

        sweeps = [Sweep.open(Path(root, name)) for name in sweep_names]
        tune_sweeps(sweeps, int(trials_per_gpu), tune_folder=plan.folder / "tune")

    try:
        run_node(plan, run_experiment)
    except UserError as error:
        messages.send("fault", str(error))
        sys.exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
