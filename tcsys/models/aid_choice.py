"""Which of the guidance's aids a corrector takes."""

from collections.abc import Collection, Sequence

from tcsys.core.errors import UserError, describe_unknown
from tcsys.models.inputs import ModelInputs
from tcsys.models.spec import ModelSpec
from tcsys.tracks.aids import find_consensus, is_early, is_objective, is_operational_deck
from tcsys.tracks.tables import CARQ

_MAX_AIDS = 100
# Unless it is named, an aid is blended only if it has this share of the starts of the commonest aid.
_MIN_SHARE_OF_STARTS = 0.05


def choose_aids(spec: ModelSpec, inputs: ModelInputs, named: Sequence[str]) -> ModelInputs:
    """A corrector's training inputs, with the aid to correct or the aids to blend, given those that the user `named`.

    The aid to correct need not be named if the guidance has no other. Named aids are taken as they are. Otherwise a
    blend takes from a centre's a-decks only what a forecaster had at the start.
    """
    assert inputs.guidance is not None
    all_aids = sorted(inputs.guidance["model"].unique())
    for aid in named:
        if aid not in all_aids:
            raise UserError(describe_unknown("aid", aid, forecast_aids(all_aids)))
    if spec.needs != "aids":
        aids = list(named) or forecast_aids(all_aids)
        if len(aids) > 1:
            raise UserError(f"{spec.name} corrects one aid; name one of {', '.join(aids)}")
        return inputs._replace(aids=aids)

    late_aids: list[str] = []
    if named:
        aids = sorted(set(named))
    elif is_operational_deck(all_aids):
        objective_aids = [aid for aid in all_aids if is_objective(aid)]
        if not objective_aids:
            raise UserError(
                f"the guidance holds no model's forecasts, only {', '.join(all_aids)}; name those to blend"
            )
        aids = _common_aids(inputs, objective_aids)
        late_aids = [aid for aid in aids if not is_early(aid)]
    else:
        aids = _common_aids(inputs, all_aids)
    if len(aids) > _MAX_AIDS:
        raise UserError(f"{spec.name} takes at most {_MAX_AIDS} aids, not {len(aids)}; name those to use")
    may_start_from_consensus = len(aids) > 1 and (not named or inputs.fixes is not None)
    consensus = find_consensus(aids) if may_start_from_consensus else None
    return inputs._replace(aids=aids, late_aids=late_aids, consensus=consensus)


def forecast_aids(aids: Collection[str]) -> list[str]:
    """The aids without CARQ, which holds only fixes, unless there is no other."""
    return [aid for aid in aids if aid != CARQ] or list(aids)


def _common_aids(inputs: ModelInputs, aids: list[str]) -> list[str]:
    """Those of `aids` that forecast the training storms often enough to be blended, or all if none does."""
    guidance = inputs._replace(aids=aids).used_guidance()
    assert guidance is not None
    starts = guidance[guidance["lead"] > 0].drop_duplicates(["model", "storm", "init"])
    start_counts = starts["model"].value_counts()
    is_common = start_counts >= _MIN_SHARE_OF_STARTS * start_counts.max()
    return sorted(start_counts.index[is_common]) or aids
