"""Which trial comes next, with which settings, and when it should stop. Knows no Ray.

A trial's number alone decides which earlier trials it learns from, and it waits for those. So a sweep gives the
same result however many cores it has, in whatever order its trials end, and however often it is interrupted.
"""

import math
from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np
import optuna

from tcsys.models.registry import Parameters, Value
from tcsys.sweep.records import Record, Sweep
from tcsys.sweep.spaces import Dimension, Space, first_trial

# So many trials start blind, and Optuna draws at random until it has seen so many.
_FIRST_WAVE = 4
# At these shares of its epochs, a trial must be in the best third of those that got as far: ASHA's rule.
_RUNGS = (1 / 6, 1 / 2)
_KEPT_SHARE = 1 / 3


class Trial(NamedTuple):
    """`stop_thresholds` gives, for some epochs, the validation error above which the trial is stopped."""

    name: str
    settings: dict[str, Value]
    seed: int
    stop_thresholds: dict[int, float]


def visible_trials(number: int, parallel: int) -> int:
    """How many trials this one learns from. Early on, when each result teaches most, fewer run at once."""
    return max(number + 1 - min(parallel, max(_FIRST_WAVE, number // 2)), 0)


def next_trial(sweep: Sweep, taken: Container[str]) -> Trial | None:
    """A trial that can start now and is not `taken`, if there is one."""
    finished, request, names = sweep.finished(refresh=False), sweep.request, sweep.searched()
    for number, name in enumerate(names):
        if name not in finished and name not in taken:
            earlier = names[: visible_trials(number, request["parallel"])]
            if any(each not in finished for each in earlier):
                return None
            known = [finished[each] for each in earlier]
            settings = propose(sweep.space, request["defaults"], number, known, request["seed"])
            return Trial(name, settings, request["seed"], stop_thresholds(known, sweep.epochs))
    best = sweep.best(finished)
    for name, seed in sweep.seeds_to_fit(finished).items():
        if best and name not in taken:
            return Trial(name, best["settings"], seed, {})
    return None


def propose(
    space: Space, defaults: Parameters, number: int, known: Sequence[Record], seed: int
) -> dict[str, Value]:
    """The defaults first, and then Optuna's TPE. A space of choices alone is gone through without repeats."""
    first = first_trial(space, defaults)
    if number == 0:
        return first
    if all(kind == "choice" for kind, _ in space.values()):
        return _other_point(space, first, number, seed)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    distributions = {name: _distribution(dimension) for name, dimension in space.items()}
    own_seed = int(np.random.SeedSequence([seed, number]).generate_state(1)[0])
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(seed=own_seed, n_startup_trials=_FIRST_WAVE)
    )
    errors = [trial["validation_km_per_day"] for trial in known if not trial["failure"]]
    for trial in known if errors else ():
        # Settings that failed count as the worst, so that the search moves away from them.
        value = 2 * max(errors) if trial["failure"] else trial["validation_km_per_day"]
        study.add_trial(
            optuna.create_trial(params=trial["settings"], distributions=distributions, value=value)
        )
    return study.ask(distributions).params


def stop_thresholds(known: Sequence[Record], epochs: int) -> dict[int, float]:
    """A stopped trial is worse than one that went on, so the best is always one that ran to its end."""
    bars = {}
    for epoch in {math.ceil(share * epochs) for share in _RUNGS} - {epochs}:
        errors = [
            trial["curve"][epoch - 1]
            for trial in known
            if not trial["failure"] and len(trial["curve"]) >= epoch
        ]
        if errors:
            bars[epoch] = float(np.quantile(errors, _KEPT_SHARE))
    return bars


def _other_point(space: Space, first: Parameters, number: int, seed: int) -> dict[str, Value]:
    """Steps of a random stride from the first point, which visit each point once."""
    sizes = [len(values) for _, values in space.values()]
    total, random = math.prod(sizes), np.random.default_rng(seed)
    while math.gcd(stride := int(random.integers(1, total)), total) > 1:
        pass
    start = np.ravel_multi_index([values.index(first[name]) for name, (_, values) in space.items()], sizes)
    places = np.unravel_index((int(start) + number * stride) % total, sizes)
    return {name: values[place] for (name, (_, values)), place in zip(space.items(), places, strict=True)}


def _distribution(dimension: Dimension) -> optuna.distributions.BaseDistribution:
    if dimension.kind == "choice":
        return optuna.distributions.CategoricalDistribution(dimension.values)
    (low, high), log = dimension.values, dimension.kind == "log"
    if isinstance(low, int):
        return optuna.distributions.IntDistribution(low, int(high), log=log)
    return optuna.distributions.FloatDistribution(float(low), float(high), log=log)
