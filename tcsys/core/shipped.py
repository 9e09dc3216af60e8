"""The editable files that come with tcsys: site file, studies, spaces, templates, jobs and containers."""

import shutil
from pathlib import Path

from tcsys.core.errors import UserError
from tcsys.core.storage import replacing

PACKAGE = Path(__file__).parents[1]
# A wheel carries them inside the package; a checkout has them beside it.
ROOT = PACKAGE / "templates" if (PACKAGE / "templates").is_dir() else PACKAGE.parent
_PATTERNS = ("site.yaml", "studies/*.yaml", "tune/*", "wrf_templates/**/*", "jobs/*", "containers/*")


def find(folder: str, name: str, own: Path | None) -> Path:
    """The file `name` from the user's `own` copy of a shipped folder, or else the shipped one."""
    return own / name if own and (own / name).is_file() else ROOT / folder / name


def init(folder: Path) -> list[Path]:
    """Copy the shipped files into `folder`, leaving any that exist. Returns those written."""
    if folder.is_file():
        raise UserError(f"{folder} is a file; name a folder")
    written = []
    for source in sorted(path for pattern in _PATTERNS for path in ROOT.glob(pattern) if path.is_file()):
        target = folder / source.relative_to(ROOT)
        if not target.exists():
            with replacing(target) as aside:
                shutil.copyfile(source, aside)
            written.append(target)
    return written
