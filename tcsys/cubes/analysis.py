"""Cubes round the fixes of a track table, from analyses.

A plane is one channel at one time in a file, and a patch is one channel of one cube. The patches of each week are
extracted together and stored as a part, and the cubes are then put together from the parts.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from tcsys.core.console import say
from tcsys.core.errors import NoCubes
from tcsys.core.files import Paths
from tcsys.core.sphere import distance_km, wrap_180
from tcsys.core.storage import work_key, write_record
from tcsys.cubes import layout
from tcsys.cubes.catalogue import CataloguedFile, catalogue_files
from tcsys.cubes.cubes import Cubes, NotExtracted
from tcsys.cubes.extract import Patch, extract_part
from tcsys.cubes.files import find_field_files, import_before_forking
from tcsys.cubes.parallel import run_all
from tcsys.cubes.planes import Plane
from tcsys.cubes.settings import CubeSettings
from tcsys.cubes.store import (
    CubesRecord,
    CubeValues,
    cubes_record_path,
    has_part,
    load_part,
    part_key,
    part_path,
    read_cubes_record,
    save_cubes,
)
from tcsys.tracks.tables import TIME_TYPE, join_basis
from tcsys.wrf.analyses.archives import FNL_NAME

# A storm-centred field serves the fixes this near its centre, since agencies place a weak storm this far apart.
MATCH_KM = 200
# Parts follow the calendar, so that more seasons or storms leave the other parts as they are.
_WEEK_SECONDS = 7 * 86_400
_MAX_REASONS_SHOWN = 3


class _WeekPart(NamedTuple):
    path: Path
    patches: list[Patch]


class _AnalysisCubesRecord(CubesRecord):
    """`fixes` are the rows of the track table that the file's cubes are for."""

    fixes: list[int]
    basis: str


def analysis_cubes(
    paths: Paths, fixes: pd.DataFrame, settings: CubeSettings, store: Path, may_extract: bool = True
) -> Cubes:
    """A cube centred on each row of the track table `fixes` that the files cover, in the table's order.

    `paths` are files, folders or globs. Where two hold the same field, the first is used. Whatever `store`
    already holds is not read again. Raises a UserError: NoCubes if no fix has a complete cube, and without
    `may_extract` NotExtracted if the store lacks a part.
    """
    store = Path(store).absolute()
    fixes = fixes.drop_duplicates(["storm", "time"], ignore_index=True).astype({"time": TIME_TYPE})
    files, channels = _find_files_and_channels(paths, fixes, settings, store)
    matches = _match_planes_to_fixes(files, fixes, channels)
    size, step = _choose_grid(settings, files, matches, channels)
    parts = _plan_parts(files, matches, size, step, store)

    part_paths = [part.path for part in parts.values()]
    key = work_key("cubes", part_paths, matches[["file", "fix"]].to_numpy().tolist(), channels)
    record_path = cubes_record_path(store, key)
    record = cast(_AnalysisCubesRecord | None, read_cubes_record(store, record_path))
    if not record:
        missing = [part for part in parts.values() if not has_part(part.path)]
        if missing and not may_extract:
            raise NotExtracted
        _extract_parts(missing, size, step)
        chosen = _choose_patches(matches, part_paths, len(channels))
        if chosen.empty:
            raise NoCubes(_why_no_cubes(files, fixes, matches, len(channels), size, step))
        record = _assemble_cubes(files, chosen, parts, len(channels), size, store)
        write_record(record_path, record)

    covered = fixes.iloc[record["fixes"]]
    left_out = _describe_left_out(fixes, matches, len(channels), len(covered))
    say(f"Cubes for {len(covered)} of {len(fixes)} fixes{left_out}.")
    return Cubes(
        storm=covered["storm"].to_numpy(str),
        time=covered["time"].to_numpy(),
        lead=np.zeros(len(covered), np.int64),
        file=store / record["file"],
        channels=channels,
        step_degrees=step,
        basis=record["basis"],
    )


