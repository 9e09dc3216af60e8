"""The real tasks on which the sweep benchmarks run. DATA_FOLDER is laid out as for skill.py."""

from pathlib import Path

import tcsys
from tcsys.models.inputs import ModelInputs, make_training_set
from tcsys.models.registry import MODELS
from tcsys.tracks.tables import in_seasons


def real_task(folder, name):
    """A corrector gets GFS in 2011-2016, and a forecaster CMA's tracks of 2000-2017."""
    spec, data = MODELS[name], Path(folder)
    if spec.corrects:
        tracks = in_seasons(tcsys.read_tracks(data / "best_track/jtwc"), "2011-2016")
        evidence = ModelInputs(
            tracks, tcsys.read_forecasts(data / "guidance/gfs_wp_2011_2018.csv.gz"), ["AVNO"]
        )
    else:
        evidence = ModelInputs(in_seasons(tcsys.read_tracks(data / "best_track/cma"), "2000-2017"))
    return make_training_set(spec, evidence, spec.leads())
