"""A study's models/ folder, whose links name the chosen models. Whatever else it holds is the user's."""

import filecmp
import os
import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from tcsys.core.errors import UserError
from tcsys.study.paths import StudyPaths

# A model's folder in sweeps/: MODEL-DIGEST for a baseline, and the chosen model inside that for a sweep.
_MODEL_FOLDER = r"(?P<model>[^/]+)-[0-9a-f]{10}(/model-\d+-of-\d+-seeds)?"


def prepare_links(paths: StudyPaths, link_names: Iterable[str]) -> None:
    """Make models/ ready for links of these names, and raise UserError if anything of the user's is in the way.

    Copying a study may have turned its links into folders. Those are turned back into links.
    """
    paths.models.mkdir(exist_ok=True)
    for path in paths.models.iterdir():
        if model_folder := _model_copied_to(path, paths):
            shutil.rmtree(path)
            _make_link(path, model_folder)
    for name in link_names:
        path = paths.models / name
        if os.path.lexists(path) and not _is_tcsys_link(path, paths):
            raise UserError(
                f"{path} is not a link that tcsys made, and is in the way of one; move it, or choose another `out`"
            )


def link_models(paths: StudyPaths, folders_by_name: Mapping[str, Path]) -> None:
    """Link to the chosen models, and remove the links that an earlier form of the study left."""
    for path in paths.models.iterdir():
        if _is_tcsys_link(path, paths):
            path.unlink()
    for name, model_folder in folders_by_name.items():
        _make_link(paths.models / name, model_folder)


def _make_link(path: Path, model_folder: Path) -> None:
    """The link is relative, so that the study's folder can be moved."""
    path.symlink_to(os.path.relpath(model_folder, path.parent))


def _is_tcsys_link(path: Path, paths: StudyPaths) -> bool:
    return path.is_symlink() and _tcsys_would_link(path.name, str(path.readlink()), paths)


def _tcsys_would_link(link_name: str, target: str, paths: StudyPaths) -> bool:
    """Whether `target`, a path from models/, is a model's folder, and `link_name` is that model's name."""
    sweeps_folder = re.escape(os.path.relpath(paths.sweeps, paths.models))
    match = re.fullmatch(f"{sweeps_folder}/{_MODEL_FOLDER}", target)
    if match is None:
        return False
    return re.fullmatch(re.escape(match["model"]) + r"(-fold\d+)?", link_name) is not None


def _model_copied_to(path: Path, paths: StudyPaths) -> Path | None:
    """If `path` is a folder that holds nothing but a copy of the model of its name, that model's folder."""
    if path.is_symlink() or not path.is_dir():
        return None
    file_names = [str(file.relative_to(path)) for file in path.rglob("*") if not file.is_dir()]
    for model_folder in (*paths.sweeps.glob("*/model-*"), *paths.sweeps.glob("*")):
        if _tcsys_would_link(path.name, os.path.relpath(model_folder, paths.models), paths):
            identical_names, _, _ = filecmp.cmpfiles(path, model_folder, file_names, shallow=False)
            if identical_names == file_names:
                return model_folder
    return None
