"""Commands that train one model and forecast with it, with no study."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import tcsys
from tcsys.cli.common import Agency, Basin, SeasonFilter, Tracks
from tcsys.core.console import say
from tcsys.core.errors import UserError
from tcsys.core.storage import read_record

if TYPE_CHECKING:
    import pandas as pd

    from tcsys.cubes.cubes import CubeLayout, Cubes
    from tcsys.models.api import FixesArgument

commands = typer.Typer()

GuidancePaths = Annotated[
    list[str] | None, typer.Option("--guidance", metavar="PATH", help="Forecasts to correct.")
]
FixPaths = Annotated[
    list[str] | None,
    typer.Option(
        "--fixes",
        metavar="PATH",
        help="The fixes of the day, as TCVitals or a-decks, for the storms' histories. By default a corrector takes "
        "its guidance's CARQ; give best-track to stop that.",
    ),
]
FieldPaths = Annotated[
    list[str] | None,
    typer.Option("--fields", metavar="PATH", help="Analyses or cubes, for the models that read them."),
]
PluginFiles = Annotated[
    list[Path] | None,
    typer.Option("--plugin", metavar="FILE.py", help="A file that registers your own models."),
]


@commands.command()
def models(plugin: PluginFiles = None) -> None:
    """Print the model names."""
    from tcsys.models.registry import MODELS

    _load_plugins(plugin)
    print("\n".join(MODELS))


@commands.command()
def train(
    model: str,
    tracks: Tracks,
    seasons: Annotated[str, typer.Option(metavar="A-B", help="The seasons to train on.")],
    out: Annotated[Path, typer.Option(help="The folder for the model.")],
    guidance: GuidancePaths = None,
    aid: Annotated[
        list[str] | None, typer.Option(help="The guidance's model to correct; repeat it for those to blend.")
    ] = None,
    fixes: FixPaths = None,
    fields: FieldPaths = None,
    lead: Annotated[
        list[int] | None,
        typer.Option(metavar="HOURS", help="A forecaster's last lead; or, repeated, each of a corrector's."),
    ] = None,
    intensity: Annotated[bool, typer.Option("--intensity", help="Also forecast wind and pressure.")] = False,
    basin: Basin = None,
    agency: Agency = None,
    seed: Annotated[int, typer.Option(min=0, max=2**20)] = 0,
    seeds: Annotated[int | None, typer.Option(min=1, max=100, help="Average this many fits.")] = None,
    setting: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A setting, in place of its default."),
    ] = None,
    like: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Take the settings of this trained model, such as a sweep's winner."
        ),
    ] = None,
    plugin: PluginFiles = None,
) -> None:
    """Train one model, without a sweep."""
    from tcsys.models.registry import model_spec
    from tcsys.samples.extras import ANALYSES
    from tcsys.tracks.tables import in_seasons

    _load_plugins(plugin)
    spec = model_spec(model)
    if not spec.corrects and (guidance or aid):
        say(f"warning: {model} works from the track alone, and ignores the guidance")
        guidance = None
    if fields and spec.needs != "cubes":
        say(f"warning: {model} reads no cubes, and ignores the fields")
        fields = None
    _check_out_folder(out, model)
    settings = dict(map(_parse_setting, setting or ()))
    like_model = tcsys.TrainedModel.load(like) if like else None
    layout = like_model.metadata["cubes"].get(ANALYSES) if like_model else None

    best_tracks = tcsys.read_tracks(tracks, basin, agency)
    guidance_table = tcsys.read_forecasts(guidance) if guidance else None
    fixes_table = _read_fixes(fixes)
    with _temporary_cubes(fields, in_seasons(best_tracks, seasons), layout) as cubes:
        trained_model = tcsys.train(
            model,
            best_tracks,
            seasons,
            guidance_table,
            aid or (),
            fixes=fixes_table,
            cubes=cubes,
            leads=lead or (),
            intensity=intensity,
            seed=seed,
            seeds=seeds,
            settings=settings,
            like=like_model,
        )
    trained_model.save(out)
    error = trained_model.validation_km_per_day
    say(f"Saved {model} in {out}. Its validation error is {error:.1f} km a day.")


@commands.command()
def predict(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A trained model.")],
    tracks: Annotated[
        list[str] | None,
        typer.Option(
            "--tracks", metavar="PATH", help="Best tracks. With fixes of the day, they may be left out."
        ),
    ] = None,
    guidance: GuidancePaths = None,
    fixes: FixPaths = None,
    fields: FieldPaths = None,
    seasons: SeasonFilter = None,
    latest: Annotated[
        bool, typer.Option("--latest", help="For a live storm: start only from the last fix, at any hour.")
    ] = False,
    output_format: Annotated[Literal["csv", "atcf", "geojson"], typer.Option("--format")] = "csv",
    map_file: Annotated[
        Path | None, typer.Option("--map", metavar="FILE.png", help="Also draw each storm's last forecast.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="What to call the model in the table.")] = None,
    basin: Basin = None,
    agency: Agency = None,
    plugin: PluginFiles = None,
) -> None:
    """Print a model's forecasts from every synoptic fix with 24 h of history."""
    from tcsys.models.api import tracks_or_fixes
    from tcsys.samples.extras import ANALYSES
    from tcsys.tracks.formats.writers import to_atcf, to_geojson
    from tcsys.tracks.tables import in_seasons, to_csv

    if not tracks and (basin or agency):
        raise UserError("--basin and --agency choose among best tracks, so they need --tracks")
    _load_plugins(plugin)
    model = tcsys.TrainedModel.load(folder)
    guidance_table = tcsys.read_forecasts(guidance) if guidance else None
    fixes_table = _read_fixes(fixes)
    best_tracks = tcsys.read_tracks(tracks, basin, agency) if tracks else None
    season_tracks = in_seasons(tracks_or_fixes(best_tracks, fixes_table, guidance_table), seasons)
    layout = model.metadata["cubes"].get(ANALYSES)
    if not layout:
        # This model reads no analyses, so none are extracted.
        fields = None
    with _temporary_cubes(fields, season_tracks, layout) as cubes:
        forecasts = tcsys.predict(
            model, best_tracks, seasons, guidance_table, fixes=fixes_table, cubes=cubes, latest=latest
        )
    forecasts["model"] = name or model.name
    if map_file:
        last_start = forecasts.groupby("storm")["init"].transform("max")
        tcsys.forecast_map(forecasts[forecasts["init"] == last_start], season_tracks, map_file)
    writers = {"csv": to_csv, "atcf": to_atcf, "geojson": to_geojson}
    sys.stdout.write(writers[output_format](forecasts))


