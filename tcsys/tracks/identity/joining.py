"""Make one table of several files, so that no fix or storm is doubled and no two storms are merged.

The tables here have the readers' columns `file` and `line`, which say where each row was read.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from tcsys.core.console import say
from tcsys.core.errors import UserError
from tcsys.core.sphere import Bools, Ints, distance_km
from tcsys.tracks.identity import sameness
from tcsys.tracks.tables import INTENSITY_COLUMNS, from_previous_fix, select_synoptic

# The origin of b-decks and HURDAT2, which number storms alike.
ATCF_ORIGIN = "ATCF"
# A deck rounds the wind and the pressure to whole numbers.
_INTENSITY_ROUNDING = 0.5


@dataclass
class TableFiles:
    """The files that a table was read from, in the order of the numbers in its `file` column.

    A file's origin is whoever numbered its storms, so files of one origin are one agency's. A CSV file names no
    agency, and its name serves as its origin.
    """

    names: list[str] = field(default_factory=list)
    origins: list[str] = field(default_factory=list)

    @property
    def csv_origins(self) -> set[str]:
        return set(self.names) & set(self.origins)

    def origins_of(self, rows: pd.DataFrame, column: str = "file") -> "pd.Series[str]":
        """The origin of the file that `column` gives for each row."""
        return pd.Series(np.array(self.origins)[rows[column]], index=rows.index)

    def place(self, rows: pd.DataFrame) -> str:
        """The file and line of the first of `rows`, for a message."""
        name = self.names[rows["file"].iloc[0]]
        return f"{name}, line {rows['line'].iloc[0]}"


def drop_repeated_fixes(tracks: pd.DataFrame, files: TableFiles) -> pd.DataFrame:
    """Keep the first fix for each storm and time, sorted by those. Warns of a later one that differs."""
    firsts, repeats, originals = _find_repeats(tracks, ["storm", "time"])
    unique = tracks.take(firsts)
    conflicts = _conflicts(tracks, originals, repeats)
    if not conflicts.any():
        return unique
    earlier = tracks.iloc[originals[conflicts]]
    later = tracks.iloc[repeats[conflicts]]
    mistyped = _find_mistyped_times(earlier, later, files)
    _warn_of_conflicts(later[~mistyped], files)
    return unique.drop(earlier.index[mistyped])


def drop_repeated_forecasts(forecasts: pd.DataFrame, files: TableFiles) -> pd.DataFrame:
    """Keep the first row for each model, storm, start and lead, sorted by those.

    A row's copy in another file fills in its missing intensity. A later row that differs gets a warning if it
    is in the same file, and is refused if it is in another.
    """
    firsts, repeats, originals = _find_repeats(forecasts, ["model", "storm", "init", "lead"])
    copies = _is_copy(forecasts, originals, repeats)
    if copies.any():
        forecasts = _fill_intensities(forecasts, originals[copies], repeats[copies])
    conflicts = _conflicts(forecasts, originals, repeats)
    if conflicts.any():
        earlier = forecasts.iloc[originals[conflicts]]
        later = forecasts.iloc[repeats[conflicts]]
        _refuse_conflicting_files(earlier, later, files)
        _warn_of_conflicts(later, files)
    return forecasts.take(firsts)


def _find_repeats(table: pd.DataFrame, key: list[str]) -> tuple[Ints, Ints, Ints]:
    """Row numbers, in the key's order: the first row of each key, each later row, and the first row of its key.

    One sort of integer codes gives all three, which counts for a-decks of millions of lines
    (benchmarks/reading.py).
    """
    codes = [pd.factorize(table[column], sort=True)[0] for column in key]
    # NumPy sorts narrow integers by counting, which is quicker.
    narrow_codes = [code.astype(np.min_scalar_type(code.max())) for code in codes]
    # `lexsort` sorts by its last array first.
    order = np.lexsort(narrow_codes[::-1])
    starts_key = np.zeros(len(table), bool)
    for code in codes:
        starts_key |= np.diff(code[order], prepend=-1) != 0
    firsts = order[starts_key]
    key_number = np.cumsum(starts_key) - 1
    return firsts, order[~starts_key], firsts[key_number[~starts_key]]


def _differs(table: pd.DataFrame, column: str, originals: Ints, repeats: Ints) -> Bools:
    values = table[column].to_numpy()
    return np.asarray(values[repeats] != values[originals])


def _position_differs(table: pd.DataFrame, originals: Ints, repeats: Ints) -> Bools:
    return _differs(table, "lat", originals, repeats) | _differs(table, "lon", originals, repeats)


def _is_copy(table: pd.DataFrame, originals: Ints, repeats: Ints) -> Bools:
    """Which repeats give their original's position, from another file."""
    return ~_position_differs(table, originals, repeats) & _differs(table, "file", originals, repeats)


