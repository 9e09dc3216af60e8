"""`correct-blend` on a centre's a-decks: a penalised regression that starts from the centre's consensus.

A consensus leaves only a few percent to gain, and a few thousand cycles to learn it from. The network of
`neural/blend.py` overfits there. This has a few hundred coefficients, each of which is drawn towards 0, at which the
forecast is mostly the consensus.

A *source* is one cycle of one aid. Arrays of sources are (n, leads, aids, cycles, ...), and vectors have east and north
last, in the units of `TargetTransform`.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from tcsys.core.sphere import Bools, Floats, Ints
from tcsys.models.base import (
    Compute,
    Epoch,
    Model,
    State,
    add_prefix,
    fit_scaler,
    get_array,
    get_scaler,
    get_substate,
    validate,
)
from tcsys.models.targets import TargetTransform, fit_targets, source_offsets
from tcsys.samples.extras import AID_KINDS, AIDS, CYCLES
from tcsys.samples.features import velocity_km_h
from tcsys.samples.histories import LAT, LON, POSITION, WIND
from tcsys.samples.samples import Samples
from tcsys.samples.splits import Split
from tcsys.tracks.aids import AidKind

# Before training, a source's logit is that of its kind, plus this for each cycle of its age.
_PRIOR_LOGITS = {AidKind.CONSENSUS: 3, AidKind.INTERPOLATED: 0, AidKind.SIMPLE: -3, AidKind.LATE: -1}
_LOGIT_PER_CYCLE = -1.5
_MISSING_LOGIT = -1e4
# Before training, a source is moved by this share of its error at the start.
_PRIOR_SHIFT = 0.7
# Departures and start errors are capped at this many typical errors, so that one wild aid cannot give a wild term.
_MAX_TYPICAL_ERRORS = 4
# Added to an error before its log is taken, in typical errors.
_ERROR_FLOOR = 0.3
# An aid's record is that of its cycles from this many back, which are old enough to have been tested by the fix.
_FIRST_CYCLE_OF_RECORD = 2
_WEIGHT_OF_SIMPLE_AIDS = 0.01
# These bring the terms of the forecast motion, and of the present motion's difference from it, to a size near 1.
_MOTION_SIZE = 5
_MOTION_CHANGE_SIZE = 2
_ITERATIONS = 40
_DISTANCE_EPSILON = 1e-3

# Each group of coefficients is multiplied by this. All have the same penalty, so it is how far each may stray from 0.
_SCALES = {
    "aid": 1,
    "cycle": 1,
    "source": 0.5,
    "record": 1,
    "outlier": 1,
    "cycle_shift": 1,
    "source_shift": 0.3,
    "cycle_trend": 0.03,
    "source_trend": 0.04,
    "terms": 0.04,
}
_Coefficients = Mapping[str, Tensor]


class _Predictors(NamedTuple):
    """What the regression takes.

    offset: each source's position from the guidance that is corrected, or 0 where it has none.
    start_error: the step from each source's position at the start to the fix, or 0.
    exists: 1 for each source that has a position, and else 0.
    prior_logit: each source's logit before training.
    record: the log of each aid's recent error on this storm, relative to the other aids'.
    terms: (n, leads, terms, 2), vectors of which any multiple may be added.
    """

    offset: Tensor
    start_error: Tensor
    exists: Tensor
    prior_logit: Tensor
    record: Tensor
    terms: Tensor


class DeckBlend(Model):
    """A weighted mean of the sources, plus each one's departure from it and some further terms, each times a factor.

    A negative factor on an older cycle carries on the trend from cycle to cycle. The fit minimises the mean distance,
    with recent seasons counting most, since the centres change their models every year.
    """

    def fit(self, data: Split, seed: int, compute: Compute) -> Iterator[Epoch]:
        samples = data.train.samples
        targets, state = fit_targets(self, data.train)
        state |= fit_scaler("situation", _situation(samples))
        predictors = _make_predictors(state, samples)
        target = _tensor(targets)
        weight = _tensor(~np.isnan(targets[..., 0]) * self._sample_weights(samples))
        coefficients = _zero_coefficients(predictors)
        optimiser = torch.optim.LBFGS(
            coefficients.values(), max_iter=_ITERATIONS, line_search_fn="strong_wolfe"
        )

        def loss() -> Tensor:
            optimiser.zero_grad()
            squared_distance = (_outputs(coefficients, predictors) - target).square().sum(-1)
            distance = (squared_distance + _DISTANCE_EPSILON).sqrt()
            size = sum(values.square().sum() for values in coefficients.values())
            total = ((weight * distance).sum() + float(self.parameters["l2"]) * size) / weight.sum()
            total.backward()
            return total

        # The arrays are too small to gain from threads, and the last digits would depend on their number.
        with threadpool_limits(1, "openmp"):
            optimiser.step(loss)
        fitted = {name: values.detach().numpy() for name, values in coefficients.items()}
        yield validate(self, state | add_prefix("coefficients", fitted), data.validation)

    def predict(self, state: State, samples: Samples) -> Floats:
        coefficients = {
            name: torch.tensor(values) for name, values in get_substate(state, "coefficients").items()
        }
        outputs = _outputs(coefficients, _make_predictors(state, samples))
        return TargetTransform(samples, corrects=True, state=state).to_forecast(outputs.numpy())

    def _sample_weights(self, samples: Samples) -> Floats:
        """(n, leads). A forecast with only simple aids counts for little, or its error would swamp the rest."""
        age_years = (samples.init.max() - samples.init) / np.timedelta64(365, "D")
        recency = 0.5 ** (age_years / float(self.parameters["half_life_years"]))
        is_skilful = samples.extras[AID_KINDS] != AidKind.SIMPLE
        has_position = ~np.isnan(samples.extras[AIDS][:, :, 0, 1:, LAT])
        has_skilful_aid = (has_position & is_skilful[..., None]).any(axis=1)
        return np.asarray(recency[:, None] * np.where(has_skilful_aid, 1, _WEIGHT_OF_SIMPLE_AIDS))


def _zero_coefficients(predictors: _Predictors) -> dict[str, Tensor]:
    aid_count = predictors.offset.shape[2]
    shapes = {
        "aid": (aid_count, 1),
        "record": (1,),
        "outlier": (1,),
        "terms": (predictors.terms.shape[2], 1),
        **dict.fromkeys(["cycle", "cycle_shift", "cycle_trend"], (CYCLES,)),
        **dict.fromkeys(["source", "source_shift", "source_trend"], (aid_count, CYCLES)),
    }
    return {name: torch.zeros(shape, requires_grad=True) for name, shape in shapes.items()}


def _outputs(coefficients: _Coefficients, predictors: _Predictors) -> Tensor:
    """(n, leads, 2): the blend's step from the guidance that is corrected."""
    scaled = {name: _SCALES[name] * values for name, values in coefficients.items()}
    shift = _PRIOR_SHIFT + scaled["cycle_shift"] + scaled["source_shift"]
    position = predictors.offset + shift[..., None] * predictors.start_error

    logit = predictors.prior_logit + scaled["aid"] + scaled["cycle"] + scaled["source"]
    logit = logit + scaled["record"] * predictors.record
    logit = logit + scaled["outlier"] * (position.square().sum(-1) + _ERROR_FLOOR).log() / 2
    logit = logit + _MISSING_LOGIT * (1 - predictors.exists)
    weight = logit.flatten(2).softmax(2)
    mean = (weight[..., None] * position.flatten(2, 3)).sum(2)

    departure = (position - mean[:, :, None, None]).clamp(-_MAX_TYPICAL_ERRORS, _MAX_TYPICAL_ERRORS)
    trend_factor = (scaled["cycle_trend"] + scaled["source_trend"]) * predictors.exists
    trend = (trend_factor[..., None] * departure).sum((2, 3))
    return mean + trend + (scaled["terms"] * predictors.terms).sum(2)


