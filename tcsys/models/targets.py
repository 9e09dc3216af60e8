"""The frame in which the learned models work: forecasts as outputs of a size near 1, and back."""

import numpy as np

from tcsys.core.sphere import Floats, displace, offset_km
from tcsys.models.base import Model, State, array
from tcsys.samples.features import velocity_km_h
from tcsys.samples.samples import LAT, LON, WIND, Labelled, Samples
from tcsys.tracks.ensemble import mean_position

# The least and greatest wind in knots and pressure in hPa.
_INTENSITY_RANGE = ([10, 850], [200, 1030])


class TargetTransform:
    """An output is a residual velocity east and north, then any change of wind and pressure.

    A corrector's residual is measured from its guidance, and a forecaster's from the last 6 h's motion carried
    on, so a model that outputs 0 is already sound. Dividing by the lead makes the leads alike in size. With
    `target: absolute`, positions are measured from one fixed point instead.
    """

    def __init__(self, samples: Samples, corrects: bool, state: State) -> None:
        aid = samples.guidance[:, 1:]
        self._hours, self._scale = samples.leads[:, None], array(state, "scale")
        self._origin = (aid[..., LAT], aid[..., LON]) if corrects else samples.now
        if "origin" in state:
            # The product keeps the guidance's gaps.
            self._origin = tuple(degrees + 0 * aid[..., LAT] for degrees in array(state, "origin"))
        self._base_km_h = 0.0 if corrects else velocity_km_h(samples)[:, -1:]
        self._intensity = samples.history[:, -1:, WIND : len(samples.quantities)]

    def outputs(self, forecast: Floats) -> Floats:
        offset = np.stack(offset_km(*self._origin, forecast[..., LAT], forecast[..., LON]), axis=-1)
        change = forecast[..., WIND:] - self._intensity
        return np.asarray(
            np.concatenate([offset / self._hours - self._base_km_h, change], axis=-1) / self._scale
        )

    def as_residual(self, start: Floats, end: Floats) -> Floats:
        """(n, leads, 2): the change of output that moves each lead by the step between two positions, (n, 2)."""
        offset = np.stack(offset_km(start[:, LAT], start[:, LON], end[:, LAT], end[:, LON]), axis=-1)
        return np.asarray(offset[:, None] / self._hours / self._scale)

    def forecast(self, outputs: Floats) -> Floats:
        outputs = outputs * self._scale
        offset = (outputs[..., :WIND] + self._base_km_h) * self._hours
        positions = np.stack(displace(*self._origin, offset[..., 0], offset[..., 1]), axis=-1)
        if not self._intensity.shape[-1]:
            return positions
        return np.concatenate(
            [positions, (self._intensity + outputs[..., WIND:]).clip(*_INTENSITY_RANGE)], axis=-1
        )


def fit_frame(model: Model, train: Labelled) -> tuple[Floats, State]:
    """The outputs that would be right for the training set, and the state from which their frame is made."""
    state: State = {"scale": np.ones(1)}
    if model.parameters.get("target") == "absolute":
        state["origin"] = mean_position(train.samples.history[:, -1, :WIND])
    outputs = TargetTransform(train.samples, model.spec.corrects, state).outputs(train.truth)
    sizes = np.ma.masked_invalid(np.abs(outputs))
    scale = sizes.mean(axis=0).filled(1)
    # One scale for all positions keeps the loss a distance.
    scale[:, :WIND] = sizes[..., :WIND].mean()
    scale = np.maximum(scale, 1e-6)
    return outputs / scale, state | {"scale": scale}
