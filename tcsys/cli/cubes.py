"""The command that cuts storm-centred fields from analyses."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tcsys.cli.common import Agency, Basin, SeasonFilter, Tracks
from tcsys.core.console import say
from tcsys.core.errors import UserError

if TYPE_CHECKING:
    from tcsys.cubes.settings import CubeSettings

commands = typer.Typer()


@commands.command()
def cubes(
    paths: Annotated[list[str], typer.Argument(metavar="FILES...")],
    tracks: Tracks,
    out: Annotated[Path, typer.Option(metavar="FILE.nc", help="The netCDF file to write.")],
    seasons: SeasonFilter = None,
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
    from tcsys.cubes.dataset import check_replaceable, read_cubes, write_cubes
    from tcsys.tracks.read import read_tracks
    from tcsys.tracks.tables import in_seasons

    settings = _parse_settings(variables, levels, size, step)
    check_replaceable(out)
    fixes = in_seasons(read_tracks(tracks, basin, agency), seasons)
    write_cubes(read_cubes(paths, fixes, settings, store), out)
    say(f"Wrote {out}.")


def _parse_settings(
    variables: str | None, levels: str | None, size: int | None, step: float | None
) -> CubeSettings:
    """The options as settings. A mistake raises a UserError that names the option."""
    from pydantic import ValidationError

    from tcsys.cubes.settings import CubeSettings

    options: dict[str, object] = {"size": size, "step": step}
    for name, text in (("variables", variables), ("levels", levels)):
        if text is not None:
            options[name] = text.replace(",", " ").split()
    try:
        return CubeSettings.model_validate(options)
    except ValidationError as error:
        mistake = error.errors()[0]
        # Our validators' errors come wrapped, and one that checks several keys names the key at fault.
        cause = mistake.get("ctx", {}).get("error")
        option = getattr(cause, "key", None) or mistake["loc"][0]
        raise UserError(f"--{option}: {cause or mistake['msg']}") from None