def _make_predictors(state: State, samples: Samples) -> _Predictors:
    transform = TargetTransform(samples, corrects=True, state=state)
    offset, start_error = source_offsets(samples, transform)
    start_error = start_error.clip(-_MAX_TYPICAL_ERRORS, _MAX_TYPICAL_ERRORS)
    kinds = samples.extras[AID_KINDS][0]
    kind_logit = np.array([_PRIOR_LOGITS[AidKind(kind)] for kind in kinds])
    terms = [*_situation_terms(state, samples, transform), *_kind_means(kinds, offset, start_error)]
    return _Predictors(
        offset=_tensor(offset),
        start_error=_tensor(start_error),
        exists=_tensor(~np.isnan(offset[..., 0])),
        prior_logit=_tensor(kind_logit[:, None] + _LOGIT_PER_CYCLE * np.arange(CYCLES)),
        record=_tensor(_recent_record(start_error)),
        terms=_tensor(np.stack(terms, axis=2)),
    )


def _recent_record(start_error: Floats) -> Floats:
    """(n, 1, aids, 1): the mean log error of each aid's older cycles at the fix, less that of all the aids."""
    error = np.linalg.norm(start_error[:, :1, :, _FIRST_CYCLE_OF_RECORD:], axis=-1)
    log_error = np.ma.masked_invalid(np.log(error + _ERROR_FLOOR))
    relative = log_error - log_error.mean(axis=2, keepdims=True)
    return np.asarray(relative.mean(axis=3, keepdims=True).filled(0))