def _find_files_and_channels(
    paths: Paths, fixes: pd.DataFrame, settings: CubeSettings, store: Path
) -> tuple[list[CataloguedFile], tuple[str, ...]]:
    """The channels that the cubes will have, and the files that offer any of them, with their planes listed."""
    fix_hours = set(fixes["time"].drop_duplicates().dt.strftime("%Y%m%d_%H"))

    def may_hold_a_fix(path: Path) -> bool:
        # Most of an archive of FNL is from times without a storm, and need not be opened.
        fnl_name = FNL_NAME.fullmatch(path.name)
        return fnl_name is None or fnl_name[1] in fix_hours

    found = find_field_files(paths, may_hold_a_fix)
    requested = layout.requested_channels(settings)
    files = catalogue_files(found, requested, store)
    if not files:
        raise NoCubes("no GRIB or netCDF file was found for the times of the fixes")

    passed_over = _describe_passed_over(files)
    inventories = [file.inventory for file in files if file.inventory.offered]
    try:
        channels = layout.choose_channels(settings, inventories)
    except NoCubes as reason:
        raise NoCubes(f"{reason}. Passed over: {passed_over}" if passed_over else str(reason)) from None
    if passed_over:
        say(f"Passed over: {passed_over}.")

    if not set(channels) <= set(requested):
        files = catalogue_files(found, channels, store)
    return [file for file in files if set(file.inventory.offered) & set(channels)], channels


def _match_planes_to_fixes(
    files: Sequence[CataloguedFile], fixes: pd.DataFrame, channels: Sequence[str]
) -> pd.DataFrame:
    """A row for each plane that may give a fix a patch, in the order of extraction.

    Beside the plane's `address` and `channel`, the columns are:
    file, fix, channel_index: positions in `files`, `fixes` and `channels`.
    lat, lon: the fix in the plane's coordinates, which in a storm-centred file are degrees from its centre.
    distance_km, margin_degrees: from the fix to a storm-centred plane's centre and nearest edge, and else NaN.
    week, row_in_part: where the patch is stored.
    """
    planes = pd.DataFrame(
        [(number, *plane) for number, file in enumerate(files) for plane in file.inventory.planes],
        columns=["file", *Plane._fields],
    ).astype({"file": int, "time": np.int64, "chunk_time": np.int64, "lat": float, "lon": float})
    positions = fixes[["lat", "lon"]].assign(time=fixes["time"].astype(np.int64), fix=fixes.index).dropna()
    matches = planes[planes["channel"].isin(channels)].merge(positions, on="time", suffixes=("_centre", ""))

    matches["distance_km"] = distance_km(
        matches["lat"], matches["lon"], matches["lat_centre"], matches["lon_centre"]
    )
    too_far = matches["distance_km"] > MATCH_KM
    matches = matches[~too_far]

    north = matches["lat"] - matches["lat_centre"]
    east = wrap_180(matches["lon"] - matches["lon_centre"])
    reach_by_file = np.array([file.inventory.reach or [np.nan] * 4 for file in files])
    margins = reach_by_file[matches["file"]] + np.column_stack([north, -north, east, -east])
    matches = matches.assign(
        lat=north.fillna(matches["lat"]),
        lon=np.where(np.isnan(east), matches["lon"], east),
        margin_degrees=margins.min(axis=1),
        week=matches["chunk_time"] // _WEEK_SECONDS,
        channel_index=matches["channel"].map(channels.index),
    )
    matches = matches.sort_values(["week", "file", "address", "fix"], ignore_index=True)
    return matches.assign(row_in_part=matches.groupby("week").cumcount())


def _choose_grid(
    settings: CubeSettings, files: Sequence[CataloguedFile], matches: pd.DataFrame, channels: tuple[str, ...]
) -> tuple[int, float]:
    """The cubes' size and step. The user is told if these or the channels differ from the settings' defaults."""
    margins = matches.groupby(["fix", "channel"])["margin_degrees"].max().dropna().tolist()
    size, step = layout.choose_grid(settings, [file.inventory for file in files], margins)
    if channels != layout.requested_channels(settings) or (size, step) != settings.grid:
        names = ", ".join(channels)
        say(f"Cubes follow the files: {names}, on {size} x {size} points {step:g} degrees apart.")
    return size, step


def _plan_parts(
    files: Sequence[CataloguedFile], matches: pd.DataFrame, size: int, step: float, store: Path
) -> dict[object, _WeekPart]:
    """The part of each week, in order. Its name changes with any of its files or patches."""
    parts: dict[object, _WeekPart] = {}
    for week, rows in matches.groupby("week"):
        columns = [rows[name].tolist() for name in ("file", "address", "channel", "lat", "lon")]
        patches = [
            Patch(path=files[number].path, address=address, channel=channel, lat=lat, lon=lon)
            for number, address, channel, lat, lon in zip(*columns, strict=True)
        ]
        identities = [files[number].identity for number in rows["file"].unique()]
        key = part_key(identities, patches, size, step)
        parts[week] = _WeekPart(path=part_path(store, f"{week}-{key}"), patches=patches)
    return parts


