"""The editable files that come with tcsys: site file, studies, spaces, templates, jobs and containers.

`tcsys --help` imports this module, so it imports no other package.
"""

import shutil
from pathlib import Path

from tcsys.core.errors import UserError
from tcsys.core.storage import write_atomically

PACKAGE = Path(__file__).parents[1]
# A wheel carries the files inside the package; a checkout has them beside it.
ROOT = PACKAGE / "templates" if (PACKAGE / "templates").is_dir() else PACKAGE.parent
_PATTERNS = ("site.yaml", "studies/*.yaml", "tune/*", "wrf_templates/**/*", "jobs/*", "containers/*")


def find(folder: str, name: str, user_folder: Path | None) -> Path:
    """The file `name` in `user_folder`, the user's copy of the shipped `folder`, or else the shipped file."""
    if user_folder and (user_folder / name).is_file():
        return user_folder / name
    return ROOT / folder / name


def init(folder: Path) -> list[Path]:
    """Copy the shipped files into `folder`, leaving any that exist. Returns those written."""
    if folder.is_file():
        raise UserError(f"{folder} is a file; name a folder")
    written = []
    for source in _shipped_files():
        target = folder / source.relative_to(ROOT)
        if not target.exists():
            with write_atomically(target) as temporary:
                shutil.copyfile(source, temporary)
            written.append(target)
    return written


def _shipped_files() -> list[Path]:
    paths = [path for pattern in _PATTERNS for path in ROOT.glob(pattern)]
    return sorted(path for path in paths if path.is_file())
