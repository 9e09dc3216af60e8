"""Find which storm of the best tracks a forecast is of, by time and position. Sources number storms differently.

The words used here:

- A *cycle* is all the forecasts under one identifier from one start.
- An *episode* is an identifier's run of cycles with no long pause, so it is of one storm. Names and plain
  numbers come round again, and then begin another episode.
- The *same-id track* is the best track that has the forecast's identifier.
- An *id collision* is an episode whose same-id track is plainly another storm.
- A cycle's *misfit* to a track is the distance between them at the start over the tolerance, so 1 or less fits.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from tcsys.core.console import say
from tcsys.core.sphere import Bools, Ints, displace, distance_km, offset_km, wrap_180
from tcsys.tracks.identity.sameness import (
    ANOTHER_STORM_KM,
    MAX_START_GAP,
    PLACEHOLDER_GAP,
    SAME_STORM_KM,
    is_placeholder,
)
from tcsys.tracks.tables import STEP_HOURS, TIME_TYPE

UNMATCHED = " (unmatched)"
# How fast the tolerance grows with the hours between a known position and the one that is wanted: if the storm's
# motion is known and can be extrapolated, and if it is not.
_EXTRAPOLATION_ERROR_KM_H = 10
_UNKNOWN_MOTION_KM_H = 35
# A model may simply be far wrong once or twice, so forecast positions count as evidence from this many cycles.
_MIN_CYCLES = 3


def match_storms(forecasts: pd.DataFrame, tracks: pd.DataFrame) -> pd.DataFrame:
    """The forecasts, in the same order, with the tracks' identifiers in `storm`.

    An identifier that the tracks have is kept, unless the positions plainly show another storm. Any other is
    matched by where its cycles start, so a bad forecast is matched like a good one. An unmatched storm keeps its
    identifier, with " (unmatched)" added if the tracks use it for another storm. Unless the identifiers agree
    already, a message names the unmatched.
    """
    return _match(forecasts, tracks, report=say)


def match_fixes(fixes: pd.DataFrame, tracks: pd.DataFrame) -> pd.DataFrame:
    """`match_storms` for fixes of the day, with no message. Their archives hold every basin's storms and invests."""
    return _match(fixes, tracks, report=lambda message: None)


def _match(forecasts: pd.DataFrame, tracks: pd.DataFrame, report: Callable[[str], None]) -> pd.DataFrame:
    if forecasts.empty or tracks.empty:
        return forecasts
    cycle_of_row = np.asarray(forecasts.groupby(["storm", "init"], dropna=False).ngroup(), dtype=np.int64)
    cycles = _summarise_cycles(forecasts, cycle_of_row)
    cycles = _match_cycles(cycles, tracks)
    is_duplicate = _duplicate_claims(cycles, forecasts, cycle_of_row)
    if is_duplicate.any():
        storms = ", ".join(sorted(forecasts["storm"][is_duplicate].astype("str").unique()))
        report(
            f"Left unmatched the forecasts of {storms} that repeat a model's start under another identifier."
        )
        cycles = _unmatch_duplicates(cycles, is_duplicate, cycle_of_row)
    relabelled = _relabel(forecasts, cycles, is_duplicate, cycle_of_row)
    if relabelled is not forecasts or cycles["track"].isna().all():
        report(_describe_matches(cycles))
    return relabelled


def _summarise_cycles(forecasts: pd.DataFrame, cycle_of_row: Ints) -> pd.DataFrame:
    """A row for each cycle, indexed by its number.

    It has `storm`, `init`, `episode`, the episode's count of cycles as `episode_cycles`, and the columns of
    `_estimate_start_positions`.
    """
    _, first_rows = np.unique(cycle_of_row, return_index=True)
    cycles = forecasts.iloc[first_rows][["storm", "init"]].reset_index(drop=True)
    cycles = cycles.astype({"storm": "str", "init": TIME_TYPE})

    gap = cycles["init"].diff()
    starts_episode = cycles["storm"] != cycles["storm"].shift()
    starts_episode |= gap > 2 * MAX_START_GAP
    starts_episode |= is_placeholder(cycles["storm"]) & (gap > PLACEHOLDER_GAP)
    cycles["episode"] = starts_episode.cumsum()
    cycles["episode_cycles"] = cycles.groupby("episode")["init"].transform("size")
    return cycles.join(_estimate_start_positions(forecasts, cycle_of_row, cycles.index))


