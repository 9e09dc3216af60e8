"""Commands that score forecasts and write reports."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import tcsys
from tcsys.cli.common import (
    Agency,
    Basin,
    OwnTracks,
    SiteFile,
    SomeSeasons,
    Tracks,
    print_csv,
    print_table,
)
from tcsys.core.console import say
from tcsys.core.errors import UserError
from tcsys.verify.report.folder import PAGE

if TYPE_CHECKING:
    import pandas as pd

commands = typer.Typer()
# On a terminal. The rest are for a pipe or a report.
_BRIEF = [
    "model",
    "lead",
    "n",
    "tpe_km",
    "storms",
    "tpe_low_km",
    "tpe_high_km",
    "rank",
    "n_own",
    "tpe_own_km",
]
_BRIEF_IF_GIVEN = ["skill_cliper_pct", "skill_guidance_pct", "crps_km", "basis"]


@commands.command()
def verify(
    forecasts: Annotated[
        list[str], typer.Argument(metavar="FORECASTS...", help="Forecast tables or a-decks.")
    ],
    tracks: Tracks,
    seasons: SomeSeasons = None,
    model: Annotated[list[str] | None, typer.Option(help="Compare only this model; repeat for each.")] = None,
    lead: Annotated[
        list[int] | None, typer.Option(help="Score only this lead, in hours; repeat for each.")
    ] = None,
    history: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=9999,
            metavar="HOURS",
            help="Score only starts with this much best track behind them. Our models need 24.",
        ),
    ] = None,
    against: Annotated[str | None, typer.Option(metavar="MODEL", help="The raw guidance, for skill.")] = None,
    ensemble: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MEAN=A,B*", help="An ensemble's mean, which is made if need be, and its members."
        ),
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Also write report.html here, with all tables and figures."),
    ] = None,
    basin: Basin = None,
    agency: Agency = None,
) -> None:
    """Print each model's scores at each lead, on the samples that they share."""
    ensembles = dict(map(_ensemble, ensemble or ()))
    choices: dict[str, Any] = {"seasons": seasons, "models": model or (), "leads": lead or ()}
    choices |= {"history": history, "against": against, "ensembles": ensembles}
    tables = tcsys.read_forecasts(forecasts), tcsys.read_tracks(tracks, basin, agency)
    if report:
        from tcsys.verify.report import write_report

        named = {"forecasts": forecasts, "tracks": tracks, "basin": basin, "agency": agency}
        sources = {name: value for name, value in named.items() if value}
        scores = write_report(*tables, report, **choices, sources=sources, inputs=[*forecasts, *tracks])
    else:
        scores = tcsys.score(*tables, **choices)
    given = [name for name in _BRIEF_IF_GIVEN if (scores[name].notna() & scores[name].ne("")).any()]
    print_table(scores[_BRIEF + given] if sys.stdout.isatty() else scores)
    if report:
        _name_page(report)


@commands.command()
def report(
    studies: Annotated[list[Path], typer.Argument(metavar="STUDY...", help="One study file, or several.")],
    site: SiteFile = None,
    out: Annotated[
        Path | None,
        typer.Option(
            help="One study's output folder, in place of its own. For several, where their report goes: by "
            "default `combined`, beside the first one's."
        ),
    ] = None,
    tracks: OwnTracks = None,
) -> None:
    """Write the tables and the report from all that has finished, and run nothing."""
    if len(studies) == 1:
        study = tcsys.Study(studies[0], site, out, tracks or ())
        print_scores(study, study.report())
        return
    from tcsys.study.results import combine

    opened = [tcsys.Study(path, site, None, tracks or ()) for path in studies]
    folders = [study.paths.out.resolve() for study in opened]
    out = out or opened[0].paths.out.parent / "combined"
    if len({*folders, out.resolve()}) <= len(folders):
        raise UserError("each study, and their report (--out), needs an output folder of its own")
    stems = [path.stem for path in studies]
    names = stems if len(set(stems)) == len(stems) else map(str, studies)
    outcomes = {name: study.outcome() for name, study in zip(names, opened, strict=True)}
    inputs = [path for study in opened for path in study.input_paths]
    _print_results(out / "results", combine(outcomes, out / "results", inputs))


def print_scores(study: "tcsys.Study", scores: "pd.DataFrame") -> None:
    _print_results(study.paths.result("scores.md").parent, scores)


def _print_results(folder: Path, scores: "pd.DataFrame") -> None:
    say("\n" + (folder / "scores.md").read_text(encoding="utf-8"))
    if not sys.stdout.isatty():
        print_csv(scores)
    _name_page(folder)


def _name_page(folder: Path) -> None:
    # Where both streams go to one log, the page must still come last.
    sys.stdout.flush()
    say(f"The report is {(folder / PAGE).resolve()}")


def _ensemble(text: str) -> tuple[str, list[str]]:
    mean, _, members = (part.strip() for part in text.partition("="))
    if not (mean and members):
        raise UserError(f"--ensemble {text!r} should name a mean and its members, as in 'AEMN=AC00,AP*'")
    return mean, [member.strip() for member in members.split(",")]
