"""The common sample's error by season, month, intensity, region and sharp turns."""

import calendar
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from tcsys.core.coast import isthmus_lon
from tcsys.core.sphere import Bools, Floats
from tcsys.tracks.index import ABSENT, at_rows
from tcsys.verify.lead_errors import LeadErrors
from tcsys.verify.metrics import mean_error
from tcsys.verify.rules import ComparisonRules
from tcsys.verify.significance import rank_models

SHARP_TURN = "sharp turn"
NO_SHARP_TURN = "no sharp turn"
_COLUMNS = [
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
_WIND_CLASSES_KT = {
    "under 34 kt": (0, 33.5),
    "34-63 kt": (33.5, 63.5),
    "64-95 kt": (63.5, 95.5),
    "96 kt and over": (95.5, 999),
}
# Any other region is a basin by itself.
_BASIN_OF_REGION = {
    **dict.fromkeys(["Arabian Sea", "Bay of Bengal"], "North Indian Ocean"),
    **dict.fromkeys(
        ["South China Sea", "Philippine Sea", "East Asia north of 25°N", "West Pacific east of 150°E"],
        "West Pacific",
    ),
    **dict.fromkeys(
        ["Gulf of Mexico", "Caribbean", "Atlantic south of 25°N", "Atlantic north of 25°N"], "North Atlantic"
    ),
}


def breakdown_table(samples: Iterable[LeadErrors], rules: ComparisonRules) -> pd.DataFrame:
    """A row for each group, lead and model. `samples` are the common samples, one for each lead."""
    rows = [row for sample in samples for row in _breakdown_rows(sample, rules)]
    table = pd.DataFrame(rows, columns=[*_COLUMNS, "group_order"]).astype({"n": int, "storms": int})
    table["by_order"] = pd.factorize(table["by"])[0]
    return table.sort_values(["by_order", "group_order"], kind="stable", ignore_index=True)[_COLUMNS]


def _breakdown_rows(sample: LeadErrors, rules: ComparisonRules) -> Iterator[dict[str, object]]:
    for by, groups in _group_starts(sample).items():
        for position, (group, in_group) in enumerate(groups.items()):
            if not in_group.any():
                continue
            group_sample = sample.of_starts(in_group)
            scores = mean_error(group_sample)
            ranks = rank_models(group_sample, rules)
            for column, model in enumerate(sample.models):
                yield {
                    "by": by,
                    "group": group,
                    # Leads may have different seasons, so a season's position is not the same at each.
                    "group_order": int(group) if by == "season" else position,
                    "model": model,
                    "lead": sample.lead,
                    "rank": ranks.get(model, ""),
                    "basis": rules.basis.get(model, ""),
                    **{name: values[column] for name, values in scores.items()},
                }


def _group_starts(sample: LeadErrors) -> dict[str, dict[str, Bools]]:
    """For each way of dividing the starts, which are in each group. Every start is in exactly one group."""
    best_tracks = sample.best_tracks
    observed = best_tracks.columns
    start_fix = best_tracks.index.find(sample.start_keys)
    # Guidance may start before the best track does. The fix at the valid time then says where the storm is.
    region_fix = np.where(start_fix == ABSENT, sample.fix_rows, start_fix)
    season = observed["season"][sample.fix_rows]
    month = sample.index.starts["init"].dt.month.to_numpy()[sample.start_rows]
    turns = best_tracks.turns_sharply(sample.start_keys, sample.lead)
    return {
        "season": {f"{year:.0f}": season == year for year in np.unique(season)},
        "month": {calendar.month_abbr[number]: month == number for number in range(1, 13)},
        "intensity": _wind_classes(at_rows(observed["wind_kt"], start_fix)),
        "region": regions(observed["lat"][region_fix], observed["lon"][region_fix]),
        "turn": {SHARP_TURN: turns, NO_SHARP_TURN: ~turns},
    }


def _wind_classes(wind_kt: Floats) -> dict[str, Bools]:
    classes = {name: (low <= wind_kt) & (wind_kt < high) for name, (low, high) in _WIND_CLASSES_KT.items()}
    classes["wind unknown"] = np.isnan(wind_kt)
    return classes


def basins(lat: Floats, lon: Floats) -> list[str]:
    """The basins of these positions, the commonest first."""
    counts: Counter[str] = Counter()
    for region, is_inside in regions(lat, lon).items():
        counts[_BASIN_OF_REGION.get(region, region)] += int(is_inside.sum())
    return [basin for basin, count in counts.most_common() if count]


def regions(lat: Floats, lon: Floats) -> dict[str, Bools]:
    """Which positions are in each region: the first whose test they pass. Longitudes are in [0, 360)."""
    north = lat >= 0
    west_of_isthmus = lon < isthmus_lon(lat)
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
        "East Pacific": west_of_isthmus,
        "Gulf of Mexico": (lon < 279) & (lat >= 18) & (lat < 31) & ((lon < 272) | (lat >= 22)),
        "Caribbean": (lon < 299) & (lat < 22),
        "Atlantic south of 25°N": lat < 25,
        "Atlantic north of 25°N": north,
    }
    first_passed = np.argmax(list(tests.values()), axis=0)
    return {name: first_passed == position for position, name in enumerate(tests)}
