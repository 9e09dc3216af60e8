"""`tcsys campaign`: run and watch a study's WRF cases, without its later stages."""

import sys
from datetime import UTC, datetime
from typing import Annotated

import typer

import tcsys
from tcsys.cli.common import OutFolder, Rehearse, SiteFile, StudyFile, TracksOverride, group, print_csv
from tcsys.core.console import say

commands = group("Run and watch a study's WRF cases.")
Cases = Annotated[list[str] | None, typer.Argument(help="Cases or storms. By default, all that failed.")]


@commands.command()
def run(
    study_file: StudyFile,
    site: SiteFile = None,
    out: OutFolder = None,
    tracks: TracksOverride = None,
    rehearse: Rehearse = False,
) -> None:
    """Run the cases that are not finished."""
    study = tcsys.Study(study_file, site, out, tracks or ())
    study.campaign(rehearse).run()
    if not rehearse:
        study.wrf_guidance()
        say(f"The tracks are in {study.paths.guidance}.")


@commands.command()
def status(
    study_file: StudyFile,
    site: SiteFile = None,
    out: OutFolder = None,
    tracks: TracksOverride = None,
    rehearse: Rehearse = False,
) -> None:
    """Show the running and failed cases. Piped, print a row for every case."""
    from tcsys.campaign.driver_record import describe_driver, load_driver
    from tcsys.campaign.status import status_table, summary
    from tcsys.campaign.time_to_go import describe_time_to_go

    study = tcsys.Study(study_file, site, out, tracks or ())
    campaign = study.campaign(rehearse)
    states = campaign.states()
    table = status_table(states)
    if sys.stdout.isatty():
        for row in table[table["state"] == "running"].to_dict("records"):
            print(f"running  {row['case']}  {row['stage']}, hour {row['hour']:g}")
        for row in table[table["state"] == "failed"].to_dict("records"):
            print(f"failed   {row['case']}  {row['reason']}\n         remedy: {row['remedy']}")
    else:
        print_csv(table)
    time_to_go = describe_time_to_go(states, load_driver(campaign.paths), datetime.now(UTC))
    say(f"{summary(states)} {time_to_go}".rstrip())
    say(describe_driver(campaign.paths))
    if not campaign.has_driver and _other_campaign_is_running(study, rehearse):
        say(_rehearse_hint(rehearse))


@commands.command()
def logs(
    study_file: StudyFile,
    cases: Cases = None,
    site: SiteFile = None,
    out: OutFolder = None,
    tracks: TracksOverride = None,
    rehearse: Rehearse = False,
) -> None:
    """Print each attempt of some cases, with the end of their logs."""
    campaign = tcsys.Study(study_file, site, out, tracks or ()).campaign(rehearse)
    print(campaign.logs(cases or ()))


@commands.command()
def retry(
    study_file: StudyFile,
    cases: Cases = None,
    site: SiteFile = None,
    out: OutFolder = None,
    tracks: TracksOverride = None,
    rehearse: Rehearse = False,
    outdated: Annotated[
        bool,
        typer.Option(
            "--outdated",
            help="Take the finished cases that the tables' notes call outdated, such as another WRF's.",
        ),
    ] = False,
) -> None:
    """Make failed cases pending again, for the next run or submission."""
    campaign = tcsys.Study(study_file, site, out, tracks or ()).campaign(rehearse)
    count = campaign.retry(cases or (), outdated)
    if not count and outdated:
        say("No such case is outdated.")
    elif not count:
        say(
            "No such case has failed. --outdated takes the finished ones of another WRF or of replaced analyses."
        )
    elif campaign.has_driver:
        say(f"Pending again: {count}. The driver runs them when its other cases have ended.")
    else:
        say(f"Pending again: {count}. `tcsys campaign run`, `run` or `submit` runs them.")


@commands.command()
def cancel(
    study_file: StudyFile,
    site: SiteFile = None,
    out: OutFolder = None,
    tracks: TracksOverride = None,
    rehearse: Rehearse = False,
) -> None:
    """Stop the driver and the study's jobs. Finished work is kept."""
    from tcsys.study.submit import cancel

    study = tcsys.Study(study_file, site, out, tracks or ())
    if cancel(study, rehearse):
        say("Stopped. Running or submitting the study again carries on from here.")
    elif _other_campaign_is_running(study, rehearse):
        say(f"Nothing was running in {study.paths.out}. {_rehearse_hint(rehearse)}")
    else:
        say(f"Nothing was running in {study.paths.out}.")


def _other_campaign_is_running(study: tcsys.Study, rehearse: bool) -> bool:
    """Whether the real campaign is running when the user asked about the rehearsal, or the reverse."""
    return study.settings.runs_wrf and study.campaign(not rehearse).has_driver


def _rehearse_hint(rehearse: bool) -> str:
    if rehearse:
        return "But the real campaign is running: drop --rehearse."
    return "But a rehearsal is running: add --rehearse."
