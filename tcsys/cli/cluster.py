"""Commands that prepare a cluster and put work on it."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import tcsys
from tcsys.cli.common import OutFolder, Rehearse, SiteFile, StudyFile, TracksOverride
from tcsys.core.console import say

commands = typer.Typer()
_ALLOW_EXTRA_OPTIONS = {"allow_extra_args": True, "ignore_unknown_options": True}


class ImageKind(StrEnum):
    python = "python"
    wrf = "wrf"


@commands.command()
def fetch(study_file: StudyFile, site: SiteFile = None, tracks: TracksOverride = None) -> None:
    """Download the tracks and analyses that the study needs and the site lacks."""
    from tcsys.study.fetch import fetch

    fetch(tcsys.Study(study_file, site, None, tracks or ()))


@commands.command()
def submit(
    study_file: StudyFile,
    site: SiteFile = None,
    out: OutFolder = None,
    tracks: TracksOverride = None,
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

    study = tcsys.Study(study_file, site, out, tracks or ())
    if dry_run:
        for submission in submit.dry_run(study, rehearse):
            print(submission)
        say("This was a dry run, so nothing was started.")
        return
    job_ids = submit.submit(study, rehearse)
    print("stage,job")
    for stage, job_id in job_ids.items():
        print(f"{stage},{job_id}")
    say(f"The jobs' logs go to {study.paths.submitted(rehearse)}." if job_ids else "Nothing is left to do.")


@commands.command(context_settings=_ALLOW_EXTRA_OPTIONS)
def image(
    context: typer.Context,
    kind: ImageKind,
    target: Annotated[Path, typer.Argument(help="A .sif file, or any other name for a sandbox folder.")],
    base: Annotated[str | None, typer.Option(help="The base: a Docker name, or a local image.")] = None,
    cpu: Annotated[bool, typer.Option("--cpu", help="python: PyTorch without CUDA.")] = False,
    from_site: Annotated[bool, typer.Option("--from-site", help="wrf: wrap the site's own install.")] = False,
    site: SiteFile = None,
) -> None:
    """Build an Apptainer image. Other options, such as --fakeroot, go to `apptainer build`."""
    from tcsys.site import images
    from tcsys.site.settings import find_site, load_site

    site_file = find_site(site)
    user_folder = site_file.parent / "containers" if site_file else None
    if kind == ImageKind.python:
        images.build_python(load_site(site_file), target, base, cpu, user_folder, context.args)
        setting = "sweep.image"
    else:
        images.build_wrf(load_site(site_file), target, base, from_site, user_folder, context.args)
        setting = "wrf.image"
    say(f"Built {target}. Name it as {setting} in site.yaml.")


@commands.command(hidden=True, context_settings=_ALLOW_EXTRA_OPTIONS)
def supervise(context: typer.Context, requeues: int = 0) -> None:
    """Run another tcsys command for the wrappers in jobs/."""
    from tcsys.site.supervisor import supervise

    sys.exit(supervise(context.args, requeues))
