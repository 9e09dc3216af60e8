"""`tcsys campaign`: the WRF stage alone."""

import sys
from typing import Annotated

import typer

import tcsys
from tcsys.cli.common import OutFolder, OwnTracks, Rehearse, SiteFile, StudyFile, group, print_csv
from tcsys.core.console import say

commands = group("Run and watch a study's WRF cases.")
Cases = Annotated[list[str] | None, typer.Argument(help="Cases or storms. By default, all that failed.")]


@commands.command()
def run(
    study: StudyFile,
    site: SiteFile = None,
    out: OutFolder = None,
    tracks: OwnTracks = None,
    rehearse: Rehearse = False,
) -> None:
    """Run the cases that are not finished."""
    opened = tcsys.Study(study, site, out, tracks or ())
    opened.campaign(rehearse).run()
    if not rehearse:
        opened.wrf_guidance()
        say(f"The tracks are in {opened.paths.guidance}.")


@commands.command()
def status(
    study: StudyFile,
    site: SiteFile = None,
    out: OutFolder = None,
    tracks: OwnTracks = None,
    rehearse: Rehearse = False,
) -> None:
    """Show the running and failed cases. Piped, print a row for every case."""
    from tcsys.campaign.status import status_table, summary, tunnel_line

    opened = tcsys.Study(study, site, out, tracks or ())
    campaign = opened.campaign(rehearse)
    states = campaign.states()
    table = status_table(states)
    if sys.stdout.isatty():
        for row in table[table["state"] == "running"].to_dict("records"):
            print(f"running  {row['case']}  {row['stage']}, hour {row['hour']:g}")
        for row in table[table["state"] == "failed"].to_dict("records"):
            print(f"failed   {row['case']}  {row['reason']}\n         remedy: {row['remedy']}")
    else:
        print_csv(table)
    say(f"{summary(states)}\n{tunnel_line(campaign.paths)}")
    if not campaign.has_driver and (hint := _other_is_running(opened, rehearse)):
        say(hint.strip())


@commands.command()
def logs(
    study: StudyFile,
    cases: Cases = None,
    site: SiteFile = None,
    out: OutFolder = None,
    tracks: OwnTracks = None,
    rehearse: Rehearse = False,
) -> None:
    """Print each attempt of some cases, with the end of their logs."""
    print(tcsys.Study(study, site, out, tracks or ()).campaign(rehearse).logs(cases or ()))


@commands.command()
def retry(
    study: StudyFile,
    cases: Cases = None,
    site: SiteFile = None,
    out: OutFolder = None,
    tracks: OwnTracks = None,
    rehearse: Rehearse = False,
    outdated: Annotated[
        bool,
        typer.Option(
            "--outdated", help="Take the finished cases of another WRF build, or of replaced analyses."
        ),
    ] = False,
) -> None:
    """Make failed cases pending again, for the next run or submission."""
    campaign = tcsys.Study(study, site, out, tracks or ()).campaign(rehearse)
    count = campaign.retry(cases or (), outdated)
    if not count:
        hint = (
            "" if outdated else " --outdated takes the finished ones of another WRF or of replaced analyses."
        )
        say(f"No such case {'is outdated' if outdated else 'has failed'}.{hint}")
    elif campaign.has_driver:
        say(f"Pending again: {count}. The driver runs them when its other cases have ended.")
    else:
        say(f"Pending again: {count}. `tcsys campaign run`, `run` or `submit` runs them.")


@commands.command()
def cancel(
    study: StudyFile,
    site: SiteFile = None,
    out: OutFolder = None,
    tracks: OwnTracks = None,
    rehearse: Rehearse = False,
) -> None:
    """Stop the driver and the study's jobs. Finished work is kept."""
    from tcsys.study.submit import cancel

    opened = tcsys.Study(study, site, out, tracks or ())
    if cancel(opened, rehearse):
        say("Stopped. Running or submitting the study again carries on from here.")
    else:
        say(f"Nothing was running in {opened.paths.out}.{_other_is_running(opened, rehearse)}")


def _other_is_running(study: "tcsys.Study", rehearse: bool) -> str:
    if not (study.settings.runs_wrf and study.campaign(not rehearse).has_driver):
        return ""
    return (
        " But the real campaign is: drop --rehearse." if rehearse else " But a rehearsal is: add --rehearse."
    )
