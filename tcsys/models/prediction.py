"""From a trained model to forecast tables. `predict` and a study both go through here."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from tcsys.core.errors import UserError
from tcsys.core.sphere import Floats
from tcsys.models import hindsight
from tcsys.models.inputs import ModelInputs, build_model_samples, select_inputs
from tcsys.models.radii import RADIUS_PROBABILITIES, leads_without_radii, radii_km
from tcsys.models.registry import model_spec
from tcsys.models.trained import TrainedModel
from tcsys.models.wind_blend import blend_wind
from tcsys.samples.extras import ANALYSES
from tcsys.samples.histories import LAT
from tcsys.samples.samples import Samples
from tcsys.tracks.ensemble import mean_position
from tcsys.tracks.tables import join_basis


@dataclass(frozen=True)
class Prediction:
    """A model's forecasts of `samples`, which were made from `inputs`. `is_live` if each is from a last fix."""

    model: TrainedModel
    inputs: ModelInputs
    samples: Samples
    is_live: bool = False

    @classmethod
    def from_inputs(cls, model: TrainedModel, inputs: ModelInputs, latest: bool = False) -> "Prediction":
        """Forecast from every possible start in `inputs`, or with `latest` from each storm's last."""
        spec = model_spec(model.name)
        metadata = model.metadata
        aids = metadata["aids"]
        inputs = inputs._replace(
            aids=aids, late_aids=metadata.get("late_aids", ()), consensus=metadata.get("consensus")
        )
        inputs = select_inputs(spec, inputs).in_wind_period(metadata.get("wind_minutes"))
        if inputs.guidance is not None and not inputs.guidance["model"].isin(aids).any():
            raise UserError(
                f"this model learned to correct {', '.join(aids)}, which the guidance does not hold"
            )
        trained_layouts = metadata["cubes"]
        given_layouts = inputs.cube_layouts()
        if given_layouts != trained_layouts:
            raise UserError(
                f"this model was trained on the fields {trained_layouts}, and was given {given_layouts}"
            )
        from_first_fix = metadata.get("from_first_fix", False)
        samples = build_model_samples(
            spec, inputs, model.leads, metadata["intensity"], latest, from_first_fix
        )
        return cls(model=model, inputs=inputs, samples=samples, is_live=latest)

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

    @property
    def missing_radii_note(self) -> str:
        """A sentence on the radii that the table lacks, without its full stop, or "" if it has them all."""
        if self.why_no_radii:
            return self.why_no_radii
        gaps = []
        for column, leads in leads_without_radii(self.model.radii, self.model.leads).items():
            gaps.append(f"no {RADIUS_PROBABILITIES[column]:.0%} radius at {', '.join(map(str, leads))} h")
        if not gaps:
            return ""
        return f"{self.model.name} has {' and '.join(gaps)}, for want of validation storms"

    @cached_property
    def _seed_forecasts(self) -> Floats:
        return self.model.by_seed(self.samples)

    @cached_property
    def _basis(self) -> str:
        """The labels of what the model learned from, and of what it is given now."""
        basis = join_basis([self.model.metadata["basis"], self.inputs.basis()])
        if self.is_live:
            return basis
        return hindsight.add_labels(
            basis, from_best_track=self.inputs.fixes is None, from_reanalysis=ANALYSES in self.inputs.cubes
        )

    @cached_property
    def _blended_wind_kt(self) -> Floats | None:
        """(n, leads), or None unless this is a blend whose aids have winds."""
        weights = self.model.metadata.get("wind_weights")
        guidance = self.inputs.used_guidance()
        if not weights or guidance is None:
            return None
        return blend_wind(weights, self.samples, guidance)

    def _to_table(self, forecast: Floats, radii: Floats | None = None) -> pd.DataFrame:
        """A row for each sample and lead at which `forecast`, (n, leads, quantities), has a position."""
        samples = self.samples
        sample_index, lead_index = np.nonzero(~np.isnan(forecast[..., LAT]))
        columns = dict(zip(samples.quantities, forecast[sample_index, lead_index].T, strict=True))
        if self._blended_wind_kt is not None:
            columns["wind_kt"] = self._blended_wind_kt[sample_index, lead_index]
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
        if self._basis:
            table["basis"] = self._basis
        wind_minutes = self.model.metadata.get("wind_minutes")
        if wind_minutes and "wind_kt" in table:
            table["wind_minutes"] = np.where(table["wind_kt"].notna(), wind_minutes, np.nan)
        return table
