"""Refuse a study whose guidance or fixes could not train or test its models, before anything is paid for.

`path` is the study file, which the messages name.
"""

from collections.abc import Collection
from pathlib import Path

from tcsys.core.errors import UserError, describe_unknown
from tcsys.models.aid_choice import forecast_aids
from tcsys.samples.splits import MIN_STORMS
from tcsys.study.inputs import Fold, StudyInputs
from tcsys.study.settings import StudySettings
from tcsys.tracks.tables import seasons_of
from tcsys.verify.inputs import refuse_without_stages


def check_fold(path: Path, inputs: StudyInputs, fold: Fold, guided_storms: set[str]) -> None:
    """`guided_storms` are those that the guidance has, or will have once WRF or CLIPER has run."""
    settings = inputs.settings
    _check_guidance(path, settings, fold, guided_storms)
    if inputs.fixes is not None and settings.models:
        usable_storms = set(inputs.fixes["storm"].unique())
        if _has_corrector(settings):
            usable_storms &= guided_storms
        _check_fixes(path, fold, usable_storms)
    if settings.tropical:
        refuse_without_stages(fold.test)


def check_aids(path: Path, inputs: StudyInputs, aids: Collection[str]) -> None:
    """The aids that the study names must be among `aids`, and it must be clear which one is corrected."""
    for key, named_aids in (("aid", inputs.aid), ("blend", inputs.blend)):
        for aid in named_aids:
            if aid not in aids:
                raise UserError(f"{path}: guidance.{key}: {describe_unknown('aid', aid, aids)}")
    corrects_one_aid = any(spec.corrects and spec.needs != "aids" for spec in inputs.settings.model_specs)
    aids = forecast_aids(aids)
    if corrects_one_aid and len(aids) > 1 and not inputs.aid:
        raise UserError(f"{path}: guidance.aid must name the aid to correct: one of {', '.join(aids)}")


def _check_guidance(path: Path, settings: StudySettings, fold: Fold, guided_storms: set[str]) -> None:
    """There must be guidance for a test storm, and for enough training storms if a corrector is trained."""
    source = "cases" if settings.runs_wrf else "guidance"
    where = f"fold {fold.number}" if fold.number else f"the test seasons, {seasons_of(fold.test)}"
    if guided_storms.isdisjoint(fold.test["storm"]):
        raise UserError(f"{path}: the study has no {source} for any storm in {where}")
    if _has_corrector(settings) and len(guided_storms.intersection(fold.train["storm"])) < MIN_STORMS:
        raise UserError(
            f"{path}: a corrector needs {source} for at least {MIN_STORMS} storms in {settings.split.train}"
        )


def _check_fixes(path: Path, fold: Fold, usable_storms: set[str]) -> None:
    """The fixes of the day must serve for training and for the test."""
    train_count = len(usable_storms.intersection(fold.train["storm"]))
    test_count = len(usable_storms.intersection(fold.test["storm"]))
    if train_count < MIN_STORMS or test_count == 0:
        raise UserError(
            f"{path}: fixes: they hold {train_count} of the storms that the models could be trained on, and "
            f"{test_count} of those to test; at least {MIN_STORMS} and 1 are needed"
        )


def _has_corrector(settings: StudySettings) -> bool:
    return any(spec.corrects for spec in settings.model_specs)
