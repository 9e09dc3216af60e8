"""The software that makes a report. An unchanged study is recognised by it, so it must not import Matplotlib."""

import platform
from importlib.metadata import version
from pathlib import Path

from tcsys.core.storage import checksum

_PACKAGE_FOLDER = Path(__file__).parents[2]
_LIBRARIES = (
    "tcsys",
    "numpy",
    "pandas",
    "pyarrow",
    "pyproj",
    "matplotlib",
    "shapely",
    "jinja2",
    "basemap-data",  # the coastlines
)


def versions() -> dict[str, str]:
    return {"Python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


def source_checksums() -> list[str]:
    """The checksums of all of tcsys's code, the page's template and script, and the published tables."""
    files = sorted(_PACKAGE_FOLDER.rglob("*"))
    return [checksum(file) for file in files if file.suffix in (".py", ".html", ".js", ".csv")]
