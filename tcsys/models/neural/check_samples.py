"""Synthetic training sets for checking a GPU, from which every network learns much within an epoch."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from tcsys.cubes.cubes import Cubes
from tcsys.models.inputs import ModelInputs, TrainingSet, make_training_set
from tcsys.models.registry import MODELS
from tcsys.samples.extras import ANALYSES
from tcsys.tracks.tables import STEP_HOURS, TIME_TYPE

_SEASONS = range(2001, 2011)
_STORMS_A_SEASON = 6
_FIXES_A_STORM = 24
_AID = "drifting"
_CHANNELS = ("z700", "z500")
_CUBE_POINTS = 9


def check_training_sets(models: Iterable[str], folder: Path) -> list[TrainingSet]:
    """A training set for each of these built-in models. The cubes are a file in `folder`."""
    random = np.random.default_rng(0)
    tracks = _recurving_tracks(random)
    inputs = ModelInputs(
        tracks=tracks,
        guidance=_drifting_guidance(tracks, random),
        aids=[_AID],
        cubes={ANALYSES: _noise_cubes(tracks, random, folder / "cubes.npy")},
    )
    return [make_training_set(MODELS[name], inputs, MODELS[name].leads()) for name in models]


def _recurving_tracks(random: np.random.Generator) -> pd.DataFrame:
    steps = np.arange(_FIXES_A_STORM)
    storms = []
    for season in _SEASONS:
        for number in range(_STORMS_A_SEASON):
            genesis = pd.Timestamp(season, 6 + number, 1)
            wobble = random.normal(0, 0.05, (2, len(steps))).cumsum(axis=1)
            fixes = {
                "storm": f"S{season}{number}",
                "season": season,
                "time": genesis + pd.to_timedelta(STEP_HOURS * steps, "h"),
                "lat": random.uniform(10, 20) + 0.4 * steps + wobble[0],
                "lon": random.uniform(130, 170) - steps + 0.04 * steps**2 + wobble[1],
            }
            storms.append(pd.DataFrame(fixes))
    tracks = pd.concat(storms, ignore_index=True).astype({"time": TIME_TYPE})
    return tracks.assign(name="synthetic", wind_kt=50.0, pressure_hpa=985.0)


def _drifting_guidance(tracks: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """The truth, with noise and a drift of one degree east a day."""
    parts = []
    for lead in (0, 24, 48, 72):
        part = tracks[["storm", "lat"]].assign(model=_AID, lead=lead)
        part["init"] = tracks["time"] - np.timedelta64(lead, "h")
        part["lon"] = tracks["lon"] + random.normal(lead / 24, 0.2, len(tracks))
        parts.append(part)
    return pd.concat(parts, ignore_index=True)


def _noise_cubes(tracks: pd.DataFrame, random: np.random.Generator, file: Path) -> Cubes:
    shape = (len(tracks), len(_CHANNELS), _CUBE_POINTS, _CUBE_POINTS)
    np.save(file, random.standard_normal(shape, dtype=np.float32))
    return Cubes(
        storm=tracks["storm"].to_numpy(str),
        time=tracks["time"].to_numpy(),
        lead=np.zeros(len(tracks), dtype=np.int64),
        file=file,
        channels=_CHANNELS,
        step_degrees=1.0,
        basis="synthetic",
    )
