"""The real training sets on which the sweep benchmarks run. DATA_FOLDER is laid out as for skill.py."""

from pathlib import Path

import tcsys
from tcsys.models.inputs import ModelInputs, make_training_set
from tcsys.models.registry import MODELS
from tcsys.tracks.tables import in_seasons


def real_training_set(data_folder, model_name):
    """A corrector gets GFS in 2011-2016, and a forecaster CMA's tracks of 2000-2017."""
    spec = MODELS[model_name]
    data_folder = Path(data_folder)
    if spec.corrects:
        tracks = in_seasons(tcsys.read_tracks(data_folder / "best_track/jtwc"), "2011-2016")
        guidance = tcsys.read_forecasts(data_folder / "guidance/gfs_wp_2011_2018.csv.gz")
        inputs = ModelInputs(tracks=tracks, guidance=guidance, aids=["AVNO"])
    else:
        tracks = in_seasons(tcsys.read_tracks(data_folder / "best_track/cma"), "2000-2017")
        inputs = ModelInputs(tracks=tracks)
    return make_training_set(spec, inputs, spec.leads())
