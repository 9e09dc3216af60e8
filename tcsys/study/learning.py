"""A study's learning stage: fit the baselines, sweep the rest, and pick on validation. It never sees the test set."""

import os
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from tcsys import lease
from tcsys.errors import UserError
from tcsys.models.registry import MODELS
from tcsys.site.settings import Site
from tcsys.storage import write_text
from tcsys.study.paths import StudyPaths
from tcsys.study.settings import StudySettings
from tcsys.tracks.tables import in_seasons, to_csv
from tcsys.training.fitting import Task, choose_aid, fit, make_task, predict
from tcsys.training.spaces import Space
from tcsys.training.sweep import Sweep, run_sweeps
from tcsys.training.trained import TrainedModel


class Inputs(NamedTuple):
    """`guidance` is None where there is none, or it is CLIPER's. `aid` picks the one to correct."""

    settings: StudySettings
    tracks: pd.DataFrame
    guidance: pd.DataFrame | None
    aid: str | None

    @property
    def corrects_cliper(self) -> bool:
        return self.settings.guidance is not None and self.settings.guidance.source == "cliper"

    def to_correct(self, models: dict[str, TrainedModel], tracks: pd.DataFrame) -> pd.DataFrame | None:
        if self.corrects_cliper:
            return predict(models["cliper"], tracks)
        return None if self.guidance is None else choose_aid(self.guidance, self.aid)


def learn(
    inputs: Inputs, spaces: dict[str, Space], site: Site, paths: StudyPaths, here: bool, launch: bool
) -> dict[str, TrainedModel]:
    """The study's models by name. Without `launch`, an unfinished sweep is an error."""
    settings, budget = inputs.settings, inputs.settings.sweep
    tracks = in_seasons(inputs.tracks, settings.split.train)
    names = list(dict.fromkeys([*settings.models, *["cliper"] * inputs.corrects_cliper]))

    def task(name: str, guidance: pd.DataFrame | None = None) -> Task:
        spec = MODELS[name]
        return make_task(spec, tracks, guidance, spec.leads(settings.leads), settings.split.validation_share)

    with lease.exclusive(paths.sweeps / "lease", "this study's sweep is already running"):
        models = {name: fit(task(name)) for name in names if name not in spaces}
        guidance = inputs.to_correct(models, tracks)
        sweeps = {
            name: Sweep.create(
                paths.sweeps, task(name, guidance), space, budget.trials, budget.epochs, budget.seed
            )
            for name, space in spaces.items()
        }
        if not launch and (unfinished := [name for name, sweep in sweeps.items() if sweep.missing()]):
            raise UserError(f"the sweep of {', '.join(unfinished)} has not finished; use `tcsys sweep`")
        run_sweeps(list(sweeps.values()), site, paths.sweeps, here)

        folders = {name: paths.sweeps / name for name in models} | {
            name: sweep.best() for name, sweep in sweeps.items()
        }
        for name, model in models.items():
            model.save(folders[name])
        _link_models(paths.models, folders)
        paths.trials.unlink(missing_ok=True)
        if sweeps:
            write_text(paths.trials, to_csv(pd.concat(sweep.table() for sweep in sweeps.values())))
    return {name: TrainedModel.load(folders[name]) for name in names}


def _link_models(folder: Path, chosen: dict[str, Path]) -> None:
    """Make `folder` name the chosen models, and none from an earlier form of the study."""
    folder.mkdir(exist_ok=True)
    for link in folder.iterdir():
        if link.is_symlink():
            link.unlink()
    for name, target in chosen.items():
        (folder / name).symlink_to(os.path.relpath(target, folder))
