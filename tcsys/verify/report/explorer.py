"""The data behind the page's two controls, which compare two models and show one storm. page.js reads them."""

import pandas as pd

from tcsys.verify.report import style
from tcsys.verify.report.presentation import Presentation
from tcsys.verify.report.storms import land_path, storm_views

# The columns of a paired test, in the order in which page.js takes them, and their decimals.
_TEST_DECIMALS = {"difference_km": 1, "low_km": 1, "high_km": 1, "n": 0, "storms": 0, "p_value": 4}


def explorer_data(shown: Presentation) -> dict[str, object] | None:
    """Values that JSON can hold, or None if nothing is scored."""
    if not shown.leads:
        return None
    storms = storm_views(shown)
    models = []
    for model in shown.models:
        models.append(
            {
                "id": model,
                "label": shown.label(model),
                "basis": shown.rules.basis.get(model, ""),
                "colour": shown.line_style(model)["color"]
                if model in shown.style_numbers
                else style.DARK_GREY,
            }
        )
    return {
        "leads": shown.leads,
        "models": models,
        "leading": shown.mapped_models[::-1],
        "pairs": _pairs(shown.result.differences),
        "storms": storms,
        "land": land_path(storms),
    }


def _pairs(differences: pd.DataFrame | None) -> list[list[object]]:
    """For each pair and lead: the model, the rival, the lead, and the tests on the pair's and the common sample."""
    if differences is None:
        return []
    decimals = {f"pair_{name}": count for name, count in _TEST_DECIMALS.items()} | _TEST_DECIMALS
    table = differences.loc[differences["pair_n"] > 0, ["model", "rival", "lead", *decimals]].round(decimals)
    rows: list[list[object]] = table.astype(object).where(table.notna(), None).to_numpy().tolist()
    return rows