def _conflicts(table: pd.DataFrame, originals: Ints, repeats: Ints) -> Bools:
    """Which repeats give another position than their original, or from another file, another intensity."""
    conflicts = _position_differs(table, originals, repeats)
    copies = _is_copy(table, originals, repeats)
    if copies.any():
        intensities = table.reindex(columns=INTENSITY_COLUMNS).to_numpy(float)
        original = intensities[originals[copies]]
        copy = intensities[repeats[copies]]
        agrees = np.isnan(copy) | (np.abs(original - copy) <= _INTENSITY_ROUNDING)
        conflicts[copies] = ~agrees.all(axis=1)
    return conflicts


def _fill_intensities(table: pd.DataFrame, originals: Ints, copies: Ints) -> pd.DataFrame:
    """Fill each missing wind and pressure in the rows `originals` from the first of its `copies` that has it."""
    columns = table.columns.intersection(INTENSITY_COLUMNS)
    from_copies = table[columns].iloc[copies].groupby(table.index[originals]).first()
    return table.assign(**{column: table[column].fillna(from_copies[column]) for column in columns})


def _warn_of_conflicts(later: pd.DataFrame, files: TableFiles) -> None:
    if len(later):
        say(
            f"warning: {files.place(later)}: a second position or intensity of {later['storm'].iloc[0]} for "
            f"one time; kept the first ({len(later)} such in all)"
        )


def _refuse_conflicting_files(earlier: pd.DataFrame, later: pd.DataFrame, files: TableFiles) -> None:
    in_two_files = earlier["file"].to_numpy() != later["file"].to_numpy()
    if in_two_files.any():
        first_file = files.names[earlier["file"][in_two_files].iloc[0]]
        second_file = files.names[later["file"][in_two_files].iloc[0]]
        model = earlier["model"][in_two_files].iloc[0]
        raise UserError(
            f"{first_file} and {second_file} hold different forecasts under one name, {model!r}; "
            "rename one, as `tcsys predict --name` does"
        )


def _find_mistyped_times(earlier: pd.DataFrame, later: pd.DataFrame, files: TableFiles) -> Bools:
    """Which pairs of a storm's fixes for one time are far apart. Either may be the wrong one, so both must go.

    Once in a storm of an agency's file, that is a typing error. Anywhere else it may be two storms, and is refused.
    """
    km = distance_km(
        earlier["lat"].to_numpy(), earlier["lon"].to_numpy(), later["lat"].to_numpy(), later["lon"].to_numpy()
    )
    far_apart = km > sameness.ANOTHER_STORM_KM
    if not far_apart.any():
        return far_apart
    earlier = earlier[far_apart]
    later = later[far_apart]
    in_one_file = earlier["file"].to_numpy() == later["file"].to_numpy()
    from_agency = ~files.origins_of(earlier).isin(files.csv_origins).to_numpy()
    once_in_storm = earlier.groupby("storm")["time"].transform("nunique").to_numpy() == 1
    may_be_two_storms = ~(in_one_file & from_agency & once_in_storm)
    if may_be_two_storms.any():
        storm = earlier["storm"][may_be_two_storms].iloc[0]
        raise UserError(
            f"{files.place(later[may_be_two_storms])}: {storm} is far from where it is at that time "
            f"in {files.place(earlier[may_be_two_storms])}; mend the time, or give each storm its own identifier"
        )
    say(
        f"warning: {files.place(later)}: left out this fix and that of line {earlier['line'].iloc[0]}, which are "
        f"far apart at one time ({earlier['storm'].nunique()} such in all)"
    )
    return far_apart


