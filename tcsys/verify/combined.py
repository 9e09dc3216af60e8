"""Compare several studies' models with each other, where they test the same storms against the same best tracks."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import pandas as pd

from tcsys.core.sphere import distance_km
from tcsys.verify.inputs import VerificationInput
from tcsys.verify.rules import STUDY_SEPARATOR, ComparisonRules
from tcsys.verify.scores import VerificationResult

_SAME_FIX_KM = 0.1


@dataclass
class _StudyGroup:
    """Studies, by name, that can be compared, and the storms that they all test."""

    studies: dict[str, VerificationResult]
    storms: set[str]

    @property
    def tracks(self) -> pd.DataFrame:
        first_study = next(iter(self.studies.values()))
        return first_study.inputs.tracks

    @property
    def tropical(self) -> bool:
        return any(study.inputs.tropical for study in self.studies.values())


class _ModelVersion(NamedTuple):
    """One set of forecasts under a model's name, and the studies that have exactly these."""

    forecasts: pd.DataFrame
    studies: list[str]


def compare_studies(studies: Mapping[str, VerificationResult]) -> Iterator[VerificationResult]:
    """One result for each group of two or more studies that can be compared."""
    for group in _group_studies(studies):
        if len(group.studies) > 1:
            yield _verify_together(group)


def _group_studies(studies: Mapping[str, VerificationResult]) -> list[_StudyGroup]:
    """Put each study in the first group with which it shares test storms, their best tracks and the rule on stages."""
    groups: list[_StudyGroup] = []
    for name, study in studies.items():
        storms = set(study.test_forecasts["storm"].unique())
        for group in groups:
            common_storms = group.storms & storms
            if study.inputs.tropical != group.tropical:
                continue
            if common_storms and _same_best_tracks(study.inputs.tracks, group.tracks, common_storms):
                group.studies[name] = study
                group.storms = common_storms
                break
        else:
            groups.append(_StudyGroup(studies={name: study}, storms=storms))
    return groups


def _same_best_tracks(tracks: pd.DataFrame, other_tracks: pd.DataFrame, storms: set[str]) -> bool:
    """Whether two tables give these storms the same positions, at the times that both have.

    This asks more than `tracks.identity` does. Two agencies' tracks of one storm are the same storm, but errors
    measured against them cannot be compared.
    """
    pairs = tracks[tracks["storm"].isin(storms)].merge(other_tracks, on=["storm", "time"])
    apart_km = distance_km(pairs["lat_x"], pairs["lon_x"], pairs["lat_y"], pairs["lon_y"])
    return bool(len(apart_km) and apart_km.max() < _SAME_FIX_KM)


def _verify_together(group: _StudyGroup) -> VerificationResult:
    """Score all the group's models as one set.

    Forecasts that several studies have are taken once. Where one name stands for different forecasts, each version
    is named after the first study that has it.
    """
    forecasts_by_study = {
        name: _forecasts_by_model(study, group.storms) for name, study in group.studies.items()
    }
    tables = []
    new_names = {}
    for model, versions in _model_versions(forecasts_by_study).items():
        for version in versions:
            new_name = model if len(versions) == 1 else f"{version.studies[0]}{STUDY_SEPARATOR}{model}"
            tables.append(version.forecasts.assign(model=new_name))
            for study_name in version.studies:
                new_names[study_name, model] = new_name

    rules = []
    leads: set[int] = set()
    notes = [
        f"On the {len(group.storms)} storms that all of these studies test. Their training data may differ."
    ]
    for name, study in group.studies.items():
        rules.append(
            study.rules.renamed({model: new_names[name, model] for model in forecasts_by_study[name]})
        )
        leads.update(study.inputs.leads)
        notes += [f"{name}: {note}" for note in study.inputs.notes]
    inputs = VerificationInput(
        title=" and ".join(group.studies) + " together",
        tracks=group.tracks,
        forecasts=pd.concat(tables, ignore_index=True),
        leads=sorted(leads),
        notes=notes,
        provenance={},
        tropical=group.tropical,
        truth=next(iter(group.studies.values())).inputs.truth,
    )
    return VerificationResult(inputs, reduce(ComparisonRules.merged, rules))


def _forecasts_by_model(study: VerificationResult, storms: set[str]) -> dict[str, pd.DataFrame]:
    """The finished models' test forecasts of these storms."""
    forecasts = study.test_forecasts
    forecasts = forecasts[forecasts["storm"].isin(storms) & forecasts["seed"].isna()]
    by_model = forecasts.drop(columns=["fold", "seed"]).groupby("model", sort=False, observed=True)
    return {str(model): rows for model, rows in by_model}


def _model_versions(
    forecasts_by_study: Mapping[str, Mapping[str, pd.DataFrame]],
) -> dict[str, list[_ModelVersion]]:
    """For each model name, the different forecasts that the studies have under it."""
    by_digest: dict[str, dict[int, _ModelVersion]] = defaultdict(dict)
    for study_name, forecasts_by_model in forecasts_by_study.items():
        for model, forecasts in forecasts_by_model.items():
            positions = forecasts[["storm", "init", "lead", "lat", "lon"]]
            digest = int(pd.util.hash_pandas_object(positions, index=False).sum())
            version = by_digest[model].setdefault(digest, _ModelVersion(forecasts=forecasts, studies=[]))
            version.studies.append(study_name)
    return {model: list(versions.values()) for model, versions in by_digest.items()}
