"""Join the tracks that one agency keeps of one storm: as an invest, as a remnant, and in each basin.

Each such track is a *part*. A *link* is a pair of parts, `storm` and `storm_2`, with the `km` between them.
"""

from itertools import product

import pandas as pd

from tcsys.core.console import say
from tcsys.core.sphere import distance_km
from tcsys.tracks.identity import sameness
from tcsys.tracks.identity.joining import ATCF_ORIGIN, TableFiles, compare_with_origins
from tcsys.tracks.tables import STEP_HOURS, select_synoptic


def join_parts(tracks: pd.DataFrame, files: TableFiles) -> pd.DataFrame:
    """Each storm as one track, under the identifier of its main part: the longest that is not an invest.

    Where parts overlap, the main part's fixes are kept. The tracks must be in order of storm and time.
    """
    if ATCF_ORIGIN not in files.origins and len(files.csv_origins) < 2:
        return tracks
    pairs = compare_with_origins(tracks, files)
    atcf_pairs = pairs[(pairs["origin"] == ATCF_ORIGIN) & (pairs["origin_2"] == ATCF_ORIGIN)]
    links = pd.concat([_overlap_links(atcf_pairs), _handover_links(tracks, files), _copy_links(pairs, files)])
    if links.empty:
        return tracks
    return _merge_groups(tracks, _group_parts(links, _distinct_pairs(atcf_pairs)))


def _overlap_links(atcf_pairs: pd.DataFrame) -> pd.DataFrame:
    """The pairs of ATCF tracks that follow one storm at the same time."""
    is_renumbered = sameness.may_be_renumbered(atcf_pairs) & sameness.is_same_storm(atcf_pairs)
    return atcf_pairs[sameness.is_one_centre(atcf_pairs) | is_renumbered]


def _handover_links(tracks: pd.DataFrame, files: TableFiles) -> pd.DataFrame:
    """The pairs of ATCF tracks in which one starts 6 h after the other ends, and near it."""
    atcf_files = [file for file, origin in enumerate(files.origins) if origin == ATCF_ORIGIN]
    fixes = select_synoptic(tracks.loc[tracks["file"].isin(atcf_files), ["storm", "time", "lat", "lon"]])
    first_fixes = fixes.drop_duplicates("storm", keep="first")
    last_fixes = fixes.drop_duplicates("storm", keep="last")
    next_time = last_fixes["time"] + pd.Timedelta(hours=STEP_HOURS)
    pairs = last_fixes.assign(time=next_time).merge(first_fixes, on="time", suffixes=("", "_2"))
    pairs["km"] = distance_km(pairs["lat"], pairs["lon"], pairs["lat_2"], pairs["lon_2"])
    return pairs[sameness.may_be_renumbered(pairs) & sameness.is_near(pairs)]


def _copy_links(pairs: pd.DataFrame, files: TableFiles) -> pd.DataFrame:
    """The storms that two CSV files of one agency share.

    A CSV file names no agency. Two are of one agency if they give the same positions for every shared storm.
    """
    both_csv = pairs["origin"].isin(files.csv_origins) & pairs["origin_2"].isin(files.csv_origins)
    shared_storms = pairs[both_csv & (pairs["origin"] != pairs["origin_2"]) & sameness.is_near(pairs)]
    files_differ_km = shared_storms.groupby(["origin", "origin_2"])["farthest_km"].transform("max")
    return shared_storms[files_differ_km < sameness.SAME_POSITION_KM]


def _distinct_pairs(atcf_pairs: pd.DataFrame) -> set[tuple[str, str]]:
    """The pairs of ATCF tracks that were two separate systems at the same time."""
    may_be_parts = sameness.may_be_renumbered(atcf_pairs) & sameness.is_near(atcf_pairs)
    distinct = atcf_pairs[~(sameness.is_one_centre(atcf_pairs) | may_be_parts)]
    return set(zip(distinct["storm"], distinct["storm_2"], strict=True))


def _group_parts(links: pd.DataFrame, distinct_pairs: set[tuple[str, str]]) -> set[frozenset[str]]:
    """The parts of each storm. Links are followed nearest first, and none may put a distinct pair in one group."""
    links = links.sort_values(["km", "storm", "storm_2"])
    group_of: dict[str, frozenset[str]] = {}
    for part, other_part in zip(links["storm"], links["storm_2"], strict=True):
        group = group_of.get(part, frozenset([part]))
        other_group = group_of.get(other_part, frozenset([other_part]))
        if distinct_pairs.isdisjoint(product(group, other_group)):
            union = group | other_group
            group_of.update(dict.fromkeys(union, union))
    return set(group_of.values())


def _rank_parts(tracks: pd.DataFrame) -> dict[str, int]:
    """Each track's rank as a main part, from 0: numbered storms before invests, and then the longer first."""
    parts = tracks.groupby("storm", as_index=False).agg(fixes=("time", "size"))
    parts["is_invest"] = sameness.is_invest(parts["storm"])
    parts = parts.sort_values(["is_invest", "fixes", "storm"], ascending=[True, False, True])
    return {storm: rank for rank, storm in enumerate(parts["storm"])}


def _merge_groups(tracks: pd.DataFrame, groups: set[frozenset[str]]) -> pd.DataFrame:
    """Make one track of each group. Its name, season and each fix come from the best-ranked part that has them."""
    rank = _rank_parts(tracks)
    ranked_groups = [sorted(group, key=lambda part: rank[part]) for group in groups]
    main_part_of: dict[str, str] = {}
    descriptions = []
    for main_part, *other_parts in sorted(ranked_groups):
        main_part_of.update(dict.fromkeys([main_part, *other_parts], main_part))
        descriptions.append(f"{main_part} now includes {', '.join(other_parts)}")
    say(f"Joined the tracks that are parts of one storm: {'; '.join(descriptions)}.")

    is_part = tracks["storm"].isin(main_part_of)
    fixes = tracks[is_part].sort_values("storm", key=lambda parts: parts.map(rank))
    fixes["storm"] = fixes["storm"].map(main_part_of)
    names = fixes["name"].mask(fixes["name"] == "")
    fixes["name"] = names.groupby(fixes["storm"]).transform("first").fillna("")
    fixes["season"] = fixes.groupby("storm")["season"].transform("first")
    fixes = fixes.drop_duplicates(["storm", "time"])
    return pd.concat([tracks[~is_part], fixes]).sort_values(["storm", "time"])
