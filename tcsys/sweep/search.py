"""Which trial comes next, with which settings, and when it is stopped early.

A trial's number alone decides which earlier trials it learns from, and it waits for those. So a sweep gives the
same result however many cores it has, in whatever order its trials end, and however often it is interrupted.
"""

import math
from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import optuna

from tcsys.models.spec import Parameters, Value
from tcsys.sweep.records import Sweep, TrialRecord, TrialRecords, validation_error
from tcsys.sweep.spaces import Dimension, Space, first_trial

# This many trials start with no earlier results, and Optuna draws at random until it has this many results.
_STARTUP_TRIALS = 4
# ASHA's rule: at these shares of its epochs, a trial must be in the best third of those that got as far.
_CHECK_AT_SHARES = (1 / 6, 1 / 2)
_KEPT_SHARE = 1 / 3
# A trial that diverged counts as this many times the worst error, so that the search moves away from its settings.
_DIVERGED_ERROR_FACTOR = 2


class Trial(NamedTuple):
    """One training run that a sweep asks for.

    settings: a value for each dimension of the search space.
    stop_thresholds: for some epochs, the validation error in km a day above which the trial is stopped.
    """

    name: str
    settings: dict[str, Value]
    seed: int
    stop_thresholds: Mapping[int, float]

    def should_stop(self, epoch: int, validation_km_per_day: float) -> bool:
        """Whether this error, the least that the trial has had up to `epoch`, stops it early."""
        return epoch in self.stop_thresholds and validation_km_per_day > self.stop_thresholds[epoch]


def next_trial(sweep: Sweep, excluded: Container[str]) -> Trial | None:
    """A trial that can start now, if there is one. `excluded` names those that are running or have been given up.

    This goes by the records that `sweep` has already read or saved, and does not read them again.
    """
    finished = sweep.finished_trials(refresh=False)
    for number, name in enumerate(sweep.search_trial_names()):
        if name not in finished and name not in excluded:
            return _search_trial(sweep, number, finished)
    best = sweep.best_trial(finished)
    if best is None:
        return None
    for name, seed in sweep.seeds_to_fit(finished).items():
        if name not in excluded:
            return Trial(name=name, settings=best["settings"], seed=seed, stop_thresholds={})
    return None


def _search_trial(sweep: Sweep, number: int, finished: TrialRecords) -> Trial | None:
    """The search's trial of this number, or None until all the trials that it learns from have finished."""
    request = sweep.request
    names = sweep.search_trial_names()
    visible_names = names[: visible_trials(number, request["parallel"])]
    if any(name not in finished for name in visible_names):
        return None
    visible = [finished[name] for name in visible_names]
    return Trial(
        name=names[number],
        settings=propose(sweep.space, request["defaults"], number, visible, request["seed"]),
        seed=request["seed"],
        stop_thresholds=stop_thresholds(visible, sweep.epochs),
    )


def visible_trials(number: int, parallel: int) -> int:
    """How many of the first trials the trial of this number, from 0, learns from.

    It does not wait for those just before it, which may run beside it. Early on, when each result teaches most,
    fewer than `parallel` run at once.
    """
    running_at_once = min(parallel, max(_STARTUP_TRIALS, number // 2))
    return max(number + 1 - running_at_once, 0)


def propose(
    space: Space, defaults: Parameters, number: int, visible: Sequence[TrialRecord], seed: int
) -> dict[str, Value]:
    """The settings for the trial of this number, given the records of the trials that it learns from.

    Trial 0 has the defaults, and Optuna's TPE proposes the rest. A space of choices alone is instead gone through
    in a random order, without repeats.
    """
    first_settings = first_trial(space, defaults)
    if number == 0:
        return first_settings
    if all(dimension.kind == "choice" for dimension in space.values()):
        return _grid_point(space, first_settings, number, seed)
    return _ask_optuna(space, number, visible, seed)


def stop_thresholds(visible: Sequence[TrialRecord], epochs: int) -> dict[int, float]:
    """For each epoch at which a trial is checked, the validation error above which it is stopped.

    A stopped trial is worse than one that went on, so the best trial is always one that ran to its end.
    """
    curves = [record["curve"] for record in visible if not record["failure"]]
    checked_epochs = {math.ceil(share * epochs) for share in _CHECK_AT_SHARES} - {epochs}
    thresholds = {}
    for epoch in checked_epochs:
        errors = np.array([curve[epoch - 1] for curve in curves if len(curve) >= epoch])
        if errors.size:
            thresholds[epoch] = float(np.quantile(errors, _KEPT_SHARE))
    return thresholds


def _ask_optuna(space: Space, number: int, visible: Sequence[TrialRecord], seed: int) -> dict[str, Value]:
    """Each proposal has a new Optuna study, so that it depends on these arguments alone."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    distributions = {name: _distribution(dimension) for name, dimension in space.items()}
    sampler_seed = int(np.random.SeedSequence([seed, number]).generate_state(1)[0])
    sampler = optuna.samplers.TPESampler(seed=sampler_seed, n_startup_trials=_STARTUP_TRIALS)
    optuna_study = optuna.create_study(sampler=sampler)
    errors = [validation_error(record) for record in visible if not record["failure"]]
    if errors:
        diverged_error = _DIVERGED_ERROR_FACTOR * max(errors)
        for record in visible:
            error = diverged_error if record["failure"] else validation_error(record)
            optuna_study.add_trial(
                optuna.create_trial(params=record["settings"], distributions=distributions, value=error)
            )
    return optuna_study.ask(distributions).params


def _distribution(dimension: Dimension) -> optuna.distributions.BaseDistribution:
    if dimension.kind == "choice":
        return optuna.distributions.CategoricalDistribution(dimension.values)
    low, high = dimension.values
    log = dimension.kind == "log"
    if isinstance(low, int):
        return optuna.distributions.IntDistribution(low, int(high), log=log)
    return optuna.distributions.FloatDistribution(float(low), float(high), log=log)


def _grid_point(space: Space, first_settings: Parameters, number: int, seed: int) -> dict[str, Value]:
    """The point that lies `number` strides on from `first_settings`, with all combinations of choices in a ring."""
    shape = [len(dimension.values) for dimension in space.values()]
    point_count = math.prod(shape)
    first_indices = [dimension.values.index(first_settings[name]) for name, dimension in space.items()]
    first_position = int(np.ravel_multi_index(first_indices, shape))
    position = (first_position + number * _coprime_stride(point_count, seed)) % point_count
    indices = np.unravel_index(position, shape)
    return {name: space[name].values[index] for name, index in zip(space, indices, strict=True)}


def _coprime_stride(point_count: int, seed: int) -> int:
    """A random stride that shares no factor with `point_count`, and so visits every point once."""
    random = np.random.default_rng(seed)
    while True:
        stride = int(random.integers(1, point_count))
        if math.gcd(stride, point_count) == 1:
            return stride
