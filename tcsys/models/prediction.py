"""From a trained model to labelled forecast tables. `predict` and a study both go through here."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from tcsys.core.errors import UserError
from tcsys.core.sphere import Floats
from tcsys.models.inputs import ModelInputs, model_samples, needed
from tcsys.models.radii import LEVELS, radii_km
from tcsys.models.registry import model_spec
from tcsys.models.trained import TrainedModel
from tcsys.samples.samples import LAT, Samples
from tcsys.tracks.ensemble import mean_position
from tcsys.tracks.tables import joined_basis


@dataclass(frozen=True)
class Prediction:
    """A model's forecasts of `samples`, which were made from `inputs`."""

    model: TrainedModel
    inputs: ModelInputs
    samples: Samples

    @classmethod
    def of(cls, model: TrainedModel, inputs: ModelInputs, latest: bool = False) -> "Prediction":
        """For every start that the inputs's tracks offer, or with `latest` each storm's last."""
        spec = model_spec(model.name)
        metadata = model.metadata
        inputs = needed(spec, inputs._replace(aids=metadata["aids"]))
        if inputs.guidance is not None and not inputs.guidance["model"].isin(metadata["aids"]).any():
            raise UserError(
                f"this model learned to correct {', '.join(metadata['aids'])}, which the guidance does not hold"
            )
        if (given := {name: each.layout for name, each in inputs.cubes.items()}) != metadata["cubes"]:
            raise UserError(
                f"this model was trained on the fields {metadata['cubes']}, and was given {given}"
            )
        return cls(model, inputs, model_samples(spec, inputs, model.leads, metadata["intensity"], latest))

    def table(self) -> pd.DataFrame:
        """The forecast table: the mean of the seeds, or the guidance where it falls back, and the radii."""
        final = self.model.with_guidance_fallback(self.samples, mean_position(self._by_seed))
        radii = None if self.why_no_radii else radii_km(self.model.radii, self.samples, final)
        return self._table(final, radii)

    def table_without_fallback(self) -> pd.DataFrame:
        """The mean of the seeds, with no falling back."""
        return self._table(mean_position(self._by_seed))

    def seed_tables(self) -> Iterator[pd.DataFrame]:
        """Each seed's forecasts, with a `seed` column."""
        for fit, forecast in zip(self.model.fits, self._by_seed, strict=True):
            yield self._table(self.model.with_guidance_fallback(self.samples, forecast)).assign(seed=fit.seed)

    @cached_property
    def why_no_radii(self) -> str:
        """The radii were sized with all the aids, and do not hold where these storms lack most of them."""
        used = self.inputs.used_guidance()
        present = 0 if used is None else used["model"].nunique()
        wanted = len(self.inputs.aids)
        if 2 * present < wanted:
            return f"with {present} of its {wanted} aids, {self.model.name} can give no radii"
        return ""

    @cached_property
    def _by_seed(self) -> Floats:
        return self.model.by_seed(self.samples)

    @cached_property
    def _basis(self) -> str:
        """The labels of what the model learned from, and of what it is given now."""
        return joined_basis([self.model.metadata["basis"], self.inputs.basis()])

    def _table(self, forecast: Floats, radii: Floats | None = None) -> pd.DataFrame:
        samples = self.samples
        row, column = np.nonzero(~np.isnan(forecast[..., LAT]))
        values = dict(zip(samples.quantities, forecast[row, column].T, strict=True))
        if radii is not None:
            values |= zip(LEVELS, radii[row, column].T, strict=True)
        table = pd.DataFrame(
            {
                "storm": pd.array(samples.storm, dtype="str")[row],
                "init": samples.init[row],
                "lead": samples.leads[column],
                "model": self.model.name,
                **values,
            }
        )
        return table.assign(basis=self._basis) if self._basis else table
