"""Set several studies' models side by side, where the studies test the same storms against the same tracks."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import pandas as pd

from tcsys.core.sphere import distance_km
from tcsys.verify.common_sample import Rules
from tcsys.verify.inputs import VerificationInput

TOGETHER = "together"
_SAME_FIX_KM = 0.1


def joined(studies: Mapping[str, VerificationInput]) -> Iterator[VerificationInput]:
    """One subject for each group of two or more studies that can be compared."""
    groups: list[tuple[set[str], dict[str, VerificationInput]]] = []
    for name, study in studies.items():
        storms = set(study.forecasts["storm"].unique())
        for shared, members in groups:
            if shared & storms and _agree(study, next(iter(members.values())), shared & storms):
                shared.intersection_update(storms)
                members[name] = study
                break
        else:
            groups.append((storms, {name: study}))
    return (_join(members, storms) for storms, members in groups if len(members) > 1)


def _agree(one: VerificationInput, other: VerificationInput, storms: set[str]) -> bool:
    both = one.tracks[one.tracks["storm"].isin(storms)].merge(other.tracks, on=["storm", "time"])
    apart = distance_km(both["lat_x"], both["lon_x"], both["lat_y"], both["lon_y"])
    return bool(len(apart) and apart.max() < _SAME_FIX_KM)


def _join(studies: dict[str, VerificationInput], storms: set[str]) -> VerificationInput:
    """A name that stands for different forecasts gains its study's. The same forecasts are taken once."""
    versions: dict[str, dict[int, tuple[str, pd.DataFrame]]] = defaultdict(dict)
    digests = {}
    for name, study in studies.items():
        rows = study.forecasts[study.forecasts["storm"].isin(storms) & study.forecasts["seed"].isna()]
        for model, own in rows.drop(columns=["fold", "seed"]).groupby("model", sort=False, observed=True):
            positions = own[["storm", "init", "lead", "lat", "lon"]]
            digests[name, str(model)] = digest = int(pd.util.hash_pandas_object(positions, index=False).sum())
            versions[str(model)].setdefault(digest, (name, own))
    names = {
        (name, model): model if len(versions[model]) == 1 else f"{versions[model][digest][0]}: {model}"
        for (name, model), digest in digests.items()
    }
    parts = [
        own.assign(model=names[name, model]) for model in versions for name, own in versions[model].values()
    ]
    rules = [(new, old, name, studies[name].rules) for (name, old), new in names.items()]
    joint = Rules(
        models=list(dict.fromkeys(names.values())),
        kept=[new for new, old, _, own in rules if old in own.kept],
        guidance={
            new: names[name, own.guidance[old]]
            for new, old, name, own in rules
            if (name, own.guidance.get(old)) in names
        },
        ensembles={
            new: [names[name, member] for member in own.ensembles[old] if (name, member) in names]
            for new, old, name, own in rules
            if old in own.ensembles
        },
        basis={new: own.basis[old] for new, old, _, own in rules if old in own.basis},
    )
    leads = sorted({lead for study in studies.values() for lead in study.leads})
    notes = [f"On the {len(storms)} storms that all of these studies test. Their training data may differ."]
    notes += [f"{name}: {note}" for name, study in studies.items() for note in study.notes]
    tracks = next(iter(studies.values())).tracks
    title = f"{' and '.join(studies)} {TOGETHER}"
    return VerificationInput(pd.concat(parts, ignore_index=True), tracks, leads, joint, title, notes=notes)
