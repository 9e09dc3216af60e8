"""A study's models/ folder, whose links name the chosen models. Whatever else it holds is the user's."""

import filecmp
import os
import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from tcsys.core.errors import UserError
from tcsys.study.paths import StudyPaths


def claim_links(paths: StudyPaths, labels: Iterable[str]) -> None:
    """Refuse anything in the way of these links. Links that a copy of the study made into folders are restored."""
    paths.models.mkdir(exist_ok=True)
    for path in paths.models.iterdir():
        if original := _original(path, paths):
            shutil.rmtree(path)
            _link(path, original)
    for path in (paths.models / label for label in labels):
        if os.path.lexists(path) and not _is_our_link(path, paths):
            raise UserError(
                f"{path} is not a link that tcsys made, and is in the way of one; move it, or choose another `out`"
            )


def link_models(paths: StudyPaths, chosen: Mapping[str, Path]) -> None:
    """Name the chosen models, and none from an earlier form of the study."""
    for path in paths.models.iterdir():
        if _is_our_link(path, paths):
            path.unlink()
    for label, folder in chosen.items():
        _link(paths.models / label, folder)


def _link(path: Path, folder: Path) -> None:
    path.symlink_to(os.path.relpath(folder, path.parent))


def _is_our_link(path: Path, paths: StudyPaths) -> bool:
    return path.is_symlink() and _may_name(path, str(path.readlink()), paths)


def _may_name(path: Path, target: str, paths: StudyPaths) -> bool:
    """Whether tcsys would make a link at `path` with this relative target."""
    sweeps = re.escape(os.path.relpath(paths.sweeps, paths.models))
    found = re.fullmatch(sweeps + r"/([^/]+)-[0-9a-f]{10}(/model-\d+-of-\d+-seeds)?", target)
    return bool(found and re.fullmatch(re.escape(found[1]) + r"(-fold\d+)?", path.name))


def _original(path: Path, paths: StudyPaths) -> Path | None:
    """If `path` is a folder that holds nothing but a copy of the model of its name, that model's folder."""
    if path.is_symlink() or not path.is_dir():
        return None
    names = [str(file.relative_to(path)) for file in path.rglob("*") if not file.is_dir()]
    for folder in (*paths.sweeps.glob("*/model-*"), *paths.sweeps.glob("*")):
        if _may_name(path, os.path.relpath(folder, paths.models), paths):
            same, _, _ = filecmp.cmpfiles(path, folder, names, shallow=False)
            if same == names:
                return folder
    return None
