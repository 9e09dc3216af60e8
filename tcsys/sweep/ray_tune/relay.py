"""A trial as Ray Tune sees it: an actor that asks a `TrialRunner` for one epoch at each step.

Tune starts a process for each trial that runs at once. This module stands apart so that those import no learning
library, and so cost little to start.
"""

from typing import Any

import ray
from ray import tune

_UNLIMITED = -1


class Relay(tune.Trainable):
    """Its config has the name of its `runner` actor, the `arguments` of `run_epoch`, and the number of `epochs`."""

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        """Tell Tune that this actor can be used again for another trial."""
        return True

    def step(self) -> dict[str, Any]:
        epoch = self.iteration + 1
        runner: Any = ray.get_actor(self.config["runner"])
        if epoch == 1:
            # A call to a runner that is restarting fails at once, unless it may be tried again.
            ray.get(runner.__ray_ready__.options(max_task_retries=_UNLIMITED).remote())
        report: Any = ray.get(runner.run_epoch.remote(**self.config["arguments"], epoch=epoch))
        done = bool(report["failure"]) or epoch >= self.config["epochs"]
        return {**report, "done": done}
