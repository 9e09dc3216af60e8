"""Make one table of several files, so that no fix or storm is doubled and no two storms are merged."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tcsys.core.console import say
from tcsys.core.errors import UserError
from tcsys.core.sphere import distance_km
from tcsys.tracks.formats.lines import Integers
from tcsys.tracks.identity.identifiers import PLACEHOLDER_GAP, is_invest, is_name, is_placeholder
from tcsys.tracks.identity.matching import ANOTHER_STORM_KM, SAME_STORM_KM, meetings
from tcsys.tracks.tables import SAME_STORM_GAP, steps, synoptic

# The origin of b-decks and HURDAT2, which number storms alike.
ATCF = "ATCF"
# A storm stays within this of its last fix, plus this much an hour. JMA's longest step is 1,489 km in 6 h.
_LEAP_KM = 1200
_LEAP_KM_H = 60
_INTENSITIES = ["wind_kt", "pressure_hpa"]


@dataclass
class Files:
    """What a table's `file` column indexes. Files of one origin are one agency's. A CSV file is its own origin."""

    names: list[str] = field(default_factory=list)
    origins: list[str] = field(default_factory=list)

    @property
    def tables(self) -> set[str]:
        """The origins that are CSV files."""
        return set(self.names) & set(self.origins)

    def place(self, rows: pd.DataFrame) -> str:
        """Where the first of `rows` was read."""
        return f"{self.names[rows['file'].iloc[0]]}, line {rows['line'].iloc[0]}"


def one_position_a_time(table: pd.DataFrame, key: list[str], files: Files) -> pd.DataFrame:
    """The first row for each `key`, in the key's order.

    A forecast's copy in another file fills its missing intensity.
    """
    codes = [pd.factorize(table[column], sort=True)[0] for column in key]
    # Narrow integers are sorted by counting.
    order = np.lexsort([code.astype(np.min_scalar_type(code.max())) for code in reversed(codes)])
    first = np.logical_or.reduce([np.diff(code[order], prepend=-1) != 0 for code in codes])
    again, original = order[~first], order[first][np.cumsum(first)[~first] - 1]
    lat, lon = table["lat"].to_numpy(), table["lon"].to_numpy()
    differs = (lat[again] != lat[original]) | (lon[again] != lon[original])
    file = table["file"].to_numpy()
    copies = np.flatnonzero(~differs & (file[again] != file[original]))
    forecasts = "model" in key
    if len(copies):
        if forecasts:
            table = _filled(table, original[copies], again[copies])
        values = table.reindex(columns=_INTENSITIES).to_numpy(float)
        offered = values[again[copies]]
        # A deck rounds both to whole numbers.
        agreed = np.isnan(offered) | (np.abs(values[original[copies]] - offered) <= 0.5)
        differs[copies] = ~agreed.all(axis=1)
    kept = table.take(order[first])
    if not differs.any():
        return kept
    seconds = table.iloc[again[differs]]
    firsts = table.iloc[original[differs]]
    if forecasts:
        _refuse_rival_files(firsts, seconds, files)
    else:
        mistyped = _mistyped_times(firsts, seconds, files)
        kept = kept.drop(firsts.index[mistyped])
        seconds = seconds[~mistyped]
    if len(seconds):
        say(
            f"warning: {files.place(seconds)}: a second position or intensity of {seconds['storm'].iloc[0]} for "
            f"one time; kept the first ({len(seconds)} such in all)"
        )
    return kept


def _filled(table: pd.DataFrame, rows: Integers, copies: Integers) -> pd.DataFrame:
    """The table with what `rows` lack of their intensity taken from their `copies`. Both are positions."""
    columns = table.columns.intersection(_INTENSITIES)
    offered = table[columns].iloc[copies].groupby(table.index[rows]).first()
    return table.assign(**{column: table[column].fillna(offered[column]) for column in columns})


def _refuse_rival_files(first: pd.DataFrame, second: pd.DataFrame, files: Files) -> None:
    if (apart := second["file"].to_numpy() != first["file"].to_numpy()).any():
        one, other = (files.names[rows["file"][apart].iloc[0]] for rows in (first, second))
        raise UserError(
            f"{one} and {other} hold different forecasts under one name, {first['model'][apart].iloc[0]!r}; "
            "rename one, as `tcsys predict --name` does"
        )


def _mistyped_times(first: pd.DataFrame, second: pd.DataFrame, files: Files) -> NDArray[np.bool_]:
    """Which of a storm's two fixes for one time are far apart. Either may be the wrong one, so both must go.

    Once in a storm of an agency's file, that is a slip. Anywhere else it may be two storms, and is refused.
    """
    km = distance_km(*first[["lat", "lon"]].to_numpy().T, *second[["lat", "lon"]].to_numpy().T)
    far = km > ANOTHER_STORM_KM
    if not far.any():
        return far
    first = first[far]
    second = second[far]
    slip = first["file"].to_numpy() == second["file"].to_numpy()
    slip &= ~np.isin(np.array(files.origins)[first["file"]], list(files.tables))
    slip &= first.groupby("storm")["time"].transform("nunique").to_numpy() == 1
    if not slip.all():
        raise UserError(
            f"{files.place(second[~slip])}: {first['storm'][~slip].iloc[0]} is far from where it is at that time "
            f"in {files.place(first[~slip])}; mend the time, or give each storm its own identifier"
        )
    say(
        f"warning: {files.place(second)}: left out this fix and that of line {first['line'].iloc[0]}, which are "
        f"far apart at one time ({first['storm'].nunique()} such in all)"
    )
    return far


def part_namesakes(tracks: pd.DataFrame, files: Files) -> pd.DataFrame:
    """Names and plain numbers come round again. Each such storm gets its first month, as in MARIA-201807.

    Two of one month get the day and hour too. The tracks must be in order of storm and time.
    """
    same = (tracks["storm"] == tracks["storm"].shift()).to_numpy()
    again = _another_storm(tracks, same, files)
    if not again.any():
        return tracks
    shared = tracks["storm"].isin(tracks["storm"][again])
    genesis = tracks["time"].groupby((again | ~same).cumsum()).transform("first")[shared]
    dated = tracks["storm"][shared] + genesis.dt.strftime("-%Y%m")
    crowded = genesis.groupby(dated).transform("nunique") > 1
    dated = dated.mask(crowded, dated + genesis.dt.strftime("%d%H"))
    say(
        f"{dated.nunique()} storms share their identifiers, so each has its date added, as in {dated.iloc[0]}."
    )
    return tracks.assign(storm=tracks["storm"].mask(shared, dated))


def _another_storm(tracks: pd.DataFrame, same: NDArray[np.bool_], files: Files) -> NDArray[np.bool_]:
    """The fixes at which another storm takes over the identifier of the row before."""
    gap = tracks["time"].diff().to_numpy()
    starts = np.flatnonzero(~same)
    storms = tracks["storm"].take(starts)
    fixes = np.diff(starts, append=len(same))
    placeholder = np.repeat(is_placeholder(storms).to_numpy(), fixes)
    paused = gap > PLACEHOLDER_GAP.to_timedelta64()
    again = same & ((gap > SAME_STORM_GAP.to_timedelta64()) | (placeholder & paused))
    one_file = np.diff(tracks["file"], prepend=-1) == 0
    # Within one file, a storm's own number is trusted.
    doubtful = same & ~again & (placeholder | np.repeat(is_name(storms).to_numpy(), fixes) | ~one_file)
    if not doubtful.any():
        return np.asarray(again)
    _, km = steps(tracks)
    leap = doubtful & (km.to_numpy() > _LEAP_KM + _LEAP_KM_H * (gap / np.timedelta64(1, "h")))
    if (unsure := leap & one_file & ~paused & ~is_invest(tracks["storm"]).to_numpy()).any():
        raise UserError(
            f"{files.place(tracks[unsure])}: another storm seems to start here; "
            "mend the position, or give each storm its own identifier in a storm column"
        )
    return np.asarray(again | leap)


def encounters(tracks: pd.DataFrame, files: Files) -> pd.DataFrame:
    """Each storm with each other of its time: `storm` and `storm_2`, and the first `file` and `origin` of each.

    `km` is their median distance and `farthest_km` the greatest. It is `lasting` if they share a third of the
    shorter: agencies start and end a storm at different times, but a merger is a small part of either's life.
    """
    fixes = synoptic(tracks)
    storms = fixes.groupby("storm")["file"].agg(file="min", fixes="size")
    storms["origin"] = np.array(files.origins)[storms["file"]]
    pairs = meetings(fixes).groupby(["storm", "storm_2"], as_index=False)
    met = pairs.agg(km=("km", "median"), farthest_km=("km", "max"), times=("km", "size"))
    for suffix in ("", "_2"):
        own = storms.loc[met[f"storm{suffix}"]].set_index(met.index)
        met = met.join(own.add_suffix(suffix))
    return met.assign(lasting=3 * met["times"] >= np.minimum(met["fixes"], met["fixes_2"]))


def without_twins(tracks: pd.DataFrame, files: Files) -> pd.DataFrame:
    """Leave out each storm that an earlier file, of another origin, holds under another identifier."""
    if len(set(files.origins)) == 1:
        return tracks
    pairs = encounters(tracks, files)
    later = (pairs["origin"] != pairs["origin_2"]) & (pairs["file"] < pairs["file_2"])
    twins = pairs[later & pairs["lasting"] & (pairs["km"] < SAME_STORM_KM)].drop_duplicates("storm_2")
    if twins.empty:
        return tracks
    named = [f"{twins['storm_2'].iloc[0]}, which is {twins['storm'].iloc[0]}", *twins["storm_2"].iloc[1:]]
    say(f"Left out {len(twins)} storms that an earlier file holds too: {'; '.join(named)}.")
    return tracks[~tracks["storm"].isin(twins["storm_2"])]
