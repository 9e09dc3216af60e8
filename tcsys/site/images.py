"""Build the Apptainer images from the definitions in containers/."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from importlib.metadata import requires, version
from pathlib import Path

from tcsys.core import shipped
from tcsys.core.errors import UserError
from tcsys.site import launch
from tcsys.site.install import PLACES, find_install
from tcsys.site.settings import Site

_CPU_INDEX = "https://download.pytorch.org/whl/cpu"


def build_python(
    site: Site, target: Path, base: str | None, cpu: bool, own: Path | None, options: Sequence[str]
) -> None:
    """The image gets this tcsys, and the versions of its libraries that are installed here."""

    def stage(context: Path) -> None:
        shutil.copytree(shipped.PACKAGE, context / "tcsys", ignore=shutil.ignore_patterns("__pycache__"))
        shipped.init(context / "tcsys" / "templates")
        needs = [re.split(r"[<>=!~ ]", need)[0] for need in requires("tcsys") or () if "extra ==" not in need]
        pins = {need: f"{need}=={version(need.partition('[')[0]).partition('+')[0]}\n" for need in needs}
        (context / "torch.txt").write_text(f"--index-url {_CPU_INDEX}\n" * cpu + pins.pop("torch"))
        (context / "requirements.txt").write_text("".join(pins.values()))

    _build(site, shipped.find("containers", "python.def", own), target, base, stage, options)


def build_wrf(
    site: Site, target: Path, base: str | None, from_site: bool, own: Path | None, options: Sequence[str]
) -> None:
    """With `from_site`, the programs and tables are the site's own. Otherwise they are the base image's."""
    if from_site and not base:
        raise UserError(
            "--from-site needs --base: an image with the libraries and MPI that your WRF was built with"
        )

    def stage(context: Path) -> None:
        host = site.model_copy(update={"wrf": site.wrf.model_copy(update={"image": None})})
        install = find_install(host)
        for name, source in (install.programs | install.tables).items():
            inside = context / (f"WRF/run/{name}" if source.parent.name == "run" else PLACES[name][0])
            inside.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, inside)

    _build(
        site, shipped.find("containers", "wrf.def", own), target, base, stage if from_site else None, options
    )


def _build(
    site: Site,
    definition: Path,
    target: Path,
    base: str | None,
    stage: Callable[[Path], None] | None,
    options: Sequence[str],
) -> None:
    """A `target` that does not end in .sif becomes a sandbox folder, which skips the compression."""
    if target.exists():
        raise UserError(f"{target} exists; remove it, or name another")
    if "--build-arg" not in launch.container_help(site, "build"):
        raise UserError(
            f"this {site.apptainer} is too old to build the image, which needs Apptainer 1.2; build it on "
            "another machine and copy it here"
        )
    command = [site.apptainer, "build", *options]
    if target.suffix != ".sif":
        command.append("--sandbox")
    if base:
        local = Path(base).exists()
        source = Path(base).absolute() if local else base.removeprefix("docker://")
        command += [
            f"--build-arg=BOOTSTRAP={'localimage' if local else 'docker'}",
            f"--build-arg=BASE={source}",
        ]
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "context").mkdir()
        if stage:
            stage(Path(folder) / "context")
        command += [os.fspath(target.absolute()), os.fspath(definition.absolute())]
        if subprocess.run(launch.with_modules(site, command), cwd=folder).returncode:
            raise UserError(f"Apptainer could not build {target}")