def _parse_setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise UserError(f"--set takes a name and a value, such as width=64, not {text!r}")
    return name.strip(), value.strip()


def _read_fixes(paths: list[str] | None) -> FixesArgument:
    from tcsys.tracks.fixes import BEST_TRACK

    if paths == [BEST_TRACK]:
        return BEST_TRACK
    return tcsys.read_fixes(paths) if paths else None


def _load_plugins(paths: list[Path] | None) -> None:
    if not paths:
        return
    # This imports pandas, which `tcsys models` otherwise does without.
    from tcsys.models.plugins import load_plugin

    for path in paths:
        load_plugin(path)


def _check_out_folder(out: Path, model: str) -> None:
    """Refuse, before any time is spent on training, a folder in which the model may not be saved."""
    from tcsys.models.trained import MODEL_RECORD, replaceable_files

    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file; --out takes a folder")
    # This raises an error if another program's file is in the way.
    replaceable_files(out, state={})
    earlier_model = read_record(out / MODEL_RECORD)
    # A study's models/ folder holds links, and saving through one would overwrite the study's model.
    if earlier_model and (earlier_model["name"] != model or out.is_symlink()):
        raise UserError(f"{out} holds a trained {earlier_model['name']}; remove it, or name another folder")


@contextmanager
def _temporary_cubes(
    paths: list[str] | None, tracks: pd.DataFrame, layout: CubeLayout | None
) -> Iterator[Cubes | None]:
    """Extract cubes at the synoptic fixes into a temporary folder, or yield None if there are no `paths`.

    They have a trained model's `layout`, or else the default one.
    """
    if not paths:
        yield None
        return
    from tcsys.cubes.analysis import analysis_cubes
    from tcsys.cubes.settings import CubeSettings
    from tcsys.tracks.tables import select_synoptic

    settings = CubeSettings.like(**layout) if layout else CubeSettings()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as store:
        yield analysis_cubes(paths, select_synoptic(tracks), settings, Path(store))