def _estimate_start_positions(forecasts: pd.DataFrame, cycle_of_row: Ints, cycles: pd.Index) -> pd.DataFrame:
    """Where each cycle's storm is at the start (`lat`, `lon`), and within what `tolerance_km` that is known.

    `first_lead` is the cycle's first lead, and `first_lat` and `first_lon` are its position then. Without a lead 0,
    the leg from there to twice that lead or more is run backwards. A `single_lead` cycle has no such leg.
    """
    rows = forecasts[["lead", "lat", "lon"]].reset_index(drop=True).assign(cycle=cycle_of_row).dropna()
    rows = rows[rows["lead"] >= 0]
    first = _position_at_first_lead(rows).reindex(cycles)
    first_lead_of_row = first["lead"].to_numpy()[rows["cycle"]]
    later_rows = rows[(first_lead_of_row > 0) & (rows["lead"] >= 2 * first_lead_of_row)]
    second = _position_at_first_lead(later_rows).reindex(cycles)

    leg_km = offset_km(first["lat"], first["lon"], second["lat"], second["lon"])
    legs_to_start = (-first["lead"] / (second["lead"] - first["lead"])).to_numpy()
    has_leg = ~np.isnan(legs_to_start)
    east_km, north_km = np.nan_to_num(np.multiply(leg_km, legs_to_start))
    lat, lon = displace(first["lat"], first["lon"], east_km, north_km)
    error_km_h = np.where(has_leg, _EXTRAPOLATION_ERROR_KM_H, _UNKNOWN_MOTION_KM_H)
    return pd.DataFrame(
        {
            "lat": lat,
            "lon": lon,
            "tolerance_km": SAME_STORM_KM + first["lead"] * error_km_h,
            "first_lead": first["lead"],
            "first_lat": first["lat"],
            "first_lon": first["lon"],
            "single_lead": ~has_leg & (first["lead"] > 0),
        }
    )


def _position_at_first_lead(rows: pd.DataFrame) -> pd.DataFrame:
    """Each cycle's first `lead` among `rows`, and the models' median `lat` and `lon` then."""
    rows = rows[rows["lead"] == rows.groupby("cycle")["lead"].transform("min")]
    reference_lon = rows.groupby("cycle")["lon"].transform("first")
    rows = rows.assign(lon=reference_lon + wrap_180(rows["lon"] - reference_lon))
    return rows.groupby("cycle").median()


def _match_cycles(cycles: pd.DataFrame, tracks: pd.DataFrame) -> pd.DataFrame:
    """Add each cycle's `track`, which is missing if none matches, and whether it is in an `id_collision`."""
    lifetimes = tracks.groupby("storm").agg(first_fix=("time", "min"), last_fix=("time", "max"))
    has_same_id_track = _time_outside_track(cycles["init"], cycles["storm"], lifetimes) <= MAX_START_GAP
    same_id_fits = _fit_episodes(cycles, tracks, same_id_only=True)
    fits = _add_fits_to_other_tracks(cycles, tracks, same_id_fits, has_same_id_track)
    track_by_position = _choose_tracks(cycles, _acceptable_fits(fits), lifetimes)

    on_other_track = _episodes_on_other_tracks(fits)
    id_collision = cycles["episode"].isin(_id_collisions(same_id_fits, on_other_track))
    # Where the same-id track has no fix at any start, only a plain sign of another storm overrules the identifier.
    same_id_untested = ~cycles["episode"].isin(same_id_fits["episode"])
    position_is_reliable = (cycles["first_lead"] == 0) | cycles["episode"].isin(on_other_track)
    position_overrules_id = same_id_untested & track_by_position.notna() & position_is_reliable
    keeps_id = has_same_id_track & ~id_collision & ~position_overrules_id
    track = track_by_position.mask(keeps_id, cycles["storm"])

    # A deck may hold a few cycles of an older system under its number. Where the number agrees with the tracks'
    # for its other cycles, those few keep it too, and verify against nothing.
    id_agrees = (track == cycles["storm"]).groupby(cycles["storm"]).transform("any")
    is_older_system = id_agrees & ~has_same_id_track
    return cycles.assign(track=track.mask(is_older_system, cycles["storm"]), id_collision=id_collision)


def _time_outside_track(init: pd.Series, track: pd.Series, lifetimes: pd.DataFrame) -> pd.Series:
    """How long each start is before its track's first fix or after its last. NaT if there is no such track."""
    lifetime = lifetimes.reindex(track).set_index(init.index)
    before = lifetime["first_fix"] - init
    after = init - lifetime["last_fix"]
    outside = before.mask(after > before, after)
    return outside.mask(outside < pd.Timedelta(0), pd.Timedelta(0))


