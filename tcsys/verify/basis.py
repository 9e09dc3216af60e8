"""Each model's `basis` label, and how tables and figures show it."""

import re

import pandas as pd

from tcsys.tracks.tables import joined_basis


def basis_by_model(forecasts: pd.DataFrame) -> dict[str, str]:
    """The labels of the models that have any."""
    if "basis" not in forecasts:
        return {}
    pairs = forecasts.loc[forecasts["basis"].notna(), ["model", "basis"]].drop_duplicates()
    labels = pairs[pairs["basis"] != ""].groupby("model", observed=True)["basis"]
    return {str(model): joined_basis(sorted(each)) for model, each in labels}


def tagged(model: str, basis: dict[str, str]) -> str:
    """A model's name as tables and legends show it, with each label up to its first comma or bracket."""
    if model not in basis:
        return model
    return f"{model} [{re.sub(r' *[(][^)]*[)]|,[^;]*', '', basis[model]).strip() or basis[model]}]"


def footnote(basis: dict[str, str]) -> str:
    return " ".join(f"Basis: {label}." for label in dict.fromkeys(basis.values()))
