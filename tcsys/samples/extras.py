"""The inputs that only some models take. Each holds only what had been issued or observed by the start."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tcsys.core.sphere import Floats, offset_km, wrap_180
from tcsys.cubes.cubes import Cubes
from tcsys.samples.histories import LAT, LON, REQUIRED_STEPS
from tcsys.samples.samples import Samples
from tcsys.tracks.aids import AidKind
from tcsys.tracks.index import at_rows, find_rows, look_up
from tcsys.tracks.tables import STEP_HOURS, TIME_TYPE, select_synoptic

# The keys of `Samples.extras`.
AIDS = "aids"
AID_KINDS = "aid-kinds"
VERIFIED = "verified"
ANALYSES = "analyses"
MODEL_FIELDS = "model-fields"

# AIDS holds each aid's forecasts from the start and from 6, 12 and 18 h before it.
CYCLES = 4
# ANALYSES holds a cube at each of these hours from the start.
CUBE_HOURS = [STEP_HOURS * step for step in range(1 - REQUIRED_STEPS, 1)]
# VERIFIED holds this many errors at each lead. The indices along its last axis follow.
_VERIFIED_COUNT = 24
ERROR_KM = slice(0, 2)
AGE_HOURS = 2
SAME_STORM = 3


def with_aids(samples: Samples, guidance: pd.DataFrame, aids: Sequence[str]) -> Samples:
    """Add AIDS, (n, aids, 4, 1 + leads, 2): the positions given by each aid's present and 3 earlier cycles.

    Every cycle's positions are valid at the same times: the sample's start, and then each of its leads.
    """
    cycle_age_hours = STEP_HOURS * np.arange(CYCLES)
    cycle_leads = cycle_age_hours[:, None] + np.array([0, *samples.leads])
    positions = np.full((len(samples), len(aids), *cycle_leads.shape, 2), np.nan)
    for aid, forecasts in guidance[guidance["model"].isin(aids)].groupby("model"):
        aid_index = list(aids).index(str(aid))
        starts, tracks = _interpolate_to_steps(forecasts, last_lead=cycle_leads.max())
        rows = find_rows(starts["storm"], starts["init"], samples.storm, samples.init, -cycle_age_hours)
        for cycle in range(CYCLES):
            at_leads = tracks[:, cycle_leads[cycle] // STEP_HOURS]
            positions[:, aid_index, cycle] = at_rows(at_leads, rows[:, cycle])
    return samples.adding(AIDS, positions)


def with_aid_kinds(samples: Samples, kinds: Sequence[AidKind]) -> Samples:
    """Add AID_KINDS, (n, aids): the kind of each aid of AIDS, which is the same for every sample."""
    return samples.adding(AID_KINDS, np.tile(np.array(kinds, np.int8), (len(samples), 1)))


def _interpolate_to_steps(forecasts: pd.DataFrame, last_lead: int) -> tuple[pd.DataFrame, Floats]:
    """One aid's starts (`storm` and `init`), and its positions every 6 h from each, (starts, steps, 2).

    A position before a forecast's first lead or after its last is NaN.
    """
    table = forecasts.pivot(index=["storm", "init"], columns="lead", values=["lat", "lon"])
    leads = table["lat"].columns.to_numpy()
    positions = np.stack([table["lat"].to_numpy(), table["lon"].to_numpy()], axis=-1)
    steps = np.arange(0, last_lead + 1, STEP_HOURS)
    tracks = np.full((len(table), len(steps), 2), np.nan)
    # Forecasts that have the same leads are interpolated together, and one aid has few such patterns of leads.
    patterns, pattern_of_start = np.unique(~np.isnan(positions[..., LAT]), axis=0, return_inverse=True)
    for pattern, has_lead in enumerate(patterns):
        in_pattern = pattern_of_start == pattern
        known = positions[in_pattern][:, has_lead]
        first_lon = known[:, :1, LON]
        known[..., LON] = first_lon + wrap_180(known[..., LON] - first_lon)
        # Interpolation is linear, so interpolating each unit vector gives that lead's weight at every step.
        weights = [
            np.interp(steps, leads[has_lead], unit_vector, left=np.nan, right=np.nan)
            for unit_vector in np.eye(has_lead.sum())
        ]
        tracks[in_pattern] = np.einsum("ls,nlc->nsc", weights, known)
    return table.index.to_frame(index=False), tracks


def with_verified(samples: Samples, tracks: pd.DataFrame, guidance: pd.DataFrame) -> Samples:
    """Add VERIFIED, (n, leads, 24, 4): at each lead, the guidance's latest errors that were known by the start.

    They are of any storm, oldest first, after NaN where there are fewer than 24. Each is the km east and north from
    the forecast to the fix, the hours from that fix to the start, and 1 if it is of the sample's storm or else 0.
    """
    verified = np.full((len(samples), len(samples.leads), _VERIFIED_COUNT, 4), np.nan)
    for column, lead in enumerate(samples.leads):
        storm, valid_time, error_km = _errors_at_lead(guidance, tracks, lead)
        if len(storm) == 0:
            continue
        known_count = np.searchsorted(valid_time, samples.init, "right")
        rows = known_count[:, None] + np.arange(-_VERIFIED_COUNT, 0)
        is_padding = rows < 0
        rows = rows.clip(min=0)
        age_hours = (samples.init[:, None] - valid_time[rows]) / np.timedelta64(1, "h")
        is_same_storm = storm[rows] == samples.storm[:, None]
        values = np.dstack([error_km[rows], age_hours, is_same_storm])
        verified[:, column] = np.where(is_padding[..., None], np.nan, values)
    return samples.adding(VERIFIED, verified)


def _errors_at_lead(
    guidance: pd.DataFrame, tracks: pd.DataFrame, lead: int
) -> tuple[NDArray[np.str_], NDArray[np.datetime64], Floats]:
    """The storm, valid time, and km east and north to the fix, of each forecast that has a fix. Oldest first."""
    forecasts = guidance[guidance["lead"] == lead].sort_values(["init", "storm"])
    storm = forecasts["storm"].to_numpy(str)
    init = forecasts["init"].to_numpy(TIME_TYPE)
    fix = look_up(tracks, ["lat", "lon"], storm, init, [lead])[:, 0]
    error_km = np.stack(offset_km(forecasts["lat"], forecasts["lon"], fix[:, LAT], fix[:, LON]), axis=-1)
    has_fix = ~np.isnan(fix[:, LAT])
    return storm[has_fix], init[has_fix] + np.timedelta64(lead, "h"), error_km[has_fix]


def fixes_needing_analyses(tracks: pd.DataFrame, guidance: pd.DataFrame | None) -> pd.DataFrame:
    """The fixes at which `with_cubes` looks for ANALYSES: those of the day up to each start of the guidance."""
    if guidance is None:
        return select_synoptic(tracks)
    starts = guidance[["storm", "init"]].drop_duplicates()
    storm = starts["storm"].to_numpy(str)
    init = starts["init"].to_numpy(TIME_TYPE)
    rows = find_rows(tracks["storm"], tracks["time"], storm, init, CUBE_HOURS)
    has_whole_day = (rows >= 0).all(axis=1)
    return tracks.iloc[np.unique(rows[has_whole_day])]


def with_cubes(samples: Samples, name: str, cubes: Cubes) -> Samples:
    """Add row numbers in the file of `cubes`, and drop the samples that lack a cube.

    For the `name` ANALYSES they are (n, 5), at the last 5 fixes. For MODEL_FIELDS they are (n, 1 + leads).
    """
    if name == ANALYSES:
        rows = _find_cubes(cubes, samples, lead=0, hours_from_start=CUBE_HOURS)
    else:
        rows = _find_model_fields(cubes, samples)
    samples = replace(samples.adding(name, rows), cubes={**samples.cubes, name: cubes.file})
    has_every_cube = (rows >= 0).all(axis=1)
    return samples[np.flatnonzero(has_every_cube)]


def _find_model_fields(cubes: Cubes, samples: Samples) -> NDArray[np.intp]:
    leads = (0, *samples.leads)
    rows = np.hstack([_find_cubes(cubes, samples, lead, hours_from_start=[0]) for lead in leads])
    # Once a run has lost its storm there is nothing to correct, and its last cube stands for the rest.
    for column in range(1, len(leads)):
        is_lost = np.isnan(samples.guidance[:, column, LAT])
        rows[is_lost, column] = rows[is_lost, column - 1]
    return rows


def _find_cubes(
    cubes: Cubes, samples: Samples, lead: int, hours_from_start: Sequence[int]
) -> NDArray[np.intp]:
    """(n, hours): the row of each sample's cube of this lead at each of those times, or -1."""
    rows_of_lead = np.flatnonzero(cubes.lead == lead)
    found = find_rows(
        cubes.storm[rows_of_lead], cubes.time[rows_of_lead], samples.storm, samples.init, hours_from_start
    )
    # A cube that is not found has index -1, which picks the appended -1.
    return np.asarray(np.append(rows_of_lead, -1)[found])