def _kind_means(kinds: Ints, offset: Floats, start_error: Floats) -> Iterator[Floats]:
    """The mean offset and start error of each kind of aid in each cycle, each (n, leads, 2).

    Unlike a sum over the sources, a mean keeps its size when some aids are missing.
    """
    for kind in (AidKind.CONSENSUS, AidKind.INTERPOLATED, AidKind.LATE):
        if kind not in kinds:
            continue
        for values in (offset.clip(-_MAX_TYPICAL_ERRORS, _MAX_TYPICAL_ERRORS), start_error):
            mean = np.ma.masked_invalid(values[:, :, kinds == kind]).mean(axis=2).filled(0)
            yield from np.moveaxis(mean, 2, 0)


def _situation(samples: Samples) -> Floats:
    """(n, 4): what a bias may depend on. The longitude tells the basins apart."""
    fix = samples.history[:, -1]
    lon_angle = np.radians(fix[:, LON])
    return np.column_stack([np.abs(fix[:, LAT]), np.sin(lon_angle), np.cos(lon_angle), fix[:, WIND]])


def _situation_terms(state: State, samples: Samples, transform: TargetTransform) -> Iterator[Floats]:
    """Biases to the east and to the pole, along and across the forecast motion, and towards the present motion."""
    shape = (len(samples), len(samples.leads), 2)
    hemisphere = np.sign(samples.history[:, -1, LAT])[:, None, None]
    eastward = np.broadcast_to([1.0, 0.0], shape)
    poleward = hemisphere * np.broadcast_to([0.0, 1.0], shape)
    situation = get_scaler(state, "situation")(_situation(samples))
    for factor in (np.ones(len(samples)), *situation.T):
        yield factor[:, None, None] * eastward
        yield factor[:, None, None] * poleward

    fix = np.broadcast_to(samples.history[:, -1:, POSITION], shape)
    motion = -transform.to_outputs(fix)
    yield motion / _MOTION_SIZE
    yield hemisphere * np.stack([-motion[..., 1], motion[..., 0]], axis=-1) / _MOTION_SIZE

    velocity = velocity_km_h(samples) / get_array(state, "scale")[0, 0]
    days = samples.leads[:, None] / 24
    for steps in (1, 2):
        change = velocity[:, -steps:].mean(axis=1, keepdims=True) - motion[:, :1]
        yield (change / _MOTION_CHANGE_SIZE).clip(-_MAX_TYPICAL_ERRORS, _MAX_TYPICAL_ERRORS) / days


def _tensor(values: Floats | Bools) -> Tensor:
    return torch.tensor(np.nan_to_num(values), dtype=torch.float32)
