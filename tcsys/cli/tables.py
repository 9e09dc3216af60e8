"""The commands `tracks`, `locate` and `guidance`, which turn files into the track and forecast tables."""

from pathlib import Path
from typing import Annotated

import typer

import tcsys
from tcsys.cli.common import Agency, Basin, SeasonFilter, Tracks, print_csv
from tcsys.core.errors import UserError

commands = typer.Typer()


@commands.command()
def tracks(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...")],
    seasons: SeasonFilter = None,
    basin: Basin = None,
    agency: Agency = None,
) -> None:
    """Print best tracks (CMA, JMA, IBTrACS, HURDAT2, ATCF, TCVitals or CSV) as the track table."""
    from tcsys.tracks.tables import in_seasons

    best_tracks = tcsys.read_tracks(paths, basin, agency)
    print_csv(in_seasons(best_tracks, seasons))


@commands.command()
def locate(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="One run's files, or their folder.")],
    near: Annotated[str, typer.Option(metavar="LAT,LON", help="Where the storm is at the first time.")],
    storm: Annotated[str, typer.Option(help="The storm's identifier in the table.")] = "storm",
    start: Annotated[
        str | None, typer.Option(metavar="TIME", help="The forecast's start, or the first analysis to use.")
    ] = None,
) -> None:
    """Print the storm's track in WRF output, or in sea-level pressure on a latitude-longitude grid."""
    try:
        lat, lon = (float(degrees) for degrees in near.split(","))
    except ValueError:
        raise UserError(f"--near takes degrees north and east, such as 20.1,137.5, not {near!r}") from None
    print_csv(tcsys.locate(paths, lat, lon, storm, start))


@commands.command()
def guidance(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="FOLDER...", help="Folders of wrfout, GRIB or netCDF files, or the files."),
    ],
    tracks: Tracks,
    name: Annotated[
        str | None,
        typer.Option(help="The model's name in the table. By default wrf, or from a grid's file names."),
    ] = None,
    basis: Annotated[
        str | None,
        typer.Option(
            help="The rows' label. By default hindcast for WRF, and none for a grid. "
            "Give '' if forecasts, not analyses, drove WRF's boundaries."
        ),
    ] = None,
    init_from_name: Annotated[
        bool,
        typer.Option(
            "--init-from-name",
            help="A netCDF file with only valid times is a forecast from the hour in its name.",
        ),
    ] = False,
    basin: Basin = None,
    agency: Agency = None,
) -> None:
    """Print your own runs as guidance: WRF's, or any model's on a latitude-longitude grid."""
    best_tracks = tcsys.read_tracks(tracks, basin, agency)
    print_csv(tcsys.wrf_guidance(paths, best_tracks, name, basis, init_from_name))
