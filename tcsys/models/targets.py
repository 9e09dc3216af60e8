"""What the learned models are trained to output: forecasts as residuals of a size near 1, and back."""

import numpy as np

from tcsys.core.sphere import Floats, displace, offset_km
from tcsys.models.base import Model, State, get_array
from tcsys.samples.extras import AIDS, CYCLES
from tcsys.samples.features import velocity_km_h
from tcsys.samples.histories import LAT, LON, POSITION, WIND
from tcsys.samples.samples import Labelled, Samples
from tcsys.tracks.ensemble import mean_position

# A forecast's wind in knots and pressure in hPa are kept between these.
_MIN_INTENSITY = (10, 850)
_MAX_INTENSITY = (200, 1030)
_MIN_SCALE = 1e-6


class TargetTransform:
    """Converts between forecasts of `samples` and a model's outputs. Both are (n, leads, quantities).

    An output is a residual velocity east and north, then any change of wind and pressure, all scaled by the `state`
    from `fit_targets`. A corrector's residual is measured from its guidance, and a forecaster's from the last 6 h's
    motion carried on, so an output of 0 is already a fair forecast. Dividing by the lead makes the leads alike in
    size. With `target: absolute`, positions are measured from one fixed point instead.
    """

    def __init__(self, samples: Samples, corrects: bool, state: State) -> None:
        self._lead_hours = samples.leads[:, None]
        self._scale = get_array(state, "scale")
        self._origin = _find_origin(samples, corrects, state)
        self._base_velocity_km_h = 0.0 if corrects else velocity_km_h(samples)[:, -1:]
        self._has_intensity = samples.intensity
        # Its last axis is empty unless intensity is forecast.
        self._start_intensity = samples.history[:, -1:, WIND : len(samples.quantities)]

    def to_outputs(self, forecast: Floats) -> Floats:
        from_origin_km = np.stack(offset_km(*self._origin, forecast[..., LAT], forecast[..., LON]), axis=-1)
        residual_km_h = from_origin_km / self._lead_hours - self._base_velocity_km_h
        intensity_change = forecast[..., WIND:] - self._start_intensity
        return np.asarray(np.concatenate([residual_km_h, intensity_change], axis=-1) / self._scale)

    def to_forecast(self, outputs: Floats) -> Floats:
        unscaled = outputs * self._scale
        from_origin_km = (unscaled[..., POSITION] + self._base_velocity_km_h) * self._lead_hours
        east_km, north_km = np.moveaxis(from_origin_km, -1, 0)
        positions = np.stack(displace(*self._origin, east_km, north_km), axis=-1)
        if not self._has_intensity:
            return positions
        intensity = self._start_intensity + unscaled[..., WIND:]
        return np.concatenate([positions, intensity.clip(_MIN_INTENSITY, _MAX_INTENSITY)], axis=-1)

    def shift_to_outputs(self, source: Floats, destination: Floats) -> Floats:
        """(n, leads, 2): the change of output that moves each lead by the step between two positions, each (n, 2)."""
        east_km, north_km = offset_km(
            source[:, LAT], source[:, LON], destination[:, LAT], destination[:, LON]
        )
        shift_km = np.stack([east_km, north_km], axis=-1)
        return np.asarray(shift_km[:, None] / self._lead_hours / self._scale)


def fit_targets(model: Model, train: Labelled) -> tuple[Floats, State]:
    """The outputs that would be right for the training set, and the state that `TargetTransform` takes.

    The outputs are (n, leads, quantities), with NaN where there is no truth. Their mean size is 1.
    """
    state: State = {"scale": np.ones(1)}
    if model.parameters.get("target") == "absolute":
        state["origin"] = mean_position(train.samples.history[:, -1, POSITION])
    unscaled = TargetTransform(train.samples, model.spec.corrects, state).to_outputs(train.truth)
    sizes = np.ma.masked_invalid(np.abs(unscaled))
    scale = sizes.mean(axis=0).filled(1)
    # One scale for all positions keeps the loss a distance.
    scale[:, POSITION] = sizes[..., POSITION].mean()
    scale = np.maximum(scale, _MIN_SCALE)
    return unscaled / scale, state | {"scale": scale}


def source_offsets(samples: Samples, transform: TargetTransform) -> tuple[Floats, Floats]:
    """For a blend, each aid's cycles in the units of `transform`. Both are (n, leads, aids, cycles, 2).

    The first is each cycle's offset from the guidance that is corrected. The second is its start error, which is the
    shift from its position at the start to the fix. They are NaN where the cycle has no such position.
    """
    # (aids * cycles, n, 1 + leads, 2)
    cycles = samples.extras[AIDS].reshape(len(samples), -1, 1 + len(samples.leads), 2).swapaxes(0, 1)
    offsets = [transform.to_outputs(forecast) for forecast in cycles[:, :, 1:]]
    start_fix = samples.history[:, -1]
    start_errors = [transform.shift_to_outputs(start, start_fix) for start in cycles[:, :, 0]]
    shape = (len(samples), len(samples.leads), -1, CYCLES, 2)
    return np.stack(offsets, axis=2).reshape(shape), np.stack(start_errors, axis=2).reshape(shape)


def _find_origin(samples: Samples, corrects: bool, state: State) -> tuple[Floats, Floats]:
    """The latitude and longitude from which positions are measured. Each broadcasts to (n, leads)."""
    aid = samples.guidance[:, 1:]
    if "origin" in state:
        lat, lon = get_array(state, "origin")
        # There is still no forecast where the guidance has none.
        lacks_guidance = np.isnan(aid[..., LAT])
        return np.where(lacks_guidance, np.nan, lat), np.where(lacks_guidance, np.nan, lon)
    if corrects:
        return aid[..., LAT], aid[..., LON]
    return samples.now
