"""A study's last stage: score its forecasts, and write the tables and the report."""

import hashlib
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pandas as pd

from tcsys.core import lease
from tcsys.core.storage import work_key
from tcsys.study.paths import StudyPaths
from tcsys.tracks.tables import FORECAST_COLUMNS, FORECAST_EXTRAS, to_csv
from tcsys.verify.combined import compare_studies
from tcsys.verify.ensembles import find_ensembles
from tcsys.verify.inputs import VerificationInput
from tcsys.verify.report import software
from tcsys.verify.report.folder import PAGE, REPORT_FILES, is_up_to_date, refuse_overwriting, write_files
from tcsys.verify.rules import NO_FALLBACK_SUFFIX, ComparisonRules, make_rules
from tcsys.verify.scores import VerificationResult

_LEASE = ".report.lease"
# Another writer needs only a moment, since it has drawn its report before it takes the lease.
_MAX_WAIT_S = 30
_POLL_S = 0.1


def refuse_to_overwrite(paths: StudyPaths, inputs: Iterable[str]) -> None:
    """Refuse if the report could replace a file in results/ that is an input, or that no report wrote."""
    refuse_overwriting(paths.result(PAGE).parent, REPORT_FILES, inputs)


def write(outcome: VerificationInput, paths: StudyPaths, inputs: Sequence[str] = ()) -> pd.DataFrame:
    """Write the files under results/, unless they are already of this outcome, and return the score table.

    `inputs` are the paths that the study reads, none of whose files is ever replaced or removed.
    """
    folder = paths.result(PAGE).parent
    digest = _digest(outcome)
    if is_up_to_date(folder, digest):
        return pd.read_parquet(folder / "scores.parquet")
    # Matplotlib is slow to import, and an unchanged study draws nothing.
    from tcsys.verify.report.contents import make_report

    result = _verify(outcome)
    report = make_report({outcome.title: result})
    files = {"forecasts.csv": _forecasts_csv(result.test_forecasts), **report.files}
    _write_under_lease(folder, files, inputs, digest)
    return report.scores


def write_combined(
    outcomes: Mapping[str, VerificationInput], folder: Path, inputs: Sequence[str] = ()
) -> pd.DataFrame:
    """Write one report on these studies, by name, and return their score tables with a `study` column."""
    from tcsys.verify.report.contents import make_report

    studies = {name: _verify(outcome) for name, outcome in outcomes.items()}
    together = {result.inputs.title: result for result in compare_studies(studies)}
    report = make_report(together | studies)
    _write_under_lease(folder, report.files, inputs)
    return report.scores


def _verify(outcome: VerificationInput) -> VerificationResult:
    return VerificationResult(outcome, _study_rules(outcome))


def _study_rules(outcome: VerificationInput) -> ComparisonRules:
    """The aids come first, and then the study's models, each followed by its version without the fallback."""
    assert outcome.models is not None
    forecasts = outcome.forecasts_in("test")
    tested = list(forecasts["model"].unique())
    study_models = []
    guidance: dict[str, str] = {}
    for model, corrected_aid in zip(outcome.models["model"], outcome.models["corrects"], strict=True):
        versions = [name for name in (model, model + NO_FALLBACK_SUFFIX) if name in tested]
        study_models += versions
        if corrected_aid in tested:
            guidance |= dict.fromkeys(versions, str(corrected_aid))
    aids = [name for name in tested if name not in study_models]
    return make_rules(
        forecasts,
        models=[*aids, *study_models],
        # A campaign has far fewer starts than a forecaster, and is what the study is about.
        always_compared=aids if outcome.cases is not None else (),
        guidance=guidance,
        ensembles=find_ensembles(aids, {}),
    )


def _forecasts_csv(test_forecasts: pd.DataFrame) -> bytes:
    """The finished models' forecasts, with the optional columns that any of them fills."""
    finished = test_forecasts[test_forecasts["seed"].isna()]
    extras = [name for name in FORECAST_EXTRAS if name in finished and finished[name].notna().any()]
    return to_csv(finished[FORECAST_COLUMNS + extras]).encode()


def _write_under_lease(
    folder: Path, files: Mapping[str, bytes], inputs: Sequence[str], digest: str = ""
) -> None:
    """Write the report. `tcsys report` may run beside `tcsys run`, so a second writer waits for the first."""
    # This check comes first so that no lease is left in a folder that is refused.
    refuse_overwriting(folder, files, inputs)
    deadline = time.monotonic() + _MAX_WAIT_S
    while lease.holder(folder / _LEASE) and time.monotonic() < deadline:
        time.sleep(_POLL_S)
    with lease.exclusive(folder / _LEASE, f"another report is being written in {folder}"):
        write_files(folder, files, inputs, digest)


def _digest(outcome: VerificationInput) -> str:
    """A digest of the outcome, and of the software that turns it into a report."""
    assert outcome.models is not None
    # Inference is timed afresh in every run, and a new timing is no reason for a new report.
    untimed = outcome._replace(models=outcome.models.drop(columns="inference_ms"))
    # The importance follows from the models and their validation storms, whose forecasts are in the digest.
    values = untimed._replace(measure_importance=None)
    fields = [_table_digest(field) if isinstance(field, pd.DataFrame) else field for field in values]
    return work_key("report", software.versions(), software.source_checksums(), fields)


def _table_digest(table: pd.DataFrame) -> tuple[list[str], str]:
    row_hashes = pd.util.hash_pandas_object(table, index=False).to_numpy()
    return list(table.columns), hashlib.sha256(row_hashes.tobytes()).hexdigest()
