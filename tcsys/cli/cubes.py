"""The command that cuts storm-centred fields from analyses."""

from pathlib import Path
from typing import Annotated

import typer

from tcsys.cli.common import Agency, Basin, SomeSeasons, Tracks
from tcsys.core.console import say
from tcsys.core.errors import UserError

commands = typer.Typer()


@commands.command()
def cubes(
    paths: Annotated[list[str], typer.Argument(metavar="FILES...")],
    tracks: Tracks,
    out: Annotated[Path, typer.Option(metavar="FILE.nc", help="The netCDF file to write.")],
    seasons: SomeSeasons = None,
    basin: Basin = None,
    agency: Agency = None,
    variables: Annotated[str | None, typer.Option(metavar="z,u,v", help="By default z.")] = None,
    levels: Annotated[
        str | None, typer.Option(metavar="HPA,...", help="By default 1000,700,500,250.")
    ] = None,
    size: Annotated[int | None, typer.Option(help="Points each way. By default 31.")] = None,
    step: Annotated[float | None, typer.Option(help="Degrees between points. By default 1.")] = None,
    store: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the work here, to resume it or add to it.")
    ] = None,
) -> None:
    """Cut storm-centred fields from FNL, ERA5 or ERA-Interim, in GRIB or netCDF."""
    from pydantic import ValidationError

    from tcsys.cubes.dataset import read_cubes, refuse_to_replace, write_cubes
    from tcsys.cubes.settings import CubeSettings
    from tcsys.tracks.read import read_tracks
    from tcsys.tracks.tables import in_seasons

    lists = {"variables": variables, "levels": levels}
    given = {key: text.replace(",", " ").split() for key, text in lists.items() if text is not None}
    try:
        settings = CubeSettings.model_validate({**given, "size": size, "step": step})
    except ValidationError as error:
        mistake = error.errors()[0]
        cause = mistake.get("ctx", {}).get("error")
        option = getattr(cause, "key", None) or mistake["loc"][0]
        raise UserError(f"--{option}: {cause or mistake['msg']}") from None
    refuse_to_replace(out)
    dataset = read_cubes(paths, in_seasons(read_tracks(tracks, basin, agency), seasons), settings, store)
    write_cubes(dataset, out)
    say(f"Wrote {out}.")
