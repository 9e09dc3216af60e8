"""Find which storm of the best tracks a forecast is of, by time and position. Sources number storms differently."""

import numpy as np
import pandas as pd

from tcsys.core.console import say
from tcsys.core.sphere import displace, distance_km, offset_km, wrap_180
from tcsys.tracks.identity.identifiers import PLACEHOLDER_GAP, is_placeholder
from tcsys.tracks.tables import STEP_HOURS, TIME_TYPE

# Two agencies' centres of one storm lie this near, weak storms included. Two storms do not, for long.
SAME_STORM_KM = 300
# What each hour before a forecast's first position adds to that, if its motion is known and if it is not.
_DOUBT_KM_H, _SPEED_KM_H = 10, 35
# This far apart, a shared identifier is a coincidence.
ANOTHER_STORM_KM = 900
# Cycles start before genesis and after the last fix, but not by this much.
_REACH = pd.Timedelta(days=10)
UNMATCHED = " (unmatched)"


def match_storms(forecasts: pd.DataFrame, tracks: pd.DataFrame) -> pd.DataFrame:
    """The forecasts, in the same order, with the tracks' identifiers in `storm`.

    An identifier that the tracks have is kept, unless the positions plainly show another storm. Any other is
    matched by where its cycles start, so a bad forecast is matched like a good one. An unmatched storm keeps its
    identifier, with " (unmatched)" added if the tracks use it for another storm. Unless the identifiers agree
    already, a message names the unmatched.
    """
    if forecasts.empty or tracks.empty:
        return forecasts
    cycle = forecasts.groupby(["storm", "init"], dropna=False).ngroup().to_numpy()
    cycles = _cycles(forecasts, cycle)
    spans = tracks.groupby("storm")["time"].agg(["min", "max"])
    own = _pairs(cycles, tracks, namesakes=True)
    namesake = _gap(cycles["init"], cycles["storm"], spans) <= _REACH
    # Meeting every storm of its time is costly, and is spared an episode that fits its namesake.
    settled = cycles["episode"].isin(own.loc[own["misfit"] <= 1, "episode"])
    settled &= namesake.groupby(cycles["episode"]).transform("all")
    pairs = pd.concat(
        [own[own["episode"].isin(cycles["episode"][settled])], _pairs(cycles[~settled], tracks)],
        ignore_index=True,
    )
    on_another = (pairs["track"] != pairs["storm"]) & (pairs["first_km"] <= SAME_STORM_KM)
    elsewhere = pairs.loc[on_another & (pairs["cycles"] > 2), "episode"]
    stranger = cycles["episode"].isin(_strangers(own, elsewhere))

    found = _choose(cycles, _fitting(pairs), spans).reindex(cycles.index)
    # Where the namesake has no fix at any start, only a plain sign of another storm overrules the identifier.
    unchecked = ~cycles["episode"].isin(own["episode"])
    overruled = unchecked & found.notna() & ((cycles["lead"] == 0) | cycles["episode"].isin(elsewhere))
    found = found.mask(namesake & ~stranger & ~overruled, cycles["storm"])
    # A deck may hold a few cycles of an older system under its number. Where the number is the tracks' own,
    # those stay as they are, and verify against nothing.
    agreed = (found == cycles["storm"]).groupby(cycles["storm"]).transform("any")
    found = found.mask(agreed & ~namesake, cycles["storm"])
    # One storm cannot have two forecasts from one start: its own comes first, then the longer-lived.
    claims = cycles.assign(track=found, foreign=found != cycles["storm"])
    claims = claims.sort_values(["foreign", "length"], ascending=[True, False], kind="stable")
    outbid = _outbid(claims, forecasts, cycle)
    if outbid.any():
        repeats = ", ".join(sorted(cycles["storm"].take(cycle[outbid]).unique()))
        say(
            f"Left unmatched the forecasts of {repeats} that repeat a model's start under another identifier."
        )
    found = found.where(np.bincount(cycle[~outbid], minlength=len(cycles)) > 0)

    unmatched = cycles["storm"].mask(stranger, cycles["storm"] + UNMATCHED)
    storm = found.fillna(unmatched)
    changed = storm != cycles["storm"]
    if changed.any() or found.isna().all():
        _report(cycles, found)
    if not changed.any():
        return forecasts
    identifiers = pd.concat([storm, unmatched]).array
    return forecasts.assign(storm=identifiers.take(np.where(outbid, cycle + len(cycles), cycle)))


