"""The package as a whole: the direction of its imports, and its public names."""

import ast
import pydoc
import re
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import tcsys

ROOT = Path(tcsys.__file__).parent
# Each package, and the packages that it may import. docs/architecture.md has the same table.
MAY_IMPORT = {
    "core": "",
    "tracks": "core",
    "site": "core",
    "wrf": "core tracks",
    "campaign": "core tracks site wrf",
    "cubes": "core tracks site wrf",
    "guidance": "core tracks wrf cubes",
    "samples": "core tracks cubes",
    "models": "core tracks cubes samples",
    "sweep": "core site samples models",
    "verify": "core tracks",
    "study": "core tracks site wrf campaign cubes guidance samples models sweep verify",
    "cli": "core tracks site wrf campaign cubes guidance samples models sweep verify study",
}


def module_name(path):
    parts = path.relative_to(ROOT.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


FILES = {module_name(path): path for path in ROOT.rglob("*.py")}
MODULES = sorted(FILES.keys() - {"tcsys", "tcsys.__main__"})


def imported_by(module):
    """The modules of tcsys that `module` imports anywhere, or names in a string as `pkgutil.resolve_name` takes."""
    names = set()
    for node in ast.walk(ast.parse(FILES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                names.add(submodule if submodule in FILES else node.module)
        elif isinstance(node, ast.Constant) and re.fullmatch(r"tcsys[\w.]+:\w+", str(node.value)):
            names.add(node.value.partition(":")[0])
    return names.intersection(MODULES)


@pytest.fixture(scope="module")
def imports():
    return {module: imported_by(module) for module in MODULES}


def package_of(module):
    return module.split(".")[1]


def test_packages_import_one_way(imports):
    for module, imported in imports.items():
        package = package_of(module)
        allowed = {package, *MAY_IMPORT[package].split()}
        assert not [name for name in imported if package_of(name) not in allowed], module


def test_the_statistics_do_not_import_the_report(imports):
    for module, imported in imports.items():
        if package_of(module) == "verify" and not module.startswith("tcsys.verify.report"):
            assert not [name for name in imported if name.startswith("tcsys.verify.report")], module


def test_no_modules_import_each_other(imports):
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        pytest.fail(" <- ".join(error.args[1]))


def architecture_section(heading):
    page = (Path(__file__).parents[1] / "docs/architecture.md").read_text("utf-8")
    return page.partition(f"## {heading}")[2].partition("\n## ")[0]


def test_the_manual_gives_the_same_direction():
    rows = re.findall(r"^\| `(\w+)` \|.*\|(.*)\|$", architecture_section("Packages"), re.M)
    assert [package for package, _ in rows] == list(MAY_IMPORT)
    for package, cell in rows:
        if "all the above" not in cell:
            assert re.findall(r"`(\w+)`", cell) == MAY_IMPORT[package].split(), package


def test_help_lists_and_describes_each_public_name():
    page = pydoc.plain(pydoc.render_doc(tcsys))
    for name in tcsys.__all__:
        assert re.search(rf"\b{name}\b", tcsys.__doc__), name
        assert re.search(rf"^    (class )?{name}\b", page, re.M), name
        assert getattr(tcsys, name).__doc__, name


def test_each_type_that_the_manual_follows_is_where_it_says():
    section = architecture_section("From file to table")
    rows = re.findall(r"^\| \d+ \|.*?\| `(\w+)` \| (.*?) \| (.*?) \|$", section, re.M)
    assert len(rows) > 5
    all_sources = "".join(path.read_text("utf-8") for path in FILES.values())
    for function, types, files in rows:
        assert f"\ndef {function}(" in all_sources, function
        sources = "".join((ROOT / name).read_text("utf-8") for name in re.findall(r"`(\S+\.py)`", files))
        for name in re.findall(r"`([A-Z]\w+)`", types):
            assert re.search(rf"^class {name}\b", sources, re.M), name
