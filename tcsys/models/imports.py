"""The user's own modules that a plug-in imports, found by reading its `import` statements."""

import ast
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

_INSTALLED = {"site-packages", "dist-packages"}
_PACKAGE_FILE = "__init__.py"


def own_modules(plugin: Path) -> dict[str, Path]:
    """By name, with those that they import in turn. Python's modules, tcsys and installed packages are left out."""
    found: dict[str, Path] = {}
    names = list(_imported(plugin, ""))
    while names:
        name = names.pop()
        if name in found:
            continue
        parent = name.rpartition(".")[0]
        if parent:
            names.append(parent)
        if file := _own_file(name):
            found[name] = file
            names += _imported(file, name if file.name == _PACKAGE_FILE else parent)
    return found


def _imported(file: Path, package: str) -> Iterator[str]:
    """The full name of all that the file imports, in functions too. Not all are modules."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package.rsplit(".", node.level - 1)[0] if node.level else ""
            yield from (".".join(filter(None, [above, node.module, alias.name])) for alias in node.names)


def _own_file(name: str) -> Path | None:
    """This runs no module, as `find_spec` would for the packages in a dotted name."""
    top, *inner = name.split(".")
    if top in ("tcsys", "__main__", *sys.stdlib_module_names) or not (spec := find_spec(top)):
        return None
    if inner:
        places = [Path(folder, *inner) for folder in spec.submodule_search_locations or ()]
        files = [file for place in places for file in (place / _PACKAGE_FILE, place.with_suffix(".py"))]
    else:
        files = [Path(spec.origin)] if spec.origin else []
    own = (file for file in files if file.suffix == ".py" and _INSTALLED.isdisjoint(file.parts))
    return next((file for file in own if file.is_file()), None)
