"""The inputs that only some models take. Each holds only what had been issued or observed by the start time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from tcsys.core.sphere import Floats, offset_km, wrap_180
from tcsys.cubes.cubes import Cubes
from tcsys.samples.samples import LAT, LON, REQUIRED_STEPS, Samples
from tcsys.tracks.index import at_rows, find_rows, look_up
from tcsys.tracks.tables import STEP_HOURS, TIME_TYPE, synoptic

AIDS, VERIFIED, ANALYSES, MODEL_FIELDS = "aids", "verified", "analyses", "model-fields"
CYCLES = 4
_VERIFIED_COUNT = 24
CUBE_HOURS = [STEP_HOURS * step for step in range(1 - REQUIRED_STEPS, 1)]


def with_aids(samples: Samples, guidance: pd.DataFrame, aids: Sequence[str]) -> Samples:
    """Add (n, aids, 4, 1 + leads, 2): where each aid's present and 3 earlier cycles put the storm, now and later."""
    ages = STEP_HOURS * np.arange(CYCLES)
    leads = ages[:, None] + np.array([0, *samples.leads])
    positions = np.full((len(samples), len(aids), *leads.shape, 2), np.nan)
    for aid, rows in guidance[guidance["model"].isin(aids)].groupby("model"):
        cycles, tracks = _every_step(rows, leads.max())
        found = find_rows(cycles["storm"], cycles["init"], samples.storm, samples.init, -ages)
        for cycle in range(CYCLES):
            at_leads = tracks[:, leads[cycle] // STEP_HOURS]
            positions[:, list(aids).index(str(aid)), cycle] = at_rows(at_leads, found[:, cycle])
    return samples.adding(AIDS, positions)


def _every_step(forecasts: pd.DataFrame, hours: int) -> tuple[pd.DataFrame, Floats]:
    """One aid's cycles, and (cycles, steps, 2): their positions every 6 h, interpolated between their own leads."""
    table = forecasts.pivot(index=["storm", "init"], columns="lead", values=["lat", "lon"])
    given, steps = table["lat"].columns.to_numpy(), np.arange(0, hours + 1, STEP_HOURS)
    positions = np.stack([table["lat"].to_numpy(), table["lon"].to_numpy()], axis=-1)
    tracks = np.full((len(table), len(steps), 2), np.nan)
    # The cycles of one aid have few patterns of leads between them.
    patterns, pattern_of = np.unique(~np.isnan(positions[..., LAT]), axis=0, return_inverse=True)
    for number, has in enumerate(patterns):
        known = positions[pattern_of == number][:, has]
        known[..., LON] = known[:, :1, LON] + wrap_180(known[..., LON] - known[:, :1, LON])
        weights = [np.interp(steps, given[has], unit, np.nan, np.nan) for unit in np.eye(has.sum())]
        tracks[pattern_of == number] = np.einsum("ls,nlc->nsc", weights, known)
    return table.index.to_frame(index=False), tracks


def with_verified(samples: Samples, tracks: pd.DataFrame, guidance: pd.DataFrame) -> Samples:
    """Add (n, leads, 24, 4): at each lead, the guidance's latest errors whose valid time had come by the start.

    They are of any storm, oldest first: the km east and north from forecast to fix, the hours from then to the
    start, and 1 for the sample's own storm.
    """
    verified = np.full((len(samples), len(samples.leads), _VERIFIED_COUNT, 4), np.nan)
    for column, lead in enumerate(samples.leads):
        rows = guidance[guidance["lead"] == lead].sort_values(["init", "storm"])
        storm, init = rows["storm"].to_numpy(str), rows["init"].to_numpy(samples.init.dtype)
        fix = look_up(tracks, ["lat", "lon"], storm, init, [lead])[:, 0]
        known = ~np.isnan(fix[:, LAT])
        if not known.any():
            continue
        error = np.stack(offset_km(rows["lat"], rows["lon"], fix[:, LAT], fix[:, LON]), axis=-1)[known]
        valid = init[known] + np.timedelta64(lead, "h")
        latest = np.searchsorted(valid, samples.init, "right")[:, None] + np.arange(-_VERIFIED_COUNT, 0)
        chosen = latest.clip(0)
        age = (samples.init[:, None] - valid[chosen]) / np.timedelta64(1, "h")
        values = np.dstack([error[chosen], age, storm[known][chosen] == samples.storm[:, None]])
        verified[:, column] = np.where(latest[..., None] < 0, np.nan, values)
    return samples.adding(VERIFIED, verified)


def history_fixes(tracks: pd.DataFrame, guidance: pd.DataFrame | None) -> pd.DataFrame:
    """The fixes at which `with_cubes` looks for ANALYSES: those of the day up to each start of the guidance."""
    if guidance is None:
        return synoptic(tracks)
    starts = guidance[["storm", "init"]].drop_duplicates()
    storm, init = starts["storm"].to_numpy(str), starts["init"].to_numpy(TIME_TYPE)
    rows = find_rows(tracks["storm"], tracks["time"], storm, init, CUBE_HOURS)
    return tracks.iloc[np.unique(rows[(rows >= 0).all(axis=1)])]


def with_cubes(samples: Samples, name: str, cubes: Cubes) -> Samples:
    """Add the rows of the last 5 fixes' ANALYSES, or of MODEL_FIELDS at each lead. Drops the samples that lack one."""

    def rows_at(lead: int, hours: Sequence[int]) -> np.ndarray:
        (own,) = np.nonzero(cubes.lead == lead)
        found = find_rows(cubes.storm[own], cubes.time[own], samples.storm, samples.init, hours)
        return np.asarray(np.append(own, -1)[found])

    if name == ANALYSES:
        rows = rows_at(0, CUBE_HOURS)
    else:
        rows = np.hstack([rows_at(lead, [0]) for lead in (0, *samples.leads)])
        # Once a run has lost its storm there is nothing to correct, and its last cube stands for the rest.
        for column in range(1, rows.shape[1]):
            ended = np.isnan(samples.guidance[:, column, LAT])
            rows[ended, column] = rows[ended, column - 1]
    added = replace(samples.adding(name, rows), cubes={**samples.cubes, name: cubes.file})
    return added[rows.min(axis=1) >= 0]