def meetings(fixes: pd.DataFrame) -> pd.DataFrame:
    """Each fix with each other storm's fix of the same time: `storm`, `storm_2` and the `km` between them."""
    fixes = fixes[["storm", "time", "lat", "lon"]]
    pairs = fixes.merge(fixes, on="time", suffixes=("", "_2"))
    pairs = pairs[pairs["storm"] != pairs["storm_2"]]
    return pairs.assign(km=distance_km(pairs["lat"], pairs["lon"], pairs["lat_2"], pairs["lon_2"]))


def _cycles(forecasts: pd.DataFrame, cycle: np.ndarray) -> pd.DataFrame:
    """A row for each storm and start time: where it starts, and within how many km that is known.

    `lead` is its first lead, and `first_lat` and `first_lon` are its position then.
    """
    cycles = forecasts.iloc[np.unique(cycle, return_index=True)[1]][["storm", "init"]]
    cycles = cycles.reset_index(drop=True).astype({"storm": "str", "init": TIME_TYPE})
    # An identifier may come round again, as names and plain numbers do.
    gap = cycles["init"].diff()
    afresh = (cycles["storm"] != cycles["storm"].shift()) | (gap > 2 * _REACH)
    afresh |= is_placeholder(cycles["storm"]) & (gap > PLACEHOLDER_GAP)
    cycles["episode"] = afresh.cumsum()
    cycles["length"] = cycles.groupby("episode")["init"].transform("size")

    rows = forecasts[["lead", "lat", "lon"]].reset_index(drop=True).assign(cycle=cycle).dropna()
    rows = rows[rows["lead"] >= 0]
    first = _earliest(rows).reindex(cycles.index)
    since = first["lead"].to_numpy()[rows["cycle"]]
    then = _earliest(rows[(since > 0) & (rows["lead"] >= 2 * since)]).reindex(cycles.index)
    # Without a lead 0, the first leg is run backwards to the start.
    back = (-first["lead"] / (then["lead"] - first["lead"])).to_numpy()
    leg = offset_km(first["lat"], first["lon"], then["lat"], then["lon"])
    lat, lon = displace(first["lat"], first["lon"], *np.nan_to_num(np.multiply(leg, back)))
    tolerance = SAME_STORM_KM + first["lead"] * np.where(np.isnan(back), _SPEED_KM_H, _DOUBT_KM_H)
    cycles = cycles.assign(
        first_lat=first["lat"], first_lon=first["lon"], one_lead=np.isnan(back) & (first["lead"] > 0)
    )
    return cycles.assign(lat=np.asarray(lat), lon=lon, lead=first["lead"], tolerance_km=tolerance)


def _earliest(rows: pd.DataFrame) -> pd.DataFrame:
    """The models' median position at each cycle's first lead."""
    rows = rows[rows["lead"] == rows.groupby("cycle")["lead"].transform("min")]
    anchor = rows.groupby("cycle")["lon"].transform("first")
    return rows.assign(lon=anchor + wrap_180(rows["lon"] - anchor)).groupby("cycle").median()


def _pairs(cycles: pd.DataFrame, tracks: pd.DataFrame, namesakes: bool = False) -> pd.DataFrame:
    """Each episode with each track of its time, or only its namesake.

    `misfit` is their median distance over the tolerance, and `first_km` that at the cycles' first lead.
    """
    step = f"{STEP_HOURS}h"
    fixes = tracks[["storm", "time", "lat", "lon"]].rename(columns={"storm": "track"})
    fixes["slot"] = fixes["time"].dt.round(step).astype(TIME_TYPE)
    met = cycles.assign(slot=cycles["init"].dt.round(step)).merge(
        fixes,
        left_on=["slot", *["storm"] * namesakes],
        right_on=["slot", *["track"] * namesakes],
        suffixes=("", "_fix"),
    )
    met["hours"] = (met["time"] - met["init"]).abs().dt.total_seconds() / 3600
    met = met.sort_values("hours").drop_duplicates(["episode", "init", "track"])
    apart = distance_km(met["lat"], met["lon"], met["lat_fix"], met["lon_fix"])
    met["misfit"] = apart / (met["tolerance_km"] + _SPEED_KM_H * met["hours"])
    met["time"] = (met["init"] + pd.to_timedelta(met["lead"], unit="h")).astype(TIME_TYPE)
    met = met.merge(fixes.drop(columns="slot"), how="left", on=["track", "time"], suffixes=("", "_then"))
    met["first_km"] = distance_km(met["first_lat"], met["first_lon"], met["lat_then"], met["lon_then"])
    # A start that had to be guessed can be far out, though the forecast lies on the track.
    met["misfit"] = np.fmin(met["misfit"], met["first_km"] / SAME_STORM_KM)
    met["nearest"] = met["misfit"] == met.groupby(["episode", "init"])["misfit"].transform("min")
    return met.groupby(["episode", "storm", "track"], as_index=False).agg(
        misfit=("misfit", "median"),
        first_km=("first_km", "median"),
        nearest=("nearest", "mean"),
        cycles=("misfit", "size"),
        lead=("lead", "min"),
        one_lead=("one_lead", "all"),
    )


