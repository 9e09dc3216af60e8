"""Read the files of a templates folder."""

import re
from pathlib import Path

import f90nml

from tcsys.core import shipped
from tcsys.core.errors import UserError, describe_unknown
from tcsys.wrf.columns import Namelist

_SHIPPED_FOLDER = "wrf_templates"


def find_template(name: str, user_folder: Path | None) -> Path:
    """The user's file of this name, or else the shipped one."""
    return shipped.find(_SHIPPED_FOLDER, name, user_folder)


def find_physics_set(name: str, user_folder: Path | None) -> Path:
    path = find_template(f"physics/{name}.nml", user_folder)
    if not path.is_file():
        files = list((shipped.ROOT / _SHIPPED_FOLDER).glob("physics/*.nml"))
        if user_folder:
            files += user_folder.glob("physics/*.nml")
        raise UserError(describe_unknown("physics set", name, sorted({file.stem for file in files})))
    return path


def read_namelist(path: Path) -> Namelist:
    parser = f90nml.Parser()
    # Otherwise `mp_physics(2) = 8` would be taken for the outer grid's.
    parser.global_start_index = 1
    text = read_without_comments(path)
    try:
        groups = parser.reads(text)
    except (ValueError, AssertionError, StopIteration, IndexError) as error:
        raise UserError(f"{path}: not a Fortran namelist ({error})") from None
    if not groups:
        raise UserError(f"{path}: holds no namelist group")
    # f90nml passes over a group that follows an open one.
    for name in re.findall(r"(?im)^\s*&(?!end\b)(\w+)", text):
        if name.lower() not in groups:
            raise UserError(f"{path}: &{name} cannot be read; look for a missing / or a stray & before it")
    namelist: Namelist = {}
    for name, group in groups.items():
        if name in namelist:
            raise UserError(f"{path}: &{name} stands twice, and WRF would read only the first")
        namelist[name] = dict(group)
    return namelist


def read_without_comments(path: Path) -> str:
    """A file's text, without blank lines and those that start with #."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("#")]
    return "\n".join(lines) + "\n"
