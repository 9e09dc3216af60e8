"""The study file, which says what to compute. docs/settings.md describes each key."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, ValidationInfo, model_validator

from tcsys.campaign.settings import SeasonRange, Selection, SixHourly, WrfRun
from tcsys.core.errors import describe_unknown
from tcsys.core.files import BUNDLED
from tcsys.core.settings import KeyMistake, LocalPath, OneOrMany, Settings, resolve_path
from tcsys.cubes.settings import CubeSettings
from tcsys.models.plugins import load_plugin
from tcsys.models.registry import MODELS
from tcsys.models.spec import CORRECTOR_LEADS, ModelSpec
from tcsys.samples.splits import VALIDATION_SHARE
from tcsys.tracks.fixes import BEST_TRACK
from tcsys.tracks.tables import Seasons

# A path such as `site:cma` stands for the folder of that name under `data` in site.yaml.
SITE_DATA_PREFIX = "site:"
_CAMPAIGN_SECTIONS = {"cases", "wrf"}


def _resolve_data_path(text: str, info: ValidationInfo) -> str:
    if text.startswith((SITE_DATA_PREFIX, BUNDLED)):
        return text
    return str(resolve_path(text, info))


def _resolve_fixes_path(text: str, info: ValidationInfo) -> str:
    return text if text == BEST_TRACK else _resolve_data_path(text, info)


def _register_plugin_models(plugin: Path) -> Path:
    load_plugin(plugin)
    return plugin


def _check_model_name(name: str) -> str:
    if name not in MODELS:
        raise ValueError(describe_unknown("model", name, MODELS))
    return name


def _sort_leads(leads: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(sorted(set(leads)))


_Seed = Annotated[NonNegativeInt, Field(lt=2**20)]
_DataPath = Annotated[str, AfterValidator(_resolve_data_path)]
_DataPaths = Annotated[tuple[_DataPath, ...], OneOrMany]
_FixesPath = Annotated[str, AfterValidator(_resolve_fixes_path)]
_PluginPath = Annotated[LocalPath, AfterValidator(_register_plugin_models)]
_ModelName = Annotated[str, AfterValidator(_check_model_name)]


class SplitSettings(Settings):
    """How the storms are split: by season, or into folds of whole storms, each of which is tested once.

    With `rolling`, each test season is a fold, whose models are trained on the earlier test seasons too.
    A study that trains no model needs no `train`, and without `test` it scores every season.
    """

    train: SeasonRange | None = None
    test: SeasonRange | None = None
    seasons: SeasonRange | None = None
    folds: Annotated[int, Field(ge=2, le=100)] | None = None
    rolling: bool = False
    seed: _Seed = 0
    validation_share: Annotated[float, Field(gt=0, le=0.5)] = VALIDATION_SHARE

    @model_validator(mode="before")
    @classmethod
    def _fill_in_seasons_of_folds(cls, given: Any) -> Any:
        """With folds, `seasons` are both the training and the test seasons."""
        if not isinstance(given, dict):
            return given
        folds = given.get("folds")
        seasons = given.get("seasons")
        if not folds and not seasons:
            return given
        if not folds or not seasons or "train" in given or "test" in given:
            key = "folds" if folds else "seasons"
            raise KeyMistake(key, "a split has either `train` and `test`, or `seasons` and `folds`")
        return given | {"train": seasons, "test": seasons}

    @model_validator(mode="after")
    def _check_test_is_later(self) -> Self:
        if self.train and not self.test:
            raise KeyMistake("test", "this key is required")
        if self.rolling and (self.folds or not self.train):
            raise KeyMistake("rolling", "a rolling origin needs `train` and `test`")
        if self.train and self.test and not self.folds and self.test.first <= self.train.last:
            raise KeyMistake("test", f"{self.test} must come after the training seasons, {self.train}")
        return self

    @property
    def span(self) -> Seasons | None:
        """From the first training season to the last test season. None means every season."""
        if not self.test:
            return None
        first_season = self.train.first if self.train else self.test.first
        return Seasons(first_season, self.test.last)


class StudyCubeSettings(CubeSettings):
    """The cubes' layout, and the `paths` of the analyses that they are cut from."""

    paths: _DataPaths = ()


class GuidanceSettings(Settings):
    """The forecasts that the correctors take in: where they come from, the `aid` to correct, and those to `blend`."""

    source: Literal["wrf", "cliper", "files"]
    paths: _DataPaths = ()
    aid: str | None = None
    blend: Annotated[tuple[str, ...], OneOrMany] = ()

    @model_validator(mode="after")
    def _check_paths(self) -> Self:
        if (self.source == "files") != bool(self.paths):
            raise KeyMistake("paths", "`paths` and `source: files` go together")
        return self


