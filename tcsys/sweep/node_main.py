"""What each node of a sweep runs: `PLAN TRIALS_PER_GPU FOLDER SWEEP...`."""

import sys
from pathlib import Path

from tcsys.sweep.ray_job import RayPlan
from tcsys.sweep.ray_node import serve


def main(plan_json: str, trials_per_gpu: str, root: str, *names: str) -> None:
    plan = RayPlan.model_validate_json(plan_json)

    def work() -> None:
        # Ray reads its environment on import, so it is imported only once `serve` has set that.
        from tcsys.sweep.records import Sweep
        from tcsys.sweep.tuning import tune_sweeps

        tune_sweeps(
            [Sweep.open(Path(root, name)) for name in names], int(trials_per_gpu), plan.folder / "tune"
        )

    serve(plan, work)


if __name__ == "__main__":
    main(*sys.argv[1:])
