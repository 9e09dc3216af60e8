"""A trial as Ray Tune sees it: an actor that asks its host for one epoch a step."""

from typing import Any

import ray
from ray import tune


class Relay(tune.Trainable):
    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        number, host = self.iteration + 1, ray.get_actor(self.config["host"])
        outcome: Any = ray.get(host.epoch.remote(**self.config["asked"], number=number))
        return {**outcome, "done": bool(outcome["failure"]) or number >= self.config["epochs"]}
