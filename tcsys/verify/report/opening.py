"""The sentences with which a report opens: its result, and what that result is on."""

import pandas as pd

from tcsys.tracks.tables import seasons_of
from tcsys.verify.bootstrap import MIN_STORMS
from tcsys.verify.breakdowns import basins
from tcsys.verify.lead_errors import LeadErrors
from tcsys.verify.report.presentation import Presentation, list_names
from tcsys.verify.significance import BEST, TIED


def opening(shown: Presentation) -> list[str]:
    """Two paragraphs, or none if there is no common sample."""
    sample = shown.headline_sample
    if sample is None:
        return []
    scores = shown.result.scores
    scores = scores[scores["lead"] == sample.lead].set_index("model").loc[shown.ranking]
    rivals_by_basis = [rivals for _, rivals in scores.groupby("basis", sort=False)]
    first, *others = rivals_by_basis
    sentences = [f"At {sample.lead} h, {_describe_leader(shown, first)}.", _describe_skill(shown, first)]
    if others:
        leaders = "; ".join(_describe_leader(shown, rivals) for rivals in others)
        sentences.append(f"On another basis, and so not ranked against it, {leaders}.")
    return [" ".join(filter(None, sentences)), _describe_sample(shown, sample)]


def _describe_leader(shown: Presentation, rivals: pd.DataFrame) -> str:
    """`rivals` are the scores of the models of one basis, by name, with the least error first."""
    leader = rivals.iloc[0]
    name = shown.label(rivals.index[0])
    error = f"{leader['tpe_km']:.1f} km"
    if len(rivals) == 1:
        return f"{name} has a mean position error of {error}"
    text = f"{name} has the lowest mean position error of {len(rivals)} models, {error}"
    if leader["rank"] == BEST:
        return f"{text}, and is significantly better than the rest"
    if leader["rank"] == TIED:
        tied = [shown.labels.name(model) for model in rivals.index[rivals["rank"] == TIED][1:]]
        return f"{text}, but is not significantly better than {list_names(tied, 'or')}"
    return f"{text}, but a test of that needs {MIN_STORMS} storms"


def _describe_skill(shown: Presentation, rivals: pd.DataFrame) -> str:
    """The leader's skill against its guidance, or else against CLIPER."""
    model = rivals.index[0]
    row = rivals.iloc[0]
    for kind in ("guidance", "cliper"):
        if pd.isna(row[f"skill_{kind}_pct"]):
            continue
        reference = shown.rules.references[kind][model]
        text = f"Its skill against {shown.labels.name(reference)} is {row[f'skill_{kind}_pct']:z.1f}%"
        if pd.notna(row[f"skill_{kind}_low_pct"]):
            text += (
                f" (95% interval {row[f'skill_{kind}_low_pct']:z.1f} to {row[f'skill_{kind}_high_pct']:z.1f})"
            )
        if row[f"n_skill_{kind}"] != row["n"]:
            text += f", on all {row[f'n_skill_{kind}']:,} samples that those two have"
        if not shown.rules.same_basis(model, reference):
            text += ", but they differ in basis, so that is not a fair contest"
        return f"{text}."
    return ""


def _describe_sample(shown: Presentation, sample: LeadErrors) -> str:
    inputs = shown.result.inputs
    fixes = sample.best_tracks.fixes
    fixes = fixes[fixes["storm"].isin(fixes["storm"].iloc[sample.fix_rows].unique())]
    first_fixes = fixes.drop_duplicates("storm")
    where = basins(first_fixes["lat"].to_numpy(), first_fixes["lon"].to_numpy())
    truth = f"the best tracks in {inputs.truth}" if inputs.truth else "the best tracks"
    stages = "while tropical or subtropical" if inputs.tropical else "at all stages"
    return (
        f"That is on {_count(len(sample), 'common sample')} from {_count(len(first_fixes), 'storm')} of "
        f"{seasons_of(fixes)} that formed in the {list_names(where, 'or')}, {stages}. The truth is {truth}."
    )


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")