class SweepSettings(Settings):
    """The `tcsys.sweep.records.Budget` of each model's sweep, and a folder of the user's search `spaces`."""

    trials: Annotated[int, Field(gt=0, le=10_000)] = 16
    epochs: PositiveInt | None = None
    seeds: Annotated[int, Field(gt=0, le=100)] = 3
    seed: _Seed = 0
    parallel: PositiveInt = 16
    spaces: LocalPath | None = None


class StudySettings(Settings):
    """A whole study file. Reading one runs its plug-ins."""

    title: str | None = None
    out: LocalPath | None = None
    tracks: Annotated[_DataPaths, Field(min_length=1)]
    fixes: Annotated[tuple[_FixesPath, ...], OneOrMany] = ()
    basin: str | None = None
    agency: str | None = None
    split: SplitSettings = SplitSettings()
    leads: Annotated[tuple[SixHourly, ...], OneOrMany, AfterValidator(_sort_leads)] = CORRECTOR_LEADS
    cases: Selection = Selection()
    wrf: WrfRun = WrfRun()
    guidance: GuidanceSettings | None = None
    cubes: StudyCubeSettings = StudyCubeSettings()
    intensity: bool = False
    tropical: bool = False
    # These must come before `models`, which may name the models that they register.
    plugins: Annotated[tuple[_PluginPath, ...], OneOrMany] = ()
    models: Annotated[tuple[_ModelName, ...], OneOrMany] = ()
    sweep: SweepSettings = SweepSettings()

    @property
    def runs_wrf(self) -> bool:
        return self.guidance is not None and self.guidance.source == "wrf"

    @property
    def corrects_cliper(self) -> bool:
        return self.guidance is not None and self.guidance.source == "cliper"

    @property
    def wrf_name(self) -> str:
        """The name of the campaign's aid in the tables."""
        return "wrf-idealised" if self.wrf.analyses == "idealised" else "wrf"

    @property
    def model_specs(self) -> list[ModelSpec]:
        return [MODELS[name] for name in self.models]

    @property
    def needs_cubes(self) -> bool:
        return any(spec.needs == "cubes" for spec in self.model_specs)

    @model_validator(mode="after")
    def _check_sections_agree(self) -> Self:
        if not self.leads:
            raise KeyMistake("leads", "give at least one lead")
        if BEST_TRACK in self.fixes and len(self.fixes) > 1:
            raise KeyMistake("fixes", f"give either paths or {BEST_TRACK}")
        self._check_models()
        if self.runs_wrf:
            self._check_campaign()
        else:
            self._check_nothing_needs_wrf()
        if self.sweep.spaces and not self.sweep.spaces.is_dir():
            raise KeyMistake("sweep.spaces", f"{self.sweep.spaces} is not a folder")
        return self

    def _check_models(self) -> None:
        has_campaign_section = bool(_CAMPAIGN_SECTIONS & self.model_fields_set)
        if not (self.models or self.guidance or has_campaign_section):
            raise KeyMistake("models", "name at least one model, or some guidance to score")
        if len(set(self.models)) < len(self.models):
            raise KeyMistake("models", "a model is named twice")
        correctors = [name for name in self.models if MODELS[name].corrects]
        if correctors and not self.guidance:
            raise KeyMistake("models", f"{correctors[0]} needs a `guidance` section")
        if (self.models or self.corrects_cliper) and not self.split.train:
            raise KeyMistake("split", "models need `train` and `test` seasons, or `seasons` and `folds`")

    def _check_campaign(self) -> None:
        if not (self.split.span or self.cases.seasons or self.cases.only or self.cases.starts):
            raise KeyMistake(
                "cases", "without a `split`, choose the cases with `seasons`, `only` or `starts`"
            )
        if self.leads[-1] > self.wrf.hours:
            raise KeyMistake(
                "leads", f"{self.leads[-1]} h is past the end of the runs, wrf.hours: {self.wrf.hours}"
            )

    def _check_nothing_needs_wrf(self) -> None:
        if unused_sections := sorted(_CAMPAIGN_SECTIONS & self.model_fields_set):
            raise KeyMistake(unused_sections[0], "this section needs `guidance: {source: wrf}`")
        if self.cubes.wrf:
            raise KeyMistake("cubes.wrf", "WRF's own fields need `guidance: {source: wrf}`")
