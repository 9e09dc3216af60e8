"""Join the tracks that one agency keeps of one storm: as an invest, as a remnant, and in each basin."""

from itertools import product

import pandas as pd

from tcsys.core.console import say
from tcsys.core.sphere import distance_km
from tcsys.tracks.identity.identifiers import is_invest
from tcsys.tracks.identity.joining import ATCF, Files, encounters
from tcsys.tracks.identity.matching import SAME_STORM_KM
from tcsys.tracks.tables import STEP_HOURS, synoptic

# No two of CMA's, JMA's or JTWC's numbered storms have kept this near each other.
_ONE_CENTRE_KM = 100
_PAIR = ["storm", "storm_2"]


def join_parts(tracks: pd.DataFrame, files: Files) -> pd.DataFrame:
    """Each storm as one track, under the identifier of its main part: the longest that is not an invest.

    Where parts overlap, the main part's fixes are kept. The tracks are in order of storm and time.
    """
    if ATCF not in files.origins and len(files.tables) < 2:
        return tracks
    pairs = encounters(tracks, files)
    numbered = pairs[(pairs["origin"] == ATCF) & (pairs["origin_2"] == ATCF)]
    one_centre = numbered["km"] < _ONE_CENTRE_KM
    near = one_centre | (_may_be_renumbered(numbered) & (numbered["km"] < SAME_STORM_KM))
    overlaps = numbered[one_centre | (near & numbered["lasting"])]
    links = pd.concat([overlaps, _handovers(tracks, files), _copies(pairs, files)])
    if links.empty:
        return tracks
    apart = set(numbered.loc[~near, _PAIR].itertuples(index=False, name=None))
    return _joined(tracks, _groups(links, apart))


def _may_be_renumbered(pairs: pd.DataFrame) -> "pd.Series[bool]":
    """A storm takes another number when it stops or starts being an invest, or enters another basin."""
    other_basin = pairs["storm"].str[:2] != pairs["storm_2"].str[:2]
    return other_basin | is_invest(pairs["storm"]) | is_invest(pairs["storm_2"])


def _handovers(tracks: pd.DataFrame, files: Files) -> pd.DataFrame:
    """The pairs in which one track starts a step after the other ends, and near it."""
    decks = [file for file, origin in enumerate(files.origins) if origin == ATCF]
    fixes = synoptic(tracks.loc[tracks["file"].isin(decks), ["storm", "time", "lat", "lon"]])
    ends = fixes.drop_duplicates("storm", keep="last")
    ends = ends.assign(time=ends["time"] + pd.Timedelta(hours=STEP_HOURS))
    pairs = ends.merge(fixes.drop_duplicates("storm"), on="time", suffixes=("", "_2"))
    pairs["km"] = distance_km(pairs["lat"], pairs["lon"], pairs["lat_2"], pairs["lon_2"])
    return pairs[_may_be_renumbered(pairs) & (pairs["km"] < SAME_STORM_KM)]


def _copies(pairs: pd.DataFrame, files: Files) -> pd.DataFrame:
    """A CSV file names no agency. Two are of one agency if they place the storms that they share alike."""
    tables = pairs["origin"].isin(files.tables) & pairs["origin_2"].isin(files.tables)
    shared = pairs[tables & (pairs["origin"] != pairs["origin_2"]) & (pairs["km"] < SAME_STORM_KM)]
    return shared[shared.groupby(["origin", "origin_2"])["farthest_km"].transform("max") < 1]


def _groups(links: pd.DataFrame, apart: set[tuple[str, ...]]) -> set[frozenset[str]]:
    """The linked tracks, nearest first. No chain of links joins two that were `apart` at one time."""
    groups: dict[str, frozenset[str]] = {}
    for one, other in links.sort_values(["km", *_PAIR])[_PAIR].to_numpy():
        ours = groups.get(one, frozenset([one]))
        theirs = groups.get(other, frozenset([other]))
        if apart.isdisjoint(product(ours, theirs)):
            groups |= dict.fromkeys(ours | theirs, ours | theirs)
    return set(groups.values())


def _joined(tracks: pd.DataFrame, groups: set[frozenset[str]]) -> pd.DataFrame:
    parts = tracks.groupby("storm", as_index=False).agg(fixes=("time", "size"))
    parts["invest"] = is_invest(parts["storm"])
    ranked = parts.sort_values(["invest", "fixes", "storm"], ascending=[True, False, True])["storm"]
    rank = {storm: place for place, storm in enumerate(ranked)}
    storms = sorted(sorted(group, key=rank.__getitem__) for group in groups)
    told = "; ".join(f"{main} takes in {', '.join(others)}" for main, *others in storms)
    say(f"Joined the tracks that are parts of one storm: {told}.")

    main_of = {part: storm[0] for storm in storms for part in storm}
    is_part = tracks["storm"].isin(main_of)
    whole = tracks[is_part].sort_values("storm", key=lambda part: part.map(rank))
    whole["storm"] = whole["storm"].map(main_of)
    whole["name"] = (
        whole["name"].mask(whole["name"] == "").groupby(whole["storm"]).transform("first").fillna("")
    )
    whole["season"] = whole.groupby("storm")["season"].transform("first")
    whole = whole.drop_duplicates(["storm", "time"])
    return pd.concat([tracks[~is_part], whole]).sort_values(["storm", "time"])
