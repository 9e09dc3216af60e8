"""Build the Apptainer images from the definitions in containers/."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import requires, version
from pathlib import Path

from tcsys.core import shipped
from tcsys.core.errors import UserError
from tcsys.site import launch
from tcsys.site.install import CANDIDATE_PATHS, find_install
from tcsys.site.settings import Site

_TORCH_INDEXES = "https://download.pytorch.org/whl"


def build_python(
    site: Site, target: Path, base: str | None, cpu: bool, user_folder: Path | None, options: Sequence[str]
) -> None:
    """Build an image with this tcsys, and the versions of its libraries that are installed here.

    PyTorch is built for the same CUDA as here, or with `cpu` for none. A definition in `user_folder` replaces the
    shipped one, and `options` go to `apptainer build`.
    """
    definition = shipped.find("containers", "python.def", user_folder)
    _build(site, definition, target, base, partial(_fill_python_context, cpu), options)


def build_wrf(
    site: Site,
    target: Path,
    base: str | None,
    from_site: bool,
    user_folder: Path | None,
    options: Sequence[str],
) -> None:
    """Build an image with WPS and WRF: the site's install with `from_site`, and otherwise the base image's.

    A definition in `user_folder` replaces the shipped one, and `options` go to `apptainer build`.
    """
    if from_site and not base:
        raise UserError(
            "--from-site needs --base: an image with the libraries and MPI that your WRF was built with"
        )
    definition = shipped.find("containers", "wrf.def", user_folder)
    fill_context = partial(_fill_wrf_context, site) if from_site else None
    _build(site, definition, target, base, fill_context, options)


def _fill_python_context(cpu: bool, context: Path) -> None:
    shutil.copytree(shipped.PACKAGE, context / "tcsys", ignore=shutil.ignore_patterns("__pycache__"))
    shipped.init(context / "tcsys" / "templates")
    pins = _pinned_requirements()
    torch_lines = pins.pop("torch")
    if build := "cpu" if cpu else _torch_gpu_build():
        torch_lines = f"--index-url {_TORCH_INDEXES}/{build}\n{torch_lines}"
    (context / "torch.txt").write_text(torch_lines)
    (context / "requirements.txt").write_text("".join(pins.values()))


def _torch_gpu_build() -> str:
    """Return the installed PyTorch's build, as in 2.13.0+cu126, or "" if it is PyPI's or is not for a GPU."""
    label = version("torch").partition("+")[2]
    return label if re.fullmatch(r"cu\d+|rocm[\d.]+", label) else ""


def _pinned_requirements() -> dict[str, str]:
    """Return, for each library that tcsys needs, a line of requirements.txt with the version that is installed."""
    pins = {}
    for requirement in requires("tcsys") or ():
        if "extra ==" in requirement:
            continue
        # As in ray[tune]>=2.61.
        name_with_extras = re.split(r"[<>=!~ ]", requirement)[0]
        name = name_with_extras.partition("[")[0]
        # A local label, as in 2.6.0+cpu, is not on PyPI.
        public_version = version(name).partition("+")[0]
        pins[name_with_extras] = f"{name_with_extras}=={public_version}\n"
    return pins


def _fill_wrf_context(site: Site, context: Path) -> None:
    """Copy the site's programs and tables, laid out as the classic build leaves them."""
    wrf_on_host = site.wrf.model_copy(update={"image": None})
    install = find_install(site.model_copy(update={"wrf": wrf_on_host}))
    for name, source in (install.programs | install.tables).items():
        path_in_image = f"WRF/run/{name}" if source.parent.name == "run" else CANDIDATE_PATHS[name][0]
        copy = context / path_in_image
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, copy)


def _build(
    site: Site,
    definition: Path,
    target: Path,
    base: str | None,
    fill_context: Callable[[Path], None] | None,
    options: Sequence[str],
) -> None:
    """Run `apptainer build`. `fill_context` writes the files that the definition copies into the image.

    A `target` that does not end in .sif becomes a sandbox folder, which skips the compression.
    """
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
        command += _base_options(base)
    command += [os.fspath(target.absolute()), os.fspath(definition.absolute())]
    with tempfile.TemporaryDirectory() as folder:
        context = Path(folder) / "context"
        context.mkdir()
        if fill_context:
            fill_context(context)
        if subprocess.run(launch.with_modules(site, command), cwd=folder).returncode:
            raise UserError(f"Apptainer could not build {target}")


def _base_options(base: str) -> list[str]:
    """`base` is the path of a local image, or else the name of a Docker image."""
    if Path(base).exists():
        return ["--build-arg=BOOTSTRAP=localimage", f"--build-arg=BASE={Path(base).absolute()}"]
    docker_name = base.removeprefix("docker://")
    return ["--build-arg=BOOTSTRAP=docker", f"--build-arg=BASE={docker_name}"]