def separate_reused_ids(tracks: pd.DataFrame, files: TableFiles) -> pd.DataFrame:
    """Give each of the storms that share a name or number its first month too, as in MARIA-201807.

    Two of one month get the day and hour as well. The tracks must be in order of storm and time.
    """
    starts_id = (tracks["storm"] != tracks["storm"].shift()).to_numpy()
    reuses_id = _find_reuses(tracks, starts_id, files)
    if not reuses_id.any():
        return tracks
    has_shared_id = tracks["storm"].isin(tracks["storm"][reuses_id])
    storm_number = (starts_id | reuses_id).cumsum()
    genesis = tracks["time"].groupby(storm_number).transform("first")[has_shared_id]
    new_ids = tracks["storm"][has_shared_id] + genesis.dt.strftime("-%Y%m")
    shares_month = genesis.groupby(new_ids).transform("nunique") > 1
    new_ids = new_ids.mask(shares_month, new_ids + genesis.dt.strftime("%d%H"))
    say(
        f"{new_ids.nunique()} storms share their identifiers, so each has its date added, "
        f"as in {new_ids.iloc[0]}."
    )
    return tracks.assign(storm=tracks["storm"].mask(has_shared_id, new_ids))


def _find_reuses(tracks: pd.DataFrame, starts_id: Bools, files: TableFiles) -> Bools:
    """Which fixes are the first of another storm under the identifier of the row before.

    `starts_id` marks the first fix under each identifier.
    """
    # Each identifier is classed once, and not at every fix.
    ids = tracks["storm"][starts_id]
    id_of_fix = starts_id.cumsum() - 1
    is_placeholder = sameness.is_placeholder(ids).to_numpy()[id_of_fix]
    is_name = sameness.is_name(ids).to_numpy()[id_of_fix]

    gap = tracks["time"].diff()
    after_pause = (gap > sameness.PLACEHOLDER_GAP).to_numpy()
    after_long_gap = (gap > sameness.SAME_STORM_GAP).to_numpy()
    reused_in_time: Bools = ~starts_id & (after_long_gap | (is_placeholder & after_pause))

    # Within one file, a storm's number is trusted however far the storm moves.
    in_same_file = np.diff(tracks["file"], prepend=-1) == 0
    needs_distance = ~starts_id & ~reused_in_time & (is_placeholder | is_name | ~in_same_file)
    if not needs_distance.any():
        return reused_in_time
    gap, km = from_previous_fix(tracks)
    leaps: Bools = needs_distance & sameness.is_leap(gap, km).to_numpy()
    may_be_mistyped = leaps & in_same_file & ~after_pause & ~sameness.is_invest(ids).to_numpy()[id_of_fix]
    if may_be_mistyped.any():
        raise UserError(
            f"{files.place(tracks[may_be_mistyped])}: another storm seems to start here; "
            "mend the position, or give each storm its own identifier in a storm column"
        )
    return reused_in_time | leaps


def compare_with_origins(tracks: pd.DataFrame, files: TableFiles) -> pd.DataFrame:
    """`sameness.compare_tracks` at the synoptic hours, with where each storm was first read.

    It adds `file` and `origin` for `storm`, and `file_2` and `origin_2` for `storm_2`.
    """
    fixes = select_synoptic(tracks)
    pairs = sameness.compare_tracks(fixes)
    first_file = fixes.groupby("storm")["file"].min()
    pairs["file"] = first_file[pairs["storm"]].to_numpy()
    pairs["file_2"] = first_file[pairs["storm_2"]].to_numpy()
    return pairs.assign(origin=files.origins_of(pairs, "file"), origin_2=files.origins_of(pairs, "file_2"))


def drop_repeated_storms(tracks: pd.DataFrame, files: TableFiles) -> pd.DataFrame:
    """Leave out each storm that an earlier file, of another origin, holds under another identifier."""
    if len(set(files.origins)) == 1:
        return tracks
    pairs = compare_with_origins(tracks, files)
    second_is_later = (pairs["origin"] != pairs["origin_2"]) & (pairs["file"] < pairs["file_2"])
    repeats = pairs[second_is_later & sameness.is_same_storm(pairs)].drop_duplicates("storm_2")
    if repeats.empty:
        return tracks
    names = list(repeats["storm_2"])
    names[0] += f", which is {repeats['storm'].iloc[0]}"
    say(f"Left out {len(repeats)} storms that an earlier file holds too: {'; '.join(names)}.")
    return tracks[~tracks["storm"].isin(repeats["storm_2"])]
