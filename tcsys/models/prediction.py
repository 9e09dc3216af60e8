"""From a trained model to forecast tables. `predict` and a study both go through here."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from tcsys.core.errors import UserError
from tcsys.core.sphere import Floats
from tcsys.models.inputs import ModelInputs, build_model_samples, select_inputs
from tcsys.models.radii import RADIUS_PROBABILITIES, radii_km
from tcsys.models.registry import model_spec
from tcsys.models.trained import TrainedModel
from tcsys.samples.samples import LAT, Samples
from tcsys.tracks.ensemble import mean_position
from tcsys.tracks.tables import join_basis


@dataclass(frozen=True)
class Prediction:
    """A model's forecasts of `samples`, which were made from `inputs`."""

    model: TrainedModel
    inputs: ModelInputs
    samples: Samples

    @classmethod
    def from_inputs(cls, model: TrainedModel, inputs: ModelInputs, latest: bool = False) -> "Prediction":
        """Forecast from every possible start in `inputs`, or with `latest` from each storm's last."""
        spec = model_spec(model.name)
        aids = model.metadata["aids"]
        inputs = select_inputs(spec, inputs._replace(aids=aids))
        if inputs.guidance is not None and not inputs.guidance["model"].isin(aids).any():
            raise UserError(
                f"this model learned to correct {', '.join(aids)}, which the guidance does not hold"
            )
        trained_layouts = model.metadata["cubes"]
        given_layouts = inputs.cube_layouts()
        if given_layouts != trained_layouts:
            raise UserError(
                f"this model was trained on the fields {trained_layouts}, and was given {given_layouts}"
            )
        samples = build_model_samples(spec, inputs, model.leads, model.metadata["intensity"], latest)
        return cls(model=model, inputs=inputs, samples=samples)

    def table(self) -> pd.DataFrame:
        """The forecast table: the mean of the seeds, or the guidance at the fallback leads, and the radii."""
        forecast = self.model.with_guidance_fallback(self.samples, mean_position(self._seed_forecasts))
        radii = None if self.why_no_radii else radii_km(self.model.radii, self.samples, forecast)
        return self._to_table(forecast, radii)

    def table_without_fallback(self) -> pd.DataFrame:
        """The mean of the seeds at every lead, with no radii."""
        return self._to_table(mean_position(self._seed_forecasts))

    def seed_tables(self) -> Iterator[pd.DataFrame]:
        """Each seed's forecasts, with a `seed` column."""
        for fit, seed_forecast in zip(self.model.fits, self._seed_forecasts, strict=True):
            forecast = self.model.with_guidance_fallback(self.samples, seed_forecast)
            yield self._to_table(forecast).assign(seed=fit.seed)

    @cached_property
    def why_no_radii(self) -> str:
        """The reason why the table has no radii, or "" if it has them.

        A blend's radii were sized with all its aids, and do not hold for storms that lack most of them.
        """
        guidance = self.inputs.used_guidance()
        present_count = 0 if guidance is None else guidance["model"].nunique()
        trained_count = len(self.inputs.aids)
        if present_count < trained_count / 2:
            return f"with {present_count} of its {trained_count} aids, {self.model.name} can give no radii"
        return ""

    @cached_property
    def _seed_forecasts(self) -> Floats:
        return self.model.by_seed(self.samples)

    @cached_property
    def _basis(self) -> str:
        """The labels of what the model learned from, and of what it is given now."""
        return join_basis([self.model.metadata["basis"], self.inputs.basis()])

    def _to_table(self, forecast: Floats, radii: Floats | None = None) -> pd.DataFrame:
        """A row for each sample and lead at which `forecast`, (n, leads, quantities), has a position."""
        samples = self.samples
        sample_index, lead_index = np.nonzero(~np.isnan(forecast[..., LAT]))
        columns = dict(zip(samples.quantities, forecast[sample_index, lead_index].T, strict=True))
        if radii is not None:
            columns.update(zip(RADIUS_PROBABILITIES, radii[sample_index, lead_index].T, strict=True))
        table = pd.DataFrame(
            {
                "storm": pd.array(samples.storm, dtype="str")[sample_index],
                "init": samples.init[sample_index],
                "lead": samples.leads[lead_index],
                "model": self.model.name,
                **columns,
            }
        )
        return table.assign(basis=self._basis) if self._basis else table