def _strangers(own: pd.DataFrame, elsewhere: pd.Series) -> pd.Series:
    """The episodes that are plainly not of their namesake. Those `elsewhere` keep to another storm's track."""
    far = own["misfit"] > ANOTHER_STORM_KM / SAME_STORM_KM
    far |= (own["misfit"] > 1) & (own["first_km"] > ANOTHER_STORM_KM) & own["episode"].isin(elsewhere)
    # Without a lead 0, a model may simply be far wrong once or twice.
    sure = (own["lead"] == 0) | (own["cycles"] > 2)
    return own.loc[far & sure, "episode"]


def _fitting(pairs: pd.DataFrame) -> pd.DataFrame:
    fits = (pairs["misfit"] <= 1) & ((pairs["nearest"] >= 0.5) | (pairs["track"] == pairs["storm"]))
    # One lead tells little of the start, so the track that such forecasts follow most closely comes first.
    follows = pairs["one_lead"] & (pairs["first_km"] <= SAME_STORM_KM + _DOUBT_KM_H * pairs["lead"])
    km = pairs["first_km"].where(follows)
    closest = km.groupby(pairs["episode"]).transform("min")
    return pairs[fits.where(closest.isna(), km == closest)]


def _gap(init: pd.Series, track: pd.Series, spans: pd.DataFrame) -> pd.Series:
    """How long before or after its track each start is."""
    span = spans.reindex(track).set_index(init.index)
    before, after = span["min"] - init, init - span["max"]
    gap = before.mask(after > before, after)
    return gap.mask(gap < pd.Timedelta(0), pd.Timedelta(0))


def _choose(cycles: pd.DataFrame, fitting: pd.DataFrame, spans: pd.DataFrame) -> pd.Series:
    """Each cycle's track. An agency may split what another counts as one storm, so several can fit."""
    offers = cycles.reset_index().merge(fitting.drop(columns=["storm", "lead"]), on="episode")
    offers["gap"] = _gap(offers["init"], offers["track"], spans)
    offers["foreign"] = offers["track"] != offers["storm"]
    offers["doubt"] = offers["misfit"] / offers["cycles"]
    offers = offers[offers["gap"] <= _REACH].sort_values(["foreign", "gap", "doubt"], kind="stable")
    return offers.drop_duplicates("index").set_index("index")["track"].astype("str")


def _outbid(claims: pd.DataFrame, forecasts: pd.DataFrame, cycle: np.ndarray) -> np.ndarray:
    """The rows that would repeat a model's forecast that an earlier claim to the track has brought."""
    rivals = claims[claims["track"].notna() & claims.duplicated(["track", "init"], keep=False)]
    rows = np.flatnonzero(np.isin(cycle, rivals.index))
    models = pd.DataFrame({"index": cycle[rows], "model": forecasts["model"].array[rows], "row": rows})
    bids = rivals.reset_index().merge(models, on="index")
    winner = bids.groupby(["track", "init", "model"])["index"].transform("first")
    outbid = np.zeros(len(cycle), bool)
    outbid[bids["row"][bids["index"] != winner]] = True
    return outbid


def _report(cycles: pd.DataFrame, found: pd.Series) -> None:
    matched = found.notna().groupby(cycles["storm"]).any()
    lost = matched.index[~matched]
    names = f" ({', '.join(lost)})" if len(lost) else ""
    say(
        f"Matched {matched.sum()} of the forecasts' {len(matched)} storms to the tracks by time and position. "
        f"Unmatched: {len(lost)} storms{names}, and {found.isna().sum()} of {len(found)} start times."
    )
