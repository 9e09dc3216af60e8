"""Commands that score forecasts and write reports."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import tcsys
from tcsys.cli.common import (
    Agency,
    Basin,
    SeasonFilter,
    SiteFile,
    Tracks,
    TracksOverride,
    print_csv,
    print_table,
)
from tcsys.core.console import say
from tcsys.core.errors import UserError

if TYPE_CHECKING:
    import pandas as pd

    from tcsys.verify.inputs import ScoreOptions

commands = typer.Typer()
# The score columns that a terminal shows. A pipe or a report gets them all.
_TERMINAL_COLUMNS = [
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
_TERMINAL_COLUMNS_IF_FILLED = ["skill_cliper_pct", "skill_guidance_pct", "crps_km", "basis"]


@commands.command()
def verify(
    forecasts: Annotated[
        list[str], typer.Argument(metavar="FORECASTS...", help="Forecast tables or a-decks.")
    ],
    tracks: Tracks,
    seasons: SeasonFilter = None,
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
    storm: Annotated[
        list[str] | None, typer.Option(help="Score only this storm, by identifier or name; repeat for each.")
    ] = None,
    tropical: Annotated[
        bool,
        typer.Option(
            "--tropical",
            help="Score only where the storm is tropical or subtropical at the start and the valid time, as NHC does.",
        ),
    ] = False,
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
    options: ScoreOptions = {
        "leads": lead or (),
        "history": history,
        "against": against,
        "ensembles": dict(map(_parse_ensemble, ensemble or ())),
        "tropical": tropical,
        "storms": storm or (),
    }
    models = model or ()
    forecast_table = tcsys.read_forecasts(forecasts)
    track_table = tcsys.read_tracks(tracks, basin, agency)
    if report is None:
        _print_score_table(tcsys.score(forecast_table, track_table, seasons, models, **options))
        return
    sources = {"forecasts": forecasts, "tracks": tracks, "basin": basin, "agency": agency}
    scores = tcsys.write_report(
        forecast_table,
        track_table,
        report,
        seasons,
        models,
        sources={name: value for name, value in sources.items() if value},
        inputs=[*forecasts, *tracks],
        **options,
    )
    _print_score_table(scores)
    _print_page_path(report)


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
    tracks: TracksOverride = None,
) -> None:
    """Write the tables and the report from all that has finished, and run nothing."""
    if len(studies) == 1:
        study = tcsys.Study(studies[0], site, out, tracks or ())
        print_scores(study, study.report())
        return
    from tcsys.study.results import write_combined

    opened = [tcsys.Study(path, site, None, tracks or ()) for path in studies]
    out = out or opened[0].paths.out.parent / "combined"
    folders = [out.resolve(), *(study.paths.out.resolve() for study in opened)]
    if len(set(folders)) < len(folders):
        raise UserError("each study, and their report (--out), needs an output folder of its own")
    outcomes = {name: study.outcome() for name, study in zip(_study_names(studies), opened, strict=True)}
    inputs = [path for study in opened for path in study.input_paths]
    results_folder = out / "results"
    scores = write_combined(outcomes, results_folder, inputs)
    _print_results(results_folder, scores)


def print_scores(study: tcsys.Study, scores: pd.DataFrame) -> None:
    _print_results(study.paths.result("scores.md").parent, scores)


def _print_results(folder: Path, scores: pd.DataFrame) -> None:
    """Show a report's summary and the path of its page. A pipe also gets the score table."""
    say("\n" + (folder / "scores.md").read_text(encoding="utf-8"))
    if not sys.stdout.isatty():
        print_csv(scores)
    _print_page_path(folder)


def _print_score_table(scores: pd.DataFrame) -> None:
    if not sys.stdout.isatty():
        print_table(scores)
        return
    from tcsys.verify.basis import BasisLabels, basis_by_model

    labels = BasisLabels(basis_by_model(scores), scores["model"].unique())
    scores = scores.assign(basis=scores["model"].map(labels.tag))
    filled = [name for name in _TERMINAL_COLUMNS_IF_FILLED if scores[name].dropna().ne("").any()]
    print_table(scores[_TERMINAL_COLUMNS + filled])
    if labels.note:
        print(labels.note)


def _print_page_path(folder: Path) -> None:
    # This import brings in pandas, which `tcsys --help` must not wait for.
    from tcsys.verify.report.folder import PAGE

    # Where both streams go to one log, the page must still come last.
    sys.stdout.flush()
    say(f"The report is {(folder / PAGE).resolve()}")


def _study_names(studies: list[Path]) -> list[str]:
    """The files' stems, or their whole paths if two stems are the same."""
    stems = [path.stem for path in studies]
    return stems if len(set(stems)) == len(stems) else [str(path) for path in studies]


def _parse_ensemble(text: str) -> tuple[str, list[str]]:
    """The mean's name and its members' patterns, from "MEAN=A,B*"."""
    mean, _, members = (part.strip() for part in text.partition("="))
    if not (mean and members):
        raise UserError(f"--ensemble {text!r} should name a mean and its members, as in 'AEMN=AC00,AP*'")
    return mean, [member.strip() for member in members.split(",")]
