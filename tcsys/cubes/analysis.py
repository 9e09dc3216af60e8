"""Cubes round the fixes of a track table, from analyses."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from tcsys.core.console import say
from tcsys.core.errors import NoCubes
from tcsys.core.sphere import distance_km, wrap_180
from tcsys.core.storage import work_key, write_record
from tcsys.cubes import offer
from tcsys.cubes.catalogue import Source, catalogue
from tcsys.cubes.cubes import Cubes, NotExtracted
from tcsys.cubes.extract import Cut, extract
from tcsys.cubes.files import Paths, field_files
from tcsys.cubes.parallel import run_all
from tcsys.cubes.planes import Plane
from tcsys.cubes.settings import SIZE, STEP, CubeSettings
from tcsys.cubes.store import Values, has_part, load_part, made_cubes, part_key, save_cubes
from tcsys.tracks.tables import TIME_TYPE, joined_basis
from tcsys.wrf.analyses.archives import FNL_NAME

# Agencies place a weak storm this far apart.
MATCH_KM = 200
# Parts follow the calendar, so that more seasons or storms leave the other parts as they are.
_PART_SECONDS = 7 * 86_400


def analysis_cubes(
    paths: Paths, fixes: pd.DataFrame, settings: CubeSettings, store: Path, may_extract: bool = True
) -> Cubes:
    """A cube centred on each row of the track table `fixes` that the files cover, in the table's order.

    `paths` are files, folders or globs. Where two hold the same field, the first is used. Whatever `store`
    already holds is not read again. Raises NoCubes if no fix has a complete cube, and without `may_extract`
    NotExtracted if the store lacks a part.
    """
    store = Path(store).absolute()
    fixes = fixes.drop_duplicates(["storm", "time"], ignore_index=True).astype({"time": TIME_TYPE})
    sources, channels = _survey(paths, fixes, settings, store)
    cuts = _match(sources, fixes, channels)
    inventories = [source.inventory for source in sources]
    room = cuts.groupby(["fix", "channel"])["room"].max().dropna().tolist()
    size, step = offer.settle_grid(settings, inventories, room)
    if (channels, size, step) != (
        offer.usual_channels(settings),
        settings.size or SIZE,
        settings.step or STEP,
    ):
        say(
            f"Cubes follow the files: {', '.join(channels)}, on {size} x {size} points {step:g} degrees apart."
        )

    parts: dict[object, Path] = {}
    jobs = []
    for week, rows in cuts.groupby("part"):
        own = [
            Cut(sources[n].path, *rest)
            for n, *rest in zip(*(rows[name].tolist() for name in ("source", *Cut._fields[1:])), strict=True)
        ]
        files = [sources[n].file.identity for n in rows["source"].unique()]
        parts[week] = store / "parts" / f"{week}-{part_key(files, own, size, step)}.npy"
        jobs.append(partial(extract, own, size, step, parts[week]))

    key = work_key("cubes", list(parts.values()), cuts[["source", "fix"]].to_numpy().tolist(), channels)
    index = store / "made" / f"{key}.json"
    made = made_cubes(store, index)
    if not made:
        missing = [job for job in jobs if not has_part(job.args[-1])]
        if missing and not may_extract:
            raise NotExtracted
        run_all("extracting cubes", missing)
        chosen = _first_complete(cuts, parts, len(channels))
        if chosen.empty:
            raise NoCubes(_why_none(sources, fixes, cuts, channels, size, step))
        kept = np.unique(chosen["fix"])
        shape = len(kept), len(channels), size, size
        file = save_cubes(store, shape, partial(_assemble, chosen, parts))
        labels = {sources[n].inventory.basis for n in chosen["source"].unique()}
        made = {"file": file.name, "fixes": kept.tolist(), "basis": joined_basis(sorted(labels))}
        write_record(index, made)

    have = fixes.iloc[made["fixes"]]
    say(f"Cubes for {len(have)} of {len(fixes)} fixes{_left_out(fixes, cuts, len(channels), len(have))}.")
    storm, lead = have["storm"].to_numpy(str), np.zeros(len(have), np.int64)
    return Cubes(storm, have["time"].to_numpy(), lead, store / made["file"], channels, step, made["basis"])


def _survey(
    paths: Paths, fixes: pd.DataFrame, settings: CubeSettings, store: Path
) -> tuple[list[Source], tuple[str, ...]]:
    """The files that offer something, with their planes of the channels that the cubes will have."""
    hours = set(fixes["time"].drop_duplicates().dt.strftime("%Y%m%d_%H"))
    # Most of an archive of FNL is from times without a storm, and need not be opened.
    files = field_files(paths, lambda path: not (named := FNL_NAME.fullmatch(path.name)) or named[1] in hours)
    usual = offer.usual_channels(settings)
    sources = catalogue(files, usual, store)
    if not sources:
        raise NoCubes("no GRIB or netCDF file was found for the times of the fixes")
    faults = [f"{source.file.path}: {why}" for source in sources for why in source.inventory.passed_over]
    told = "; ".join(faults[:3]) + (f"; and {len(faults) - 3} more" if len(faults) > 3 else "")
    try:
        channels = offer.settle_channels(settings, [s.inventory for s in sources if s.inventory.offered])
    except NoCubes as reason:
        raise NoCubes(f"{reason}. Passed over: {told}" if faults else str(reason)) from None
    if faults:
        say(f"Passed over: {told}.")
    if not set(channels) <= set(usual):
        sources = catalogue(files, channels, store)
    return [source for source in sources if set(source.inventory.offered) & set(channels)], channels


def _match(sources: Sequence[Source], fixes: pd.DataFrame, channels: Sequence[str]) -> pd.DataFrame:
    """A row for each plane that may give a fix a patch, in the order of extraction, with its `row` of its `part`."""
    planes = pd.DataFrame(
        [(n, *plane) for n, source in enumerate(sources) for plane in source.inventory.planes],
        columns=["source", *Plane._fields],
    ).astype({"source": int, "time": np.int64, "chunk_time": np.int64, "lat": float, "lon": float})
    places = fixes[["lat", "lon"]].assign(time=fixes["time"].astype(np.int64), fix=fixes.index).dropna()
    cuts = planes[planes["channel"].isin(channels)].merge(places, on="time", suffixes=("_centre", ""))
    cuts["km"] = distance_km(cuts["lat"], cuts["lon"], cuts["lat_centre"], cuts["lon_centre"])
    cuts = cuts[~(cuts["km"] > MATCH_KM)]
    north, east = cuts["lat"] - cuts["lat_centre"], wrap_180(cuts["lon"] - cuts["lon_centre"])
    reach = np.array([source.inventory.reach or [np.nan] * 4 for source in sources])[cuts["source"]]
    cuts = cuts.assign(
        lat=north.fillna(cuts["lat"]),
        lon=np.where(np.isnan(east), cuts["lon"], east),
        room=(reach + np.column_stack([north, -north, east, -east])).min(axis=1),
        part=cuts["chunk_time"] // _PART_SECONDS,
        slot=cuts["channel"].map(channels.index),
    ).sort_values(["part", "source", "address", "fix"], ignore_index=True)
    return cuts.assign(row=cuts.groupby("part").cumcount())


def _first_complete(cuts: pd.DataFrame, parts: dict[object, Path], channels: int) -> pd.DataFrame:
    """The cut that gives each channel, for the fixes that have them all. `cube` counts those fixes."""
    whole = [np.isfinite(load_part(path)).all(axis=(1, 2)) for path in parts.values()]
    chosen = cuts[np.concatenate(whole)] if whole else cuts
    chosen = chosen.sort_values(["source", "km", "address"]).drop_duplicates(["fix", "slot"])
    chosen = chosen[chosen.groupby("fix")["slot"].transform("size") == channels]
    return chosen.assign(cube=np.unique(chosen["fix"], return_inverse=True)[1])


def _assemble(chosen: pd.DataFrame, parts: dict[object, Path], values: Values) -> None:
    for week, rows in chosen.groupby("part"):
        values[rows["cube"], rows["slot"]] = load_part(parts[week])[rows["row"]]


def _left_out(fixes: pd.DataFrame, cuts: pd.DataFrame, channels: int, kept: int) -> str:
    held = cuts.groupby("fix")["slot"].nunique()
    counts = {
        "no field of their time and place": len(fixes) - len(held),
        "only some of the channels": (held < channels).sum(),
        "a cube that reaches past the grid or over missing values": (held == channels).sum() - kept,
    }
    told = ", ".join(f"{count} with {what}" for what, count in counts.items() if count)
    return f"; left out are {told}" if told else ""


def _why_none(
    sources: Sequence[Source],
    fixes: pd.DataFrame,
    cuts: pd.DataFrame,
    channels: Sequence[str],
    size: int,
    step: float,
) -> str:
    reason = f"none of the {len(fixes)} fixes has a complete cube{_left_out(fixes, cuts, len(channels), 0)}"
    if not cuts.empty:
        return f"{reason}. A cube of {size} points {step:g} degrees apart spans {(size - 1) * step:g} degrees"
    times = pd.to_datetime([plane.time for source in sources for plane in source.inventory.planes], unit="s")
    spans = [
        f"the {what} are from {when.min():%Y-%m-%d %HZ} to {when.max():%Y-%m-%d %HZ}"
        for what, when in (("fields", times), ("fixes", fixes["time"]))
        if len(when)
    ]
    return f"{reason} ({', and '.join(spans)})"
