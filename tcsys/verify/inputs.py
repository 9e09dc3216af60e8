"""What is verified: forecasts, their best tracks, and a study's records of how they were made."""

from collections.abc import Callable, Mapping, Sequence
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
_MAX_NAMED_PATHS = 3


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
        `curve`, if there is one, is the least validation error so far after each epoch, with spaces between.
        None where there is no sweep.
    cases: the campaign's status table. None where there is no campaign.
    wrf_configuration: the campaign's grids, physics and version, in the columns setting, value and cases.
    tropical: score only where the storm is tropical or subtropical at both the start and the valid time.
    truth: where the best tracks came from, such as their paths, for the report's first lines.
    storms: those that the user chose, each of which gets a figure.
    measure_importance: gives a row for each finished `model` and `group` of its inputs, or None if there is no such
        model. `increase_km_per_day`, with `_low_` and `_high_` for its interval, is what shuffling the group adds to
        `error_km_per_day` on `starts` of `storms` that were held out. It is a function because it forecasts anew,
        which a report that is up to date can spare.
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
    tropical: bool = False
    truth: str = ""
    storms: Sequence[str] = ()
    measure_importance: Callable[[], pd.DataFrame | None] | None = None

    def forecasts_in(self, split: str) -> pd.DataFrame:
        """The forecasts of "test" or of "validation"."""
        if "split" in self.forecasts:
            return without_past_positions(self.forecasts[self.forecasts["split"] == split])
        return self.forecasts if split == "test" else self.forecasts[:0]


class ScoreOptions(TypedDict, total=False):
    """The keyword arguments of `score` and `write_report`, which `score` describes."""

    leads: Sequence[int]
    history: int | None
    against: str | None
    ensembles: Mapping[str, Sequence[str]]
    tropical: bool
    storms: Sequence[str]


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

    forecasts = without_past_positions(validate_forecasts(forecasts))
    if forecasts.empty:
        raise UserError("there are no forecasts, but only past positions, whose leads are negative")
    tracks = validate_tracks(tracks)
    forecasts = forecasts.drop(columns=SPLIT_COLUMNS, errors="ignore").astype({"model": "str"})
    ids_as_read = forecasts["storm"]
    forecasts = match_storms(forecasts, tracks)
    if seasons is not None:
        tracks = in_seasons(tracks, seasons)
    if storms := options.get("storms"):
        forecasts = _of_storms(
            forecasts, ids_as_read, tracks, [storms] if isinstance(storms, str) else storms
        )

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
        tropical=options.get("tropical", False),
        storms=list(forecasts["storm"].unique()) if storms else (),
    )
    return inputs, rules


def describe_truth(paths: Sequence[str], agency: str | None) -> str:
    """The `truth` of best tracks that were read from these paths. A shell's pattern may have given hundreds."""
    text = ", ".join(paths[:_MAX_NAMED_PATHS])
    if len(paths) > _MAX_NAMED_PATHS:
        text += f" and {len(paths) - _MAX_NAMED_PATHS} more"
    return f"{text} (agency {agency})" if agency else text


def without_past_positions(forecasts: pd.DataFrame) -> pd.DataFrame:
    """The rows from lead 0 on. An a-deck's CARQ lines also say where the storm was before, at negative leads."""
    is_past = forecasts["lead"] < 0
    return forecasts[~is_past] if is_past.any() else forecasts


def refuse_without_stages(tracks: pd.DataFrame) -> None:
    """Raise a `UserError` if these fixes are to give the tropical sample, and none has a stage."""
    if len(tracks) and ("stage" not in tracks or tracks["stage"].isna().all()):
        raise UserError(
            "the tropical sample needs each fix's stage, and the best tracks of these storms give none; "
            "use an agency's files or IBTrACS, or add a `stage` column to the CSV"
        )


def _of_storms(
    forecasts: pd.DataFrame, ids_as_read: pd.Series[str], tracks: pd.DataFrame, wanted: Sequence[str]
) -> pd.DataFrame:
    """The forecasts of the `wanted` storms, each given in either case by its name or by either table's identifier."""
    aliases = pd.concat(
        [
            pd.DataFrame({"alias": tracks["storm"], "storm": tracks["storm"]}),
            pd.DataFrame({"alias": ids_as_read, "storm": forecasts["storm"]}),
            pd.DataFrame({"alias": tracks["name"].astype("str"), "storm": tracks["storm"]}),
        ]
    ).drop_duplicates()
    aliases = aliases[aliases["storm"].isin(tracks["storm"].unique()) & (aliases["alias"].str.len() > 0)]
    forecast_storms = set(forecasts["storm"].unique())
    chosen = []
    for text in wanted:
        storms = aliases.loc[aliases["alias"].str.upper() == text.strip().upper(), "storm"].unique()
        if not len(storms):
            raise UserError(describe_unknown("storm", text.upper(), aliases["alias"].str.upper().unique()))
        # A storm's identifier in the tracks outranks another's name, or its identifier in the forecasts.
        exact = [storm for storm in storms if storm.upper() == text.strip().upper()]
        candidates = [storm for storm in exact or storms if storm in forecast_storms]
        if not candidates:
            raise UserError(f"there is no forecast of {text} ({', '.join(storms)})")
        if len(candidates) > 1:
            raise UserError(f"{text} may be {' or '.join(candidates)}; give its identifier, or its season")
        chosen += candidates
    return forecasts[forecasts["storm"].isin(chosen)]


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