def _fit_episodes(cycles: pd.DataFrame, tracks: pd.DataFrame, same_id_only: bool) -> pd.DataFrame:
    """A row for each `episode`, with its `storm`, and each `track` that has a fix at some of its starts.

    Over those `cycles`, `misfit` is the median misfit and `first_lead_km` the median distance at the first lead.
    `share_nearest` is the share of them that fit no other track better.
    """
    fixes = tracks[["storm", "time", "lat", "lon"]].rename(columns={"storm": "track"})
    pairs = _pair_with_fixes_at_start(cycles, fixes, same_id_only)
    start_km = distance_km(pairs["lat"], pairs["lon"], pairs["lat_fix"], pairs["lon_fix"])
    pairs["misfit"] = start_km / (pairs["tolerance_km"] + _UNKNOWN_MOTION_KM_H * pairs["hours_from_fix"])

    pairs["time"] = (pairs["init"] + pd.to_timedelta(pairs["first_lead"], unit="h")).astype(TIME_TYPE)
    pairs = pairs.merge(fixes, how="left", on=["track", "time"], suffixes=("", "_at_lead"))
    pairs["first_lead_km"] = distance_km(
        pairs["first_lat"], pairs["first_lon"], pairs["lat_at_lead"], pairs["lon_at_lead"]
    )
    # A start that had to be estimated can be far out, though the forecast lies on the track.
    pairs["misfit"] = np.fmin(pairs["misfit"], pairs["first_lead_km"] / SAME_STORM_KM)
    pairs["is_nearest"] = pairs["misfit"] == pairs.groupby(["episode", "init"])["misfit"].transform("min")
    return pairs.groupby(["episode", "storm", "track"], as_index=False).agg(
        misfit=("misfit", "median"),
        first_lead_km=("first_lead_km", "median"),
        share_nearest=("is_nearest", "mean"),
        cycles=("misfit", "size"),
        first_lead=("first_lead", "min"),
        single_lead=("single_lead", "all"),
    )


def _pair_with_fixes_at_start(cycles: pd.DataFrame, fixes: pd.DataFrame, same_id_only: bool) -> pd.DataFrame:
    """Each cycle with each `track` that has a fix near the same synoptic hour.

    `lat_fix` and `lon_fix` are the fix that is nearest to the start in time, `hours_from_fix` away.
    """
    step = f"{STEP_HOURS}h"
    cycles = cycles.assign(synoptic_time=cycles["init"].dt.round(step))
    fixes = fixes.assign(synoptic_time=fixes["time"].dt.round(step).astype(TIME_TYPE))
    cycle_key = ["synoptic_time"]
    fix_key = ["synoptic_time"]
    if same_id_only:
        cycle_key.append("storm")
        fix_key.append("track")
    pairs = cycles.merge(fixes, left_on=cycle_key, right_on=fix_key, suffixes=("", "_fix"))
    pairs["hours_from_fix"] = (pairs["time"] - pairs["init"]).abs().dt.total_seconds() / 3600
    return pairs.sort_values("hours_from_fix").drop_duplicates(["episode", "init", "track"])


def _add_fits_to_other_tracks(
    cycles: pd.DataFrame, tracks: pd.DataFrame, same_id_fits: pd.DataFrame, has_same_id_track: pd.Series
) -> pd.DataFrame:
    """The fits of each episode to all the tracks of its time.

    That is costly, so an episode that fits its same-id track, and keeps to that track's time, gets only that fit.
    """
    fitting_episodes = same_id_fits.loc[same_id_fits["misfit"] <= 1, "episode"]
    fits_same_id = cycles["episode"].isin(fitting_episodes)
    fits_same_id &= has_same_id_track.groupby(cycles["episode"]).transform("all")
    sufficient_fits = same_id_fits[same_id_fits["episode"].isin(cycles["episode"][fits_same_id])]
    other_fits = _fit_episodes(cycles[~fits_same_id], tracks, same_id_only=False)
    return pd.concat([sufficient_fits, other_fits], ignore_index=True)


def _acceptable_fits(fits: pd.DataFrame) -> pd.DataFrame:
    """The fits that are good enough for a match."""
    mostly_nearest = fits["share_nearest"] >= 0.5
    same_id = fits["track"] == fits["storm"]
    fits_at_start = (fits["misfit"] <= 1) & (mostly_nearest | same_id)
    # A single lead tells little of the start, so if such forecasts follow any tracks, only the closest will do.
    following_km = SAME_STORM_KM + _EXTRAPOLATION_ERROR_KM_H * fits["first_lead"]
    follows_track = fits["single_lead"] & (fits["first_lead_km"] <= following_km)
    km = fits["first_lead_km"].where(follows_track)
    closest_km = km.groupby(fits["episode"]).transform("min")
    return fits[fits_at_start.where(closest_km.isna(), km == closest_km)]


