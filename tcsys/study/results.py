"""A study's last stage: score its forecasts, and write the tables and the report."""

import hashlib
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pandas as pd

from tcsys.core import lease
from tcsys.core.storage import work_key
from tcsys.study.outcome import Outcome
from tcsys.study.paths import StudyPaths
from tcsys.tracks.tables import FORECAST_COLUMNS, FORECAST_EXTRAS
from tcsys.verify.assessment import Assessment
from tcsys.verify.basis import basis_by_model
from tcsys.verify.combined import joined
from tcsys.verify.common_sample import OWN, Rules
from tcsys.verify.ensembles import find_ensembles
from tcsys.verify.inputs import VerificationInput
from tcsys.verify.long_csv import long_csv
from tcsys.verify.report import folder, software
from tcsys.verify.report.folder import REPORT_FILES

_LEASE = ".report.lease"
# Another writer needs only a moment, since it has drawn its report before it takes the lease.
_WAIT_S = 30


def refuse_to_overwrite(paths: StudyPaths, inputs: Iterable[str]) -> None:
    """Refuse if results/ has an input, or a file that no report wrote, where a report might put one of its own."""
    folder.refuse_loss(paths.result(folder.PAGE).parent, REPORT_FILES, inputs)


def write(outcome: Outcome, paths: StudyPaths, inputs: Sequence[str] = ()) -> pd.DataFrame:
    """Write the files under results/, unless they are of this very outcome, and return the score table.

    `inputs` are the paths that the study reads, none of whose files is ever replaced or removed.
    """
    results = paths.result(folder.PAGE).parent
    digest = _digest(outcome)
    if folder.holds(results, digest):
        return pd.read_parquet(results / "scores.parquet")
    # Matplotlib is slow to import, and an unchanged study draws nothing.
    from tcsys.verify.report import make_report

    subject = _subject(outcome)
    scores, contents = make_report({outcome.title: Assessment(subject)})
    finished = subject.forecasts[subject.forecasts["seed"].isna()]
    extras = [name for name in FORECAST_EXTRAS if name in finished and finished[name].notna().any()]
    contents = {"forecasts.csv": long_csv(finished[FORECAST_COLUMNS + extras])} | contents
    _write_alone(results, contents, inputs, digest)
    return scores


def combine(outcomes: Mapping[str, Outcome], results: Path, inputs: Sequence[str] = ()) -> pd.DataFrame:
    """Write one report on these studies, by name, and return their score tables with a `study` column."""
    from tcsys.verify.report import make_report

    studies = {name: _subject(outcome) for name, outcome in outcomes.items()}
    parts = {each.title: each for each in joined(studies)} | studies
    scores, contents = make_report({name: Assessment(each) for name, each in parts.items()})
    _write_alone(results, contents, inputs)
    return scores


def _write_alone(
    results: Path, contents: Mapping[str, bytes], inputs: Sequence[str], digest: str = ""
) -> None:
    """`tcsys report` may run beside `tcsys run`, so a second writer waits for the first."""
    # A folder that is refused gains no lease either.
    folder.refuse_loss(results, contents, inputs)
    deadline = time.monotonic() + _WAIT_S
    while lease.holder(results / _LEASE) and time.monotonic() < deadline:
        time.sleep(0.1)
    with lease.exclusive(results / _LEASE, f"another report is being written in {results}"):
        folder.write_files(results, contents, inputs, digest)


def _subject(outcome: Outcome) -> VerificationInput:
    forecasts, models = outcome.forecasts, outcome.models
    test, validation = (forecasts[forecasts["split"] == split] for split in ("test", "validation"))
    present, own = list(test["model"].unique()), list(models["model"])
    aids = [name for name in present if name.removesuffix(OWN) not in own]
    order = [*aids, *(name + end for name in own for end in ("", OWN) if name + end in present)]
    corrects = dict(zip(own, models["corrects"], strict=True))
    guidance = {
        name: str(aid) for name in order if (aid := corrects.get(name.removesuffix(OWN))) in set(order)
    }
    rules = Rules(
        models=order,
        # A campaign has far fewer starts than a forecaster, and is what the study is about.
        kept=aids if outcome.cases is not None else (),
        guidance=guidance,
        ensembles=find_ensembles(aids, {}),
        basis=basis_by_model(test),
    )
    return VerificationInput(
        test,
        outcome.tracks,
        outcome.leads,
        rules,
        outcome.title,
        validation,
        models,
        outcome.trials,
        outcome.cases,
        outcome.notes,
        outcome.provenance,
    )


def _digest(outcome: Outcome) -> str:
    """Of the outcome, and of the software that turns it into a report."""
    # Inference is timed afresh in every run, and the first timing is as good.
    untimed = outcome._replace(models=outcome.models.drop(columns="inference_ms"))
    parts = [_table_digest(part) if isinstance(part, pd.DataFrame) else part for part in untimed]
    return work_key("report", software.versions(), software.source_checksums(), parts)


def _table_digest(table: pd.DataFrame) -> tuple[list[str], str]:
    rows = pd.util.hash_pandas_object(table, index=False).to_numpy()
    return list(table.columns), hashlib.sha256(rows.tobytes()).hexdigest()
