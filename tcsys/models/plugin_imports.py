"""Find the user's modules that a plug-in imports, by reading `import` statements and running nothing.

A sweep's digest covers them, so that editing one starts a new sweep.
"""

import ast
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

_INSTALL_FOLDERS = {"site-packages", "dist-packages"}
_IGNORED_PACKAGES = {"tcsys", "__main__", *sys.stdlib_module_names}
_PACKAGE_FILE = "__init__.py"


def find_user_modules(plugin: Path) -> dict[str, Path]:
    """The file of each module that `plugin` imports, directly or through another, by the module's name.

    Python's modules, tcsys and installed packages are left out.
    """
    files: dict[str, Path] = {}
    pending = list(_imported_names(plugin, package=""))
    while pending:
        name = pending.pop()
        if name in files:
            continue
        parent = name.rpartition(".")[0]
        if parent:
            pending.append(parent)
        if file := _find_user_file(name):
            files[name] = file
            package = name if file.name == _PACKAGE_FILE else parent
            pending += _imported_names(file, package)
    return files


def _imported_names(file: Path, package: str) -> Iterator[str]:
    """The full name of all that a file of `package` imports, in functions too. Not all of them are modules."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield alias.name
        elif isinstance(node, ast.ImportFrom):
            # `level` counts the dots of a relative import. Each after the first goes up one package.
            relative_to = package.rsplit(".", node.level - 1)[0] if node.level else ""
            for alias in node.names:
                yield ".".join(part for part in (relative_to, node.module, alias.name) if part)


def _find_user_file(module: str) -> Path | None:
    """The module's source file, or None if it has none or is not the user's."""
    top_name, *inner_names = module.split(".")
    if top_name in _IGNORED_PACKAGES:
        return None
    # Given a dotted name, `find_spec` would run the packages above it.
    spec = find_spec(top_name)
    if spec is None:
        return None
    candidates = []
    if inner_names:
        for folder in spec.submodule_search_locations or ():
            path = Path(folder, *inner_names)
            candidates += [path / _PACKAGE_FILE, path.with_suffix(".py")]
    elif spec.origin:
        candidates.append(Path(spec.origin))
    for file in candidates:
        if file.suffix == ".py" and _INSTALL_FOLDERS.isdisjoint(file.parts) and file.is_file():
            return file
    return None
