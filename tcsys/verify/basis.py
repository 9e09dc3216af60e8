"""The models' `basis` labels, and how a table or a figure shows them."""

import re
from collections.abc import Iterable, Mapping

import pandas as pd

from tcsys.tracks.tables import join_basis, split_basis

# In a label: what is in brackets, and what follows a comma.
_LABEL_DETAIL = re.compile(r" *[(][^)]*[)]|,.*")


def basis_by_model(forecasts: pd.DataFrame) -> dict[str, str]:
    """The `basis` labels, joined, of each model that has any. The same labels give the same text, in any order."""
    if "basis" not in forecasts:
        return {}
    pairs = forecasts.loc[forecasts["basis"].notna(), ["model", "basis"]].drop_duplicates()
    by_model = pairs[pairs["basis"] != ""].groupby("model", observed=True)["basis"]
    return {str(model): join_basis(sorted(split_basis(join_basis(labels)))) for model, labels in by_model}


class BasisLabels:
    """The labels of the models that are shown together. One that they all have is a note, and the others are tags."""

    def __init__(self, basis: Mapping[str, str], models: Iterable[str]) -> None:
        self._labels = {model: split_basis(basis.get(model, "")) for model in models}
        labels = dict.fromkeys(label for own in self._labels.values() for label in own)
        self._shared = [label for label in labels if all(label in own for own in self._labels.values())]
        self._unshared = [label for label in labels if label not in self._shared]

    @property
    def shared(self) -> str:
        """The labels that every model has, joined."""
        return join_basis(self._shared)

    @property
    def note(self) -> str:
        """Each label once, in full."""
        sentences = [f"Basis: {self.shared}."] if self._shared else []
        if self._unshared:
            sentences.append(f"Basis where tagged: {join_basis(self._unshared)}.")
        return " ".join(sentences)

    def tag(self, model: str) -> str:
        """In short, the model's labels that another model lacks."""
        labels = [label for label in self._labels.get(model, ()) if label not in self._shared]
        return "; ".join(map(self._shorten, labels))

    def _shorten(self, label: str) -> str:
        """The label without its details, unless only they tell it from another."""
        short = _without_details(label)
        is_ambiguous = sum(_without_details(other) == short for other in self._unshared) > 1
        return label if is_ambiguous or not short else short


def _without_details(label: str) -> str:
    return _LABEL_DETAIL.sub("", label).strip()
