"""What a report shows of a result: the lead of its figures, the models that get a colour or a map, and their names."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from tcsys.verify.lead_errors import LeadErrors
from tcsys.verify.report import style
from tcsys.verify.report.names import ModelLabels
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
_MAX_COLOURED_MODELS = len(style.COLOURS)
_MAX_LISTED_NAMES = 6


class Presentation:
    """A result, and the choices that all its tables and figures share. None of them changes a score.

    `earlier_styles` are the `style_numbers` of the report's earlier chapters.
    """

    def __init__(self, result: VerificationResult, earlier_styles: Mapping[str, int] | None = None) -> None:
        self._earlier_styles = earlier_styles or {}
        self.result = result
        self.rules = result.rules
        self.leads = result.main_leads
        scores = result.scores
        self.models: list[str] = list(scores.loc[scores["lead"].isin(self.leads), "model"].unique())
        # The page's banner and the figures treat a label as shared if every model on the page has it.
        self.labels = self.labels_of(self.models or result.rules.models)

    @property
    def skill_kinds(self) -> list[str]:
        """The skills to show. One against guidance that is only CLIPER would repeat that against CLIPER."""
        guidance_is_cliper = set(self.rules.guidance.values()) == {self.rules.cliper}
        kinds = ["cliper"] if guidance_is_cliper else ["guidance", "cliper"]
        return [kind for kind in kinds if self.result.scores[f"skill_{kind}_pct"].notna().any()]

    def labels_of(self, models: Iterable[str]) -> ModelLabels:
        return ModelLabels(self.rules.basis, models)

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

    @cached_property
    def style_numbers(self) -> dict[str, int]:
        """The style that each model with a colour has in every figure. Colours that are left go to unranked models."""
        trials = self.result.inputs.trials
        swept = [] if trials is None else trials["model"].unique()
        models = list(dict.fromkeys([*self.coloured_models, *self.models, *swept]))
        models = models[:_MAX_COLOURED_MODELS]
        numbers: dict[str, int] = {}
        for model in sorted(models, key=lambda model: model not in self._earlier_styles):
            free = [number for number in range(_MAX_COLOURED_MODELS) if number not in numbers.values()]
            earlier = self._earlier_styles.get(model)
            numbers[model] = earlier if earlier in free else free[0]
        return numbers

    def line_style(self, model: str) -> dict[str, Any]:
        """The `plot` arguments of a model. One with no colour is grey, and the legend has it among the "others"."""
        if model not in self.style_numbers:
            return {
                "color": style.FAINT_GREY,
                "linewidth": 0.7,
                "zorder": 1,
                "label": style.legend_label("others"),
            }
        return style.line_style(self.style_numbers[model]) | {"label": style.legend_label(self.label(model))}

    def say_which_are_shown(self, models: Sequence[str], reason: str) -> str:
        """A sentence, with a space before it, if some scored models are not among these. `reason` describes these."""
        absent = [self.labels.name(model) for model in self.models if model not in models]
        if not absent:
            return ""
        count = f"{len(self.models) - len(absent)} of the {len(self.models)} models"
        return f" Shows {count}, {reason}, and not {list_names(absent, 'or')}."


def list_names(names: Sequence[str], conjunction: str) -> str:
    """Such as "A, B and C". A long list ends with a count of the rest."""
    if len(names) > _MAX_LISTED_NAMES:
        named = _MAX_LISTED_NAMES - 1
        names = [*names[:named], f"{len(names) - named} others"]
    *first, last = names
    return f"{', '.join(first)} {conjunction} {last}" if first else last
