"""What a report shows of a result: the lead of its figures, the models that get a colour or a map, and their names."""

from collections.abc import Iterable
from functools import cached_property

from tcsys.verify.basis import BasisLabels
from tcsys.verify.lead_errors import LeadErrors
from tcsys.verify.scores import VerificationResult

COORDINATE_NAMES = {"lat": "latitude", "lon": "longitude"}
# The scores of a coordinate, as headings and legends name them. The last three add up to the MSE.
SCORE_NAMES = {
    "bias": "bias",
    "mae": "MAE",
    "rmse": "RMSE",
    "mape": "MAPE",
    "r2": "R²",
    "mse": "MSE",
    "bias2": "bias²",
    "distribution": "distribution",
    "sequence": "sequence",
}
_HEADLINE_LEAD = 72
# No more can be told apart in one figure.
_MAX_COLOURED_MODELS = 7


class Presentation:
    """A result, and the choices that all its tables and figures share. None of them changes a score."""

    def __init__(self, result: VerificationResult) -> None:
        self.result = result
        self.rules = result.rules
        self.leads = result.main_leads
        # The page's banner and the figures treat a label as shared if every scored model has it.
        self.labels = self.labels_of(result.scores["model"].unique() if self.leads else result.rules.models)

    def labels_of(self, models: Iterable[str]) -> BasisLabels:
        return BasisLabels(self.rules.basis, models)

    def label(self, model: str) -> str:
        return self.labels.tagged(model)

    @cached_property
    def headline_sample(self) -> LeadErrors | None:
        """The common sample that is shown where there is room for one lead: that at 72 h, or the nearest."""
        samples = self.result.common_samples.values()
        return min(samples, key=lambda sample: abs(sample.lead - _HEADLINE_LEAD), default=None)

    @cached_property
    def ranking(self) -> list[str]:
        """The headline sample's models, least error first. Unranked ones are left out, unless all are unranked."""
        sample = self.headline_sample
        if sample is None:
            return []
        total_km = sample.km.sum(axis=0)
        ordered = [model for _, model in sorted(zip(total_km, sample.models, strict=True))]
        return [model for model in ordered if model not in self.rules.unranked] or ordered

    @cached_property
    def mapped_models(self) -> list[str]:
        """The models on the track maps: the best corrector's guidance, that corrector, and the best model.

        With no corrector, they are the second best model and the best.
        """
        guidance = self.rules.guidance
        correctors = [model for model in self.ranking if guidance.get(model, model) != model]
        others = [guidance[correctors[0]], correctors[0]] if correctors else self.ranking[1:2]
        wanted = dict.fromkeys([*others, *self.ranking[:1]])
        return [model for model in wanted if model in self.ranking]

    @cached_property
    def coloured_models(self) -> list[str]:
        """The models with a colour each, in that order: the mapped ones, CLIPER, and the best of the rest."""
        cliper = [model for model in self.ranking if model == self.rules.cliper]
        return list(dict.fromkeys([*self.mapped_models, *cliper, *self.ranking]))[:_MAX_COLOURED_MODELS]
