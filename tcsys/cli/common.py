"""Options and output that the commands share."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    import pandas as pd

StudyFile = Annotated[Path, typer.Argument(metavar="STUDY", help="The study file.")]
SiteFile = Annotated[
    Path | None,
    typer.Option("--site", help="The site file. By default, the site.yaml beside or above the study."),
]
OutFolder = Annotated[Path | None, typer.Option("--out", help="The output folder, in place of the study's.")]
TracksOverride = Annotated[
    list[str] | None, typer.Option("--tracks", metavar="PATH", help="Best tracks, in place of the study's.")
]
Tracks = Annotated[
    list[str], typer.Option("--tracks", metavar="PATH", help="Best tracks: a file, folder or archive.")
]
SeasonFilter = Annotated[str | None, typer.Option(metavar="A-B", help="Only these seasons.")]
Basin = Annotated[str | None, typer.Option(help="Only storms that form in this IBTrACS basin, such as WP.")]
Agency = Annotated[
    str | None, typer.Option(help="From IBTrACS, the tracks of this agency, such as usa, tokyo or cma.")
]
Rehearse = Annotated[
    bool, typer.Option("--rehearse", help="Use the rehearsal, in which a stand-in replaces WRF.")
]


def group(help: str) -> typer.Typer:
    """A set of commands, with plain help text and plain tracebacks."""
    return typer.Typer(
        help=help,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def print_csv(table: pd.DataFrame) -> None:
    from tcsys.tracks.tables import to_csv

    sys.stdout.write(to_csv(table))


def print_table(table: pd.DataFrame) -> None:
    """Aligned on a terminal, and CSV when piped."""
    if sys.stdout.isatty():
        print(table.to_string(index=False, na_rep="", float_format="{:.1f}".format))
    else:
        print_csv(table)
