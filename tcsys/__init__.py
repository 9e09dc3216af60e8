"""Typhoon track research on HPC clusters: WRF campaigns, learned track models, and their verification.

Tracks and forecasts, as pandas tables:
    read_tracks      read best tracks from CMA, JMA, HURDAT2, ATCF, IBTrACS, TCVitals or CSV files
    read_forecasts   read forecasts from ATCF a-decks, ECMWF's BUFR, WeatherLab, TCBench or CSV files
    read_fixes       read the fixes of the day from TCVitals or an a-deck's CARQ lines
    match_storms     give forecasts the best tracks' storm identifiers
    to_atcf          write forecasts as an ATCF a-deck
    to_geojson       write forecasts as GeoJSON

Model output, from WRF or on a latitude-longitude grid:
    locate           track a storm in one run
    wrf_guidance     turn a folder of runs into a forecast table

Storm-centred fields:
    CubeSettings     the variables, levels and size of a cube
    analysis_cubes   cut cubes from analyses
    read_cubes       the same, as an xarray dataset

Models:
    train            train a forecaster or a corrector
    predict          forecast with a trained model
    features         the table of what a model takes at each start
    TrainedModel     what `train` returns; it can be saved and loaded
    Model            the base class of a plug-in
    register         add a plug-in to the models

Verification:
    score            score forecasts against best tracks
    write_report     write the scores with their tables, figures and page
    forecast_map     draw forecasts beside the best track

A whole study:
    Study            run a study file, or one of its stages

A mistake in an argument or an input file raises UserError. Only these names are public.
For one name alone, use help(tcsys.train).
"""

from importlib import import_module
from typing import TYPE_CHECKING

from tcsys.core.versions import VERSION

if TYPE_CHECKING:
    from tcsys.core.errors import UserError as UserError
    from tcsys.cubes.analysis import analysis_cubes as analysis_cubes
    from tcsys.cubes.dataset import read_cubes as read_cubes
    from tcsys.cubes.settings import CubeSettings as CubeSettings
    from tcsys.guidance.forecasts import wrf_guidance as wrf_guidance
    from tcsys.guidance.locate import locate as locate
    from tcsys.models.api import predict as predict
    from tcsys.models.api import train as train
    from tcsys.models.base import Model as Model
    from tcsys.models.feature_table import features as features
    from tcsys.models.plugins import register as register
    from tcsys.models.trained import TrainedModel as TrainedModel
    from tcsys.study.study import Study as Study
    from tcsys.tracks.formats.writers import to_atcf as to_atcf
    from tcsys.tracks.formats.writers import to_geojson as to_geojson
    from tcsys.tracks.identity.matching import match_storms as match_storms
    from tcsys.tracks.read import read_fixes as read_fixes
    from tcsys.tracks.read import read_forecasts as read_forecasts
    from tcsys.tracks.read import read_tracks as read_tracks
    from tcsys.verify.report import write_report as write_report
    from tcsys.verify.report.maps import forecast_map as forecast_map
    from tcsys.verify.scores import score as score

# Each public name, and the module that defines it. A name is imported on first use, so the command starts quickly.
_MODULES = {
    "CubeSettings": "cubes.settings",
    "Model": "models.base",
    "Study": "study.study",
    "TrainedModel": "models.trained",
    "UserError": "core.errors",
    "analysis_cubes": "cubes.analysis",
    "features": "models.feature_table",
    "forecast_map": "verify.report.maps",
    "locate": "guidance.locate",
    "match_storms": "tracks.identity.matching",
    "predict": "models.api",
    "read_cubes": "cubes.dataset",
    "read_fixes": "tracks.read",
    "read_forecasts": "tracks.read",
    "read_tracks": "tracks.read",
    "register": "models.plugins",
    "score": "verify.scores",
    "to_atcf": "tracks.formats.writers",
    "to_geojson": "tracks.formats.writers",
    "train": "models.api",
    "wrf_guidance": "guidance.forecasts",
    "write_report": "verify.report",
}
__all__ = list(_MODULES)
__version__ = VERSION


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'tcsys' has no attribute {name!r}")
    return getattr(import_module(f"tcsys.{_MODULES[name]}"), name)