def _choose_tracks(cycles: pd.DataFrame, fits: pd.DataFrame, lifetimes: pd.DataFrame) -> pd.Series:
    """Each cycle's track among those that its episode fits, or a missing value.

    An agency may split what another counts as one storm, so several can fit. The same-id track comes first, then
    the nearest in time, and then the one that fits better and for longer.
    """
    candidates = cycles[["episode", "init"]].reset_index(names="cycle").merge(fits, on="episode")
    candidates["other_id"] = candidates["track"] != candidates["storm"]
    candidates["time_outside"] = _time_outside_track(candidates["init"], candidates["track"], lifetimes)
    candidates["misfit_per_cycle"] = candidates["misfit"] / candidates["cycles"]
    candidates = candidates[candidates["time_outside"] <= MAX_START_GAP]
    candidates = candidates.sort_values(["other_id", "time_outside", "misfit_per_cycle"], kind="stable")
    best = candidates.drop_duplicates("cycle").set_index("cycle")
    return best["track"].astype("str").reindex(cycles.index)


def _episodes_on_other_tracks(fits: pd.DataFrame) -> pd.Series:
    """The episodes whose first positions keep to a track with another identifier."""
    on_other_track = (fits["track"] != fits["storm"]) & (fits["first_lead_km"] <= SAME_STORM_KM)
    return fits.loc[on_other_track & (fits["cycles"] >= _MIN_CYCLES), "episode"]


def _id_collisions(same_id_fits: pd.DataFrame, on_other_track: pd.Series) -> pd.Series:
    """The episodes that are plainly not of their same-id track."""
    misfit = same_id_fits["misfit"]
    starts_far_away = misfit > ANOTHER_STORM_KM / SAME_STORM_KM
    forecasts_far_away = (misfit > 1) & (same_id_fits["first_lead_km"] > ANOTHER_STORM_KM)
    follows_another_storm = forecasts_far_away & same_id_fits["episode"].isin(on_other_track)
    enough_evidence = (same_id_fits["first_lead"] == 0) | (same_id_fits["cycles"] >= _MIN_CYCLES)
    return same_id_fits.loc[(starts_far_away | follows_another_storm) & enough_evidence, "episode"]


def _duplicate_claims(cycles: pd.DataFrame, forecasts: pd.DataFrame, cycle_of_row: Ints) -> Bools:
    """Which rows of the forecasts would give a track a second forecast by one model from one start.

    The forecast that has the track's identifier is kept, or else the one whose episode is longer.
    """
    claims = cycles.assign(other_id=cycles["track"] != cycles["storm"])
    claims = claims.sort_values(["other_id", "episode_cycles"], ascending=[True, False], kind="stable")
    competing = claims[claims["track"].notna() & claims.duplicated(["track", "init"], keep=False)]

    rows = np.flatnonzero(np.isin(cycle_of_row, competing.index))
    models = pd.DataFrame({"cycle": cycle_of_row[rows], "model": forecasts["model"].array[rows], "row": rows})
    competing_rows = competing.reset_index(names="cycle").merge(models, on="cycle")
    preferred_cycle = competing_rows.groupby(["track", "init", "model"])["cycle"].transform("first")
    is_duplicate = np.zeros(len(forecasts), bool)
    is_duplicate[competing_rows["row"][competing_rows["cycle"] != preferred_cycle]] = True
    return is_duplicate


def _unmatch_duplicates(cycles: pd.DataFrame, is_duplicate: Bools, cycle_of_row: Ints) -> pd.DataFrame:
    """Clear the `track` of each cycle that has only duplicate rows."""
    rows_left = np.bincount(cycle_of_row[~is_duplicate], minlength=len(cycles))
    return cycles.assign(track=cycles["track"].where(rows_left > 0))


def _relabel(
    forecasts: pd.DataFrame, cycles: pd.DataFrame, is_duplicate: Bools, cycle_of_row: Ints
) -> pd.DataFrame:
    """The forecasts with each row's new identifier, or the very same table if no cycle's identifier changes."""
    unmatched_ids = cycles["storm"].mask(cycles["id_collision"], cycles["storm"] + UNMATCHED)
    new_ids = cycles["track"].fillna(unmatched_ids)
    if (new_ids == cycles["storm"]).all():
        return forecasts
    storm = pd.Series(new_ids.array.take(cycle_of_row), index=forecasts.index)
    if is_duplicate.any():
        storm[is_duplicate] = unmatched_ids.array.take(cycle_of_row[is_duplicate])
    return forecasts.assign(storm=storm.array)


def _describe_matches(cycles: pd.DataFrame) -> str:
    cycle_is_matched = cycles["track"].notna()
    storm_is_matched = cycle_is_matched.groupby(cycles["storm"]).any()
    unmatched = storm_is_matched.index[~storm_is_matched]
    names = f" ({', '.join(unmatched)})" if len(unmatched) else ""
    return (
        f"Matched {storm_is_matched.sum()} of the forecasts' {len(storm_is_matched)} storms to the tracks "
        f"by time and position. Unmatched: {len(unmatched)} storms{names}, "
        f"and {(~cycle_is_matched).sum()} of {len(cycles)} start times."
    )
