"""The common sample's error by season, month, intensity, region and sharp turns."""

import calendar
from collections.abc import Iterator

import numpy as np
import pandas as pd

from tcsys.core.sphere import Floats
from tcsys.verify.common_sample import Rules
from tcsys.verify.metrics import mean_error
from tcsys.verify.pairing import Panel
from tcsys.verify.significance import ranks
from tcsys.verify.truth import ABSENT, Bools, taken

COLUMNS = [
    "by",
    "group",
    "model",
    "lead",
    "n",
    "tpe_km",
    "storms",
    "tpe_low_km",
    "tpe_high_km",
    "rank",
    "basis",
]
SHARP = "sharp turn"
_STRENGTHS = {
    "under 34 kt": (0, 33.5),
    "34-63 kt": (33.5, 63.5),
    "64-95 kt": (63.5, 95.5),
    "96 kt and over": (95.5, 999),
}
# Latitude and longitude of points along Central America, which parts the Pacific from the Atlantic.
_ISTHMUS = ((8, 9, 14, 17, 20), (283, 276.5, 272, 264, 260))


def breakdown_rows(shared: Panel, rules: Rules) -> Iterator[dict[str, object]]:
    for by, parts in groups(shared).items():
        for order, (group, chosen) in enumerate(parts.items()):
            if not chosen.any():
                continue
            part = shared.where(chosen)
            columns, ranked = mean_error(part), ranks(part, rules)
            for index, model in enumerate(part.models):
                row = {"by": by, "group": group, "model": model, "lead": part.lead}
                row |= {"rank": ranked.get(model, ""), "basis": rules.basis.get(model, "")}
                yield (
                    row
                    | {name: values[index] for name, values in columns.items()}
                    | {"order": int(group) if by == "season" else order}
                )


def groups(panel: Panel) -> dict[str, dict[str, Bools]]:
    """For each way of dividing the starts, those in each group. Every start is in just one."""
    truth, keys = panel.pairing.truth, panel.about("key")
    start = truth.find(keys)
    # Guidance may start before the best track does. The verifying fix then says where the storm is.
    place = np.where(start == ABSENT, panel.fix, start)
    season, wind = truth.columns["season"][panel.fix], taken(truth.columns["wind_kt"], start)
    month = panel.pairing.starts["init"].dt.month.to_numpy()[panel.start]
    sharp = truth.turns_sharply(keys, panel.lead)
    return {
        "season": {f"{year:.0f}": season == year for year in np.unique(season)},
        "month": {calendar.month_abbr[number]: month == number for number in range(1, 13)},
        "intensity": {name: (low <= wind) & (wind < high) for name, (low, high) in _STRENGTHS.items()}
        | {"wind unknown": np.isnan(wind)},
        "region": regions(truth.columns["lat"][place], truth.columns["lon"][place]),
        "turn": {SHARP: sharp, f"no {SHARP}": ~sharp},
    }


def regions(lat: Floats, lon: Floats) -> dict[str, Bools]:
    """A position is in the first region whose test it passes. Longitudes are in [0, 360)."""
    north, pacific = lat >= 0, lon < np.interp(lat, *_ISTHMUS)
    tests = {
        "South-west Indian Ocean": ~north & (lon >= 20) & (lon < 90),
        "Australian region": ~north & (lon >= 90) & (lon < 160),
        "South Pacific": ~north & (lon >= 160) & (lon < 290),
        "South Atlantic": ~north,
        "Europe and the Mediterranean": (lon < 40) | ((lat > 45) & (lon < 100)),
        "Arabian Sea": lon < 78,
        "Bay of Bengal": lon < 100,
        "South China Sea": (lon < 121) & (lat < 25),
        "Philippine Sea": (lon < 150) & (lat < 25),
        "East Asia north of 25°N": lon < 150,
        "West Pacific east of 150°E": lon < 180,
        "Central Pacific": lon < 220,
        "East Pacific": pacific,
        "Gulf of Mexico": (lon < 279) & (lat >= 18) & (lat < 31) & ((lon < 272) | (lat >= 22)),
        "Caribbean": (lon < 299) & (lat < 22),
        "Atlantic south of 25°N": lat < 25,
        "Atlantic north of 25°N": north,
    }
    first = np.argmax(list(tests.values()), axis=0)
    return {name: first == index for index, name in enumerate(tests)}


def breakdown_table(rows: list[dict[str, object]]) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=[*COLUMNS, "order"]).astype({"n": int, "storms": int})
    table["way"] = pd.factorize(table["by"])[0]
    return table.sort_values(["way", "order"], kind="stable", ignore_index=True)[COLUMNS]
