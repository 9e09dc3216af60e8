"""What is verified: forecasts, their best tracks, and a study's records of how they were made."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypedDict, Unpack

import pandas as pd

from tcsys.core.errors import UserError, describe_unknown
from tcsys.tracks.identity.matching import match_storms
from tcsys.tracks.tables import in_seasons
from tcsys.tracks.validation import validate_forecasts, validate_tracks
from tcsys.verify.ensembles import ensemble_mean, find_ensembles
from tcsys.verify.rules import ComparisonRules, make_rules

# The columns that a study adds to the forecast table.
SPLIT_COLUMNS = ["split", "fold", "seed"]
MODEL_COLUMNS = [
    "model",
    "state",
    "reason",
    "corrects",
    "fallback_leads",
    "validation_km_per_day",
    "settings",
    "train_seconds",
    "inference_ms",
    "seeds",
    "seeds_wanted",
]


class VerificationInput(NamedTuple):
    """The tables from which all scores and reports are made. `Study.outcome()` gives a study's so far.

    tracks: the track table, with `season`, for at least every storm that is forecast.
    forecasts: the forecast table, guidance included. A study's also has the SPLIT_COLUMNS.
        `split` is "test" or "validation". Without that column, every row is tested.
        `fold` is a nullable integer, missing in a split by season. A storm is tested in one fold only.
        `seed` is a nullable integer, missing for guidance and for the finished model, the mean of its seeds.
    leads: those to score, in hours.
    notes: what a reader of the tables must be told.
    provenance: JSON-like facts about the settings and the inputs.
    models: a row for each model of a study, in MODEL_COLUMNS. None where there is no study.
        `state` is "done", "running", "skipped" or "failed", and only the first has forecasts.
        `corrects` is a corrector's guidance. `fallback_leads` is text, such as "24 48".
        `seeds` counts the fits that it has, in the fold with the fewest, out of `seeds_wanted`.
        `inference_ms` is the time for one start, in a batch on the CPU.
    trials: a row for each trial or failed seed: model, fold, trial, started, validation_km_per_day, best_epoch,
        epochs, seconds, device, node, failure, chosen, and `settings` as "name=value name=value".
        None where there is no sweep.
    cases: the campaign's status table. None where there is no campaign.
    wrf_configuration: the campaign's grids, physics and version, in the columns setting, value and cases.
    """

    title: str
    tracks: pd.DataFrame
    forecasts: pd.DataFrame
    leads: Sequence[int]
    notes: list[str]
    provenance: dict[str, object]
    models: pd.DataFrame | None = None
    trials: pd.DataFrame | None = None
    cases: pd.DataFrame | None = None
    wrf_configuration: pd.DataFrame | None = None

    def forecasts_in(self, split: str) -> pd.DataFrame:
        """The forecasts of "test" or of "validation"."""
        if "split" in self.forecasts:
            return self.forecasts[self.forecasts["split"] == split]
        return self.forecasts if split == "test" else self.forecasts[:0]


class ScoreOptions(TypedDict, total=False):
    """The keyword arguments of `score` and `write_report`, which `score` describes."""

    leads: Sequence[int]
    history: int | None
    against: str | None
    ensembles: Mapping[str, Sequence[str]]


def prepare_input(
    forecasts: pd.DataFrame,
    tracks: pd.DataFrame,
    seasons: str | None = None,
    models: Sequence[str] = (),
    **options: Unpack[ScoreOptions],
) -> tuple[VerificationInput, ComparisonRules]:
    """Check the arguments of `score`, match the forecasts' storms to the tracks, and apply the selections."""
    _refuse_unknown("option", sorted(options), list(ScoreOptions.__annotations__))
    leads = options.get("leads", ())
    history = options.get("history")
    against = options.get("against")

    forecasts = validate_forecasts(forecasts)
    tracks = validate_tracks(tracks)
    forecasts = forecasts.drop(columns=SPLIT_COLUMNS, errors="ignore").astype({"model": "str"})
    forecasts = match_storms(forecasts, tracks)

    all_models = list(forecasts["model"].unique())
    ensembles = find_ensembles(all_models, options.get("ensembles", {}))
    if missing_means := [name for name in ensembles if name not in all_models]:
        means = [ensemble_mean(forecasts, name, ensembles[name]) for name in missing_means]
        forecasts = pd.concat([forecasts, *means], ignore_index=True)
        all_models += missing_means
    _refuse_unknown("model", [*models, against] if against else models, all_models)
    all_leads = sorted(forecasts["lead"].unique().tolist())
    _refuse_unknown_leads(leads, all_leads)

    if seasons is not None:
        tracks = in_seasons(tracks, seasons)
        forecasts = _of_tracked_storms(forecasts, tracks)
    if history is not None:
        forecasts = _with_history(forecasts, tracks, history)

    scored_models = list(dict.fromkeys(models)) or all_models
    rules = make_rules(
        forecasts,
        models=scored_models,
        always_compared=models,
        guidance=dict.fromkeys(scored_models, against) if against else {},
        ensembles=ensembles,
    )
    inputs = VerificationInput(
        title="Track forecast verification",
        tracks=tracks,
        forecasts=forecasts,
        leads=sorted(set(leads)) or all_leads,
        notes=[],
        provenance={},
    )
    return inputs, rules


def _refuse_unknown(kind: str, names: Sequence[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            raise UserError(describe_unknown(kind, name, known))


def _refuse_unknown_leads(leads: Sequence[int], known: Sequence[int]) -> None:
    for lead in leads:
        if lead not in known:
            listed = ", ".join(map(str, known))
            raise UserError(f"no forecast has a lead of {lead} h; there are {listed}")


def _of_tracked_storms(forecasts: pd.DataFrame, tracks: pd.DataFrame) -> pd.DataFrame:
    """The forecasts of the tracks' storms. If there are none, all are kept, so that the error can quote one."""
    is_tracked = forecasts["storm"].isin(tracks["storm"].unique())
    return forecasts[is_tracked] if is_tracked.any() else forecasts


def _with_history(forecasts: pd.DataFrame, tracks: pd.DataFrame, hours: int) -> pd.DataFrame:
    """The forecasts, less those that start under `hours` after their storm's first fix."""
    genesis = tracks.groupby("storm")["time"].min().reindex(forecasts["storm"]).to_numpy()
    too_early = forecasts["init"] - genesis < pd.Timedelta(hours=hours)
    if too_early.all():
        raise UserError(f"no start has {hours} h of best track behind it")
    return forecasts[~too_early]
