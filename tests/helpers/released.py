"""Fixtures for the models and the study that release 0.1.0 made."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml

from tcsys import Study
from tcsys.models.registry import MODELS

RELEASE = Path(__file__).parents[1] / "data/release-0.1.0"
# Where `copy_study` puts the released study's sweeps.
SWEEPS = Path("out/sweeps")
# A baseline and the study's plug-in, which need no learning library.
QUICK_MODELS = ["persistence", "correct-shifted"]


@pytest.fixture(autouse=True)
def forget_plugins():
    models_before = dict(MODELS)
    yield
    MODELS.clear()
    MODELS.update(models_before)


def copy_study(follow_links=False, **changes):
    """Copy the released study into the working folder, and open it with these settings changed."""
    shutil.copytree(RELEASE / "study", ".", symlinks=not follow_links, dirs_exist_ok=True)
    return open_study(**changes)


def open_study(**changes):
    """Open the copy of the released study, with these settings changed."""
    settings = yaml.safe_load((RELEASE / "study/study.yaml").read_text())
    Path("study.yaml").write_text(yaml.safe_dump(settings | changes))
    return Study("study.yaml")


def shifted_sweep_folder():
    """The sweep of the plug-in, correct-shifted, in the copy of the released study."""
    (folder,) = SWEEPS.glob("correct-shifted-*")
    return folder


def file_contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def assert_forecasts_as_released(forecasts, released_file, models):
    """If this fails since a feature, a target or a network was changed, raise the model version in core/storage.py."""
    released = pd.read_csv(RELEASE / released_file, parse_dates=["init"]).dropna(axis="columns", how="all")
    released = released[released["model"].isin(models)].reset_index(drop=True)
    assert set(released["model"]) == set(models)
    matched = released[["storm", "init", "lead", "model"]].merge(forecasts, how="left")
    matched = matched.reindex(columns=released.columns)
    for column in ("lat", "lon"):
        assert list(matched[column]) == pytest.approx(list(released[column]), abs=1e-4), column
    for column in released.columns.intersection(["wind_kt", "pressure_hpa", "radius67_km"]):
        assert list(matched[column]) == pytest.approx(list(released[column]), rel=1e-4, nan_ok=True), column


def assert_study_forecasts_as_released(study, models):
    """These models' test forecasts, as the means of their seeds, are those that the released study gave."""
    forecasts = study.outcome().forecasts
    final_forecasts = forecasts[(forecasts["split"] == "test") & forecasts["seed"].isna()]
    assert_forecasts_as_released(final_forecasts, "study/forecasts.csv", models)
