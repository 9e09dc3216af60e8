"""The rules of a comparison: which models are scored, what each is measured against, and which are ranked."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import pandas as pd

from tcsys.verify.basis import basis_by_model

# A corrector that falls back to its guidance is also scored without the fallback, under its name and this.
NO_FALLBACK_SUFFIX = " (own)"
# In a report on several studies, "STUDY: MODEL" tells apart their models of the same name.
STUDY_SEPARATOR = ": "
# In order of preference: ours, then the ATCF aids of that kind, the newer first.
_CLIPER_NAMES = ("cliper", "CLP5", "C120", "CLIP")


@dataclass(frozen=True)
class ComparisonRules:
    """How a set of models is compared.

    models: those to score, in order.
    always_compared: those that are never set aside, however few forecasts they have. Nor is any model's guidance.
    guidance: for each model that has one, the aid against which its skill is measured.
    ensembles: the members of each model that is an ensemble mean.
    basis: the label of each model that has one. Models are ranked only among those with the same label.
    """

    models: Sequence[str]
    always_compared: Collection[str]
    guidance: Mapping[str, str]
    ensembles: Mapping[str, Sequence[str]]
    basis: dict[str, str]

    @property
    def unranked(self) -> set[str]:
        """The models that are scored, but are never marked as the best."""
        return {model for model in self.models if model.endswith(NO_FALLBACK_SUFFIX)}

    @property
    def cliper(self) -> str | None:
        """The CLIPER model against which skill is measured. Of several studies' CLIPERs, it is the first."""
        for name in _CLIPER_NAMES:
            for model in self.models:
                if model.rpartition(STUDY_SEPARATOR)[2] == name:
                    return model
        return None

    @property
    def references(self) -> dict[str, Mapping[str, str]]:
        """For "cliper" and for "guidance", the model against which each model has that kind of skill."""
        cliper = self.cliper
        return {"cliper": dict.fromkeys(self.models, cliper) if cliper else {}, "guidance": self.guidance}

    def same_basis(self, model: str, other: str) -> bool:
        return self.basis.get(model) == self.basis.get(other)

    @property
    def needed_models(self) -> list[str]:
        """The models whose forecasts are read: those that are scored, their members and their guidance."""
        members = chain.from_iterable(self.ensembles.values())
        return list(dict.fromkeys([*self.models, *members, *self.guidance.values()]))

    def renamed(self, new_names: Mapping[str, str]) -> ComparisonRules:
        """The same rules for the models in `new_names`, in that order and under their new names."""
        guidance = {}
        ensembles = {}
        for old, new in new_names.items():
            if self.guidance.get(old) in new_names:
                guidance[new] = new_names[self.guidance[old]]
            if old in self.ensembles:
                ensembles[new] = [new_names[member] for member in self.ensembles[old] if member in new_names]
        return ComparisonRules(
            models=list(new_names.values()),
            always_compared=[new for old, new in new_names.items() if old in self.always_compared],
            guidance=guidance,
            ensembles=ensembles,
            basis={new: self.basis[old] for old, new in new_names.items() if old in self.basis},
        )

    def merged(self, other: ComparisonRules) -> ComparisonRules:
        """The rules for the models of both. For a model that both have, `other` decides."""
        return ComparisonRules(
            models=list(dict.fromkeys([*self.models, *other.models])),
            always_compared=[*self.always_compared, *other.always_compared],
            guidance={**self.guidance, **other.guidance},
            ensembles={**self.ensembles, **other.ensembles},
            basis=self.basis | other.basis,
        )


def make_rules(
    forecasts: pd.DataFrame,
    *,
    models: Sequence[str],
    always_compared: Collection[str],
    guidance: Mapping[str, str],
    ensembles: Mapping[str, Sequence[str]],
) -> ComparisonRules:
    """The rules for these test forecasts, a user's or a study's, which give each model its basis."""
    return ComparisonRules(
        models=models,
        always_compared=always_compared,
        guidance=guidance,
        ensembles=ensembles,
        basis=basis_by_model(forecasts),
    )
