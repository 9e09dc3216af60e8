"""Commands that train one model and forecast with it, with no study."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import tcsys
from tcsys.cli.common import Agency, Basin, SomeSeasons, Tracks
from tcsys.core.console import say
from tcsys.core.errors import UserError
from tcsys.core.storage import read_record

if TYPE_CHECKING:
    import pandas as pd

    from tcsys.cubes.cubes import Cubes

commands = typer.Typer()

Guidance = Annotated[
    list[str] | None, typer.Option("--guidance", metavar="PATH", help="Forecasts to correct.")
]
Fields = Annotated[
    list[str] | None,
    typer.Option("--fields", metavar="PATH", help="Analyses or cubes, for the models that read them."),
]
Plugins = Annotated[
    list[Path] | None,
    typer.Option("--plugin", metavar="FILE.py", help="A file that registers your own models."),
]


@commands.command()
def models(plugin: Plugins = None) -> None:
    """Print the model names."""
    from tcsys.models.registry import MODELS

    _load(plugin)
    print("\n".join(MODELS))


@commands.command()
def train(
    model: str,
    tracks: Tracks,
    seasons: Annotated[str, typer.Option(metavar="A-B", help="The seasons to train on.")],
    out: Annotated[Path, typer.Option(help="The folder for the model.")],
    guidance: Guidance = None,
    aid: Annotated[
        list[str] | None, typer.Option(help="The guidance's model to correct; repeat it for those to blend.")
    ] = None,
    fields: Fields = None,
    lead: Annotated[
        list[int] | None,
        typer.Option(metavar="HOURS", help="A forecaster's last lead; or, repeated, each of a corrector's."),
    ] = None,
    intensity: Annotated[bool, typer.Option("--intensity", help="Also forecast wind and pressure.")] = False,
    basin: Basin = None,
    agency: Agency = None,
    seed: Annotated[int, typer.Option(min=0, max=2**20)] = 0,
    seeds: Annotated[int | None, typer.Option(min=1, max=100, help="Average this many fits.")] = None,
    plugin: Plugins = None,
) -> None:
    """Train one model with its default settings."""
    from tcsys.models.registry import model_spec
    from tcsys.models.trained import RECORD, replaceable_files
    from tcsys.tracks.tables import in_seasons

    _load(plugin)
    spec = model_spec(model)
    if not spec.corrects and (guidance or aid):
        say(f"warning: {model} works from the track alone, and ignores the guidance")
        guidance = None
    if fields and spec.needs != "cubes":
        say(f"warning: {model} reads no cubes, and ignores the fields")
        fields = None
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file; --out takes a folder")
    # What saving would refuse is refused before the training is paid for.
    replaceable_files(out, {})
    if (earlier := read_record(out / RECORD)) and (earlier["name"] != model or out.is_symlink()):
        raise UserError(f"{out} holds a trained {earlier['name']}; remove it, or name another folder")
    best, forecasts = (
        tcsys.read_tracks(tracks, basin, agency),
        tcsys.read_forecasts(guidance) if guidance else None,
    )
    with _cubes(fields, in_seasons(best, seasons), None) as cubes:
        options: dict[str, Any] = {"leads": lead or (), "intensity": intensity, "seed": seed, "seeds": seeds}
        trained = tcsys.train(model, best, seasons, forecasts, aid or (), cubes=cubes, **options)
    trained.save(out)
    say(
        f"Saved {model} in {out}. Its validation error is {trained.validation_km_per_day:.1f} km a day of lead."
    )


@commands.command()
def predict(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A trained model.")],
    tracks: Tracks,
    guidance: Guidance = None,
    fields: Fields = None,
    seasons: SomeSeasons = None,
    latest: Annotated[
        bool, typer.Option("--latest", help="For a live storm: start only from the last fix, at any hour.")
    ] = False,
    form: Annotated[Literal["csv", "atcf", "geojson"], typer.Option("--format")] = "csv",
    picture: Annotated[
        Path | None, typer.Option("--map", metavar="FILE.png", help="Also draw each storm's last forecast.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="What to call the model in the table.")] = None,
    basin: Basin = None,
    agency: Agency = None,
    plugin: Plugins = None,
) -> None:
    """Print a model's forecasts from every synoptic fix with 24 h of history."""
    from tcsys.samples.extras import ANALYSES
    from tcsys.tracks.formats.writers import to_atcf, to_geojson
    from tcsys.tracks.tables import in_seasons, to_csv

    _load(plugin)
    model = tcsys.TrainedModel.load(folder)
    forecasts = tcsys.read_forecasts(guidance) if guidance else None
    best = tcsys.read_tracks(tracks, basin, agency)
    chosen, layout = in_seasons(best, seasons), model.metadata["cubes"].get(ANALYSES)
    with _cubes(fields if layout else None, chosen, layout) as cubes:
        table = tcsys.predict(model, best, seasons, forecasts, cubes=cubes, latest=latest)
    table["model"] = name or model.name
    if picture:
        from tcsys.verify.report.maps import forecast_map

        forecast_map(table[table["init"] == table.groupby("storm")["init"].transform("max")], chosen, picture)
    sys.stdout.write({"csv": to_csv, "atcf": to_atcf, "geojson": to_geojson}[form](table))


def _load(plugins: list[Path] | None) -> None:
    for path in plugins or ():
        from tcsys.models.plugins import load_plugin

        load_plugin(path)


@contextmanager
def _cubes(
    paths: list[str] | None, tracks: "pd.DataFrame", layout: dict[str, Any] | None
) -> Iterator["Cubes | None"]:
    if not paths:
        yield None
        return
    from tcsys.cubes.analysis import analysis_cubes
    from tcsys.cubes.settings import CubeSettings
    from tcsys.tracks.tables import synoptic

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as store:
        yield analysis_cubes(
            paths, synoptic(tracks), CubeSettings.like(**layout) if layout else CubeSettings(), Path(store)
        )
