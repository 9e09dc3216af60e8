"""Commands that set up a site and run a study."""

from pathlib import Path
from typing import Annotated

import typer

import tcsys
from tcsys.cli.common import OutFolder, OwnTracks, SiteFile, StudyFile, print_csv
from tcsys.cli.results import print_scores
from tcsys.core.console import say
from tcsys.core.errors import UserError

commands = typer.Typer()


@commands.command()
def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Write a site file, studies and templates to edit. Existing files are left alone."""
    from tcsys.core import shipped

    say(
        f"Wrote {len(shipped.init(folder))} files in {folder}. Next: tcsys run {folder / 'studies' / 'demo.yaml'}"
    )


@commands.command()
def doctor(
    site: SiteFile = None,
    wrf: Annotated[
        bool, typer.Option("--wrf", help="Also run an idealised storm through WPS and WRF.")
    ] = False,
    out: Annotated[Path, typer.Option(help="Where that storm runs. Compute nodes must see it.")] = Path(
        "runs/doctor"
    ),
) -> None:
    """Check the site."""
    from tcsys.campaign.doctor import examine
    from tcsys.site.settings import find_site, load_site

    path = find_site(site)
    say(f"Site: {path or 'no site.yaml, so this machine'}")
    faults = 0
    for finding in examine(load_site(path), path and path.parent, out.absolute() if wrf else None):
        print(f"{'ok' if finding.sound else 'FAULT':5}  {finding.subject}: {finding.text}", flush=True)
        faults += not finding.sound
    if faults:
        raise UserError(f"{faults} of the checks failed")


@commands.command()
def run(study: StudyFile, site: SiteFile = None, out: OutFolder = None, tracks: OwnTracks = None) -> None:
    """Run every stage that is not up to date, and print the scores."""
    opened = tcsys.Study(study, site, out, tracks or ())
    print_scores(opened, opened.run())


@commands.command()
def cases(study: StudyFile, site: SiteFile = None, out: OutFolder = None, tracks: OwnTracks = None) -> None:
    """Print the study's WRF cases."""
    print_csv(tcsys.Study(study, site, out, tracks or ()).cases())


@commands.command()
def sweep(
    study: StudyFile,
    site: SiteFile = None,
    out: OutFolder = None,
    tracks: OwnTracks = None,
    here: Annotated[
        bool, typer.Option("--here", help="Use the SLURM job that this runs in, not a new one.")
    ] = False,
) -> None:
    """Train the study's models, running only the trials that are missing."""
    opened = tcsys.Study(study, site, out, tracks or ())
    for name, model in opened.sweep(here).items():
        say(f"{name}: validation error {model.validation_km_per_day:.1f} km a day of lead")
    say(f"The chosen models are in {opened.paths.models}.")
