"""Commands that prepare a cluster and put work on it."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import tcsys
from tcsys.cli.common import OutFolder, OwnTracks, Rehearse, SiteFile, StudyFile
from tcsys.core.console import say

commands = typer.Typer()
_PASS_ON = {"allow_extra_args": True, "ignore_unknown_options": True}


class Image(StrEnum):
    python = "python"
    wrf = "wrf"


@commands.command()
def fetch(study: StudyFile, site: SiteFile = None, tracks: OwnTracks = None) -> None:
    """Download the tracks and analyses that the study needs and the site lacks."""
    from tcsys.study.fetch import fetch

    fetch(tcsys.Study(study, site, None, tracks or ()))


@commands.command()
def submit(
    study: StudyFile,
    site: SiteFile = None,
    out: OutFolder = None,
    tracks: OwnTracks = None,
    rehearse: Rehearse = False,
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run", help="Check, print the cost and the scripts, write one case's namelists, and stop."
        ),
    ] = False,
) -> None:
    """Run the study as a chain of SLURM jobs, so that you can log out."""
    from tcsys.study import submit

    opened = tcsys.Study(study, site, out, tracks or ())
    if dry_run:
        for job in submit.dry_run(opened, rehearse):
            print(job)
        say("This was a dry run, so nothing was started.")
        return
    jobs = submit.submit(opened, rehearse)
    print("stage,job", *(f"{stage},{job}" for stage, job in jobs.items()), sep="\n")
    say(f"The jobs' logs go to {opened.paths.submitted(rehearse)}." if jobs else "Nothing is left to do.")


@commands.command(context_settings=_PASS_ON)
def image(
    context: typer.Context,
    kind: Image,
    target: Annotated[Path, typer.Argument(help="A .sif file, or any other name for a sandbox folder.")],
    base: Annotated[str | None, typer.Option(help="The base: a Docker name, or a local image.")] = None,
    cpu: Annotated[bool, typer.Option("--cpu", help="python: PyTorch without CUDA.")] = False,
    from_site: Annotated[bool, typer.Option("--from-site", help="wrf: wrap the site's own install.")] = False,
    site: SiteFile = None,
) -> None:
    """Build an Apptainer image. Other options, such as --fakeroot, go to `apptainer build`."""
    from tcsys.site import images
    from tcsys.site.settings import find_site, load_site

    path = find_site(site)
    own = path.parent / "containers" if path else None
    if kind == Image.python:
        images.build_python(load_site(path), target, base, cpu, own, context.args)
    else:
        images.build_wrf(load_site(path), target, base, from_site, own, context.args)
    say(f"Built {target}. Name it as {'sweep' if kind == Image.python else 'wrf'}.image in site.yaml.")


@commands.command(hidden=True, context_settings=_PASS_ON)
def supervise(context: typer.Context, requeues: int = 0) -> None:
    """Run another tcsys command for the wrappers in jobs/."""
    from tcsys.site.supervisor import supervise

    sys.exit(supervise(context.args, requeues))