def _extract_parts(parts: Sequence[_WeekPart], size: int, step: float) -> None:
    if not parts:
        return
    import_before_forking(parts[0].patches[0].path)
    jobs = [partial(extract_part, part.patches, size, step, part.path) for part in parts]
    run_all("extracting cubes", jobs)


def _choose_patches(matches: pd.DataFrame, part_paths: Sequence[Path], channel_count: int) -> pd.DataFrame:
    """The match that gives each channel, for the fixes that have every channel. `cube` numbers those fixes.

    Of a channel's patches without missing values, that of the first file and then the nearest centre is chosen.
    """
    if matches.empty:
        return matches
    is_complete = np.concatenate([np.isfinite(load_part(path)).all(axis=(1, 2)) for path in part_paths])
    by_preference = matches[is_complete].sort_values(["file", "distance_km", "address"])
    chosen = by_preference.drop_duplicates(["fix", "channel_index"])
    channels_of_fix = chosen.groupby("fix")["channel_index"].transform("size")
    chosen = chosen[channels_of_fix == channel_count]
    _, cube_numbers = np.unique(chosen["fix"], return_inverse=True)
    return chosen.assign(cube=cube_numbers)


def _assemble_cubes(
    files: Sequence[CataloguedFile],
    chosen: pd.DataFrame,
    parts: Mapping[object, _WeekPart],
    channel_count: int,
    size: int,
    store: Path,
) -> _AnalysisCubesRecord:
    """Copy the chosen patches from their parts into a file of cubes."""

    def fill(cubes: CubeValues) -> None:
        for week, rows in chosen.groupby("week"):
            cubes[rows["cube"], rows["channel_index"]] = load_part(parts[week].path)[rows["row_in_part"]]

    fix_rows = np.unique(chosen["fix"]).tolist()
    cubes_file = save_cubes(store, (len(fix_rows), channel_count, size, size), fill)
    labels = {files[number].inventory.basis for number in chosen["file"].unique()}
    return _AnalysisCubesRecord(file=cubes_file.name, fixes=fix_rows, basis=join_basis(sorted(labels)))


def _describe_passed_over(files: Sequence[CataloguedFile]) -> str:
    reasons = [f"{file.original}: {reason}" for file in files for reason in file.inventory.passed_over]
    shown = reasons[:_MAX_REASONS_SHOWN]
    if len(reasons) > len(shown):
        shown.append(f"and {len(reasons) - len(shown)} more")
    return "; ".join(shown)


def _describe_left_out(
    fixes: pd.DataFrame, matches: pd.DataFrame, channel_count: int, cube_count: int
) -> str:
    """A clause that counts the fixes without a cube by cause, or nothing if every fix has one."""
    channels_by_fix = matches.groupby("fix")["channel_index"].nunique()
    with_every_channel = (channels_by_fix == channel_count).sum()
    counts = {
        "no field of their time and place": len(fixes) - len(channels_by_fix),
        "only some of the channels": (channels_by_fix < channel_count).sum(),
        "a cube that reaches past the grid or over missing values": with_every_channel - cube_count,
    }
    causes = ", ".join(f"{count} with {cause}" for cause, count in counts.items() if count)
    return f"; left out are {causes}" if causes else ""


def _why_no_cubes(
    files: Sequence[CataloguedFile],
    fixes: pd.DataFrame,
    matches: pd.DataFrame,
    channel_count: int,
    size: int,
    step: float,
) -> str:
    left_out = _describe_left_out(fixes, matches, channel_count, cube_count=0)
    reason = f"none of the {len(fixes)} fixes has a complete cube{left_out}"
    if not matches.empty:
        return f"{reason}. A cube of {size} points {step:g} degrees apart spans {(size - 1) * step:g} degrees"
    field_times = pd.to_datetime([plane.time for file in files for plane in file.inventory.planes], unit="s")
    periods = ", and ".join(
        f"the {what} are from {times.min():%Y-%m-%d %HZ} to {times.max():%Y-%m-%d %HZ}"
        for what, times in (("fields", field_times), ("fixes", fixes["time"]))
        if len(times)
    )
    return f"{reason} ({periods})"
