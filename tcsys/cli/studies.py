"""Commands that set up a site and run a study."""

from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

import tcsys
from tcsys.cli.common import OutFolder, SiteFile, StudyFile, TracksOverride, print_csv
from tcsys.cli.results import print_scores
from tcsys.core.console import say
from tcsys.core.errors import UserError

commands = typer.Typer()

_DOCTOR_FOLDER = Path("runs/doctor")


@commands.command()
def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Write a site file, studies and templates to edit. Existing files are left alone."""
    from tcsys.core import shipped

    new_files = shipped.init(folder)
    demo_study = folder / "studies" / "demo.yaml"
    say(f"Wrote {len(new_files)} files in {folder}. Next: tcsys run {demo_study}")


@commands.command()
def doctor(
    site: SiteFile = None,
    wrf: Annotated[
        bool, typer.Option("--wrf", help="Also run an idealised storm through WPS and WRF.")
    ] = False,
    gpu: Annotated[
        bool, typer.Option("--gpu", help="Also train each kind of network on the sweep's GPU.")
    ] = False,
    out: Annotated[
        Path, typer.Option(help="Where those two run. Compute nodes must see it.")
    ] = _DOCTOR_FOLDER,
) -> None:
    """Check the site."""
    from tcsys.campaign.doctor import Finding, run_checks
    from tcsys.site.settings import find_site, load_site

    site_path = find_site(site)
    say(f"Site: {site_path}" if site_path else "Site: no site.yaml, so this machine")
    site_folder = site_path.parent if site_path else None
    storm_folder = out.absolute() if wrf else None
    settings = load_site(site_path)
    findings = run_checks(settings, site_folder, storm_folder)
    if gpu:
        from tcsys.sweep.gpu_doctor import check_gpu

        messages = check_gpu(settings, out.absolute() / "gpu")
        gpu_findings = (Finding(f"gpu ({node})", kind == "ok", text) for kind, node, text in messages)
        findings = chain(findings, gpu_findings)
    fault_count = 0
    for finding in findings:
        verdict = "ok" if finding.passed else "FAULT"
        print(f"{verdict:5}  {finding.subject}: {finding.text}", flush=True)
        if not finding.passed:
            fault_count += 1
    if fault_count:
        raise UserError(f"{fault_count} of the checks failed")


@commands.command()
def run(
    study_file: StudyFile, site: SiteFile = None, out: OutFolder = None, tracks: TracksOverride = None
) -> None:
    """Run every stage that is not up to date, and print the scores."""
    study = tcsys.Study(study_file, site, out, tracks or ())
    print_scores(study, study.run())


@commands.command()
def cases(
    study_file: StudyFile, site: SiteFile = None, out: OutFolder = None, tracks: TracksOverride = None
) -> None:
    """Print the study's WRF cases."""
    study = tcsys.Study(study_file, site, out, tracks or ())
    print_csv(study.cases())


@commands.command()
def sweep(
    study_file: StudyFile,
    site: SiteFile = None,
    out: OutFolder = None,
    tracks: TracksOverride = None,
    here: Annotated[
        bool, typer.Option("--here", help="Use the SLURM job that this runs in, not a new one.")
    ] = False,
) -> None:
    """Train the study's models, running only the trials that are missing."""
    study = tcsys.Study(study_file, site, out, tracks or ())
    for name, model in study.sweep(here).items():
        say(f"{name}: validation error {model.validation_km_per_day:.1f} km a day")
    say(f"The chosen models are in {study.paths.models}.")
