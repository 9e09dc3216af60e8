"""What is to be verified: forecasts, their truth, the rules of the comparison, and a study's records."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict, Unpack

import pandas as pd

from tcsys.core.errors import UserError, unknown
from tcsys.tracks.checked import checked_forecasts, checked_tracks
from tcsys.tracks.identity.matching import match_storms
from tcsys.tracks.tables import in_seasons
from tcsys.verify.basis import basis_by_model
from tcsys.verify.common_sample import Rules
from tcsys.verify.ensembles import find_ensembles, members_mean


class Options(TypedDict, total=False):
    """
    leads: score only these.
    history: score only starts with this many hours of best track behind them. 0 leaves out those before genesis.
    against: the raw guidance, for skill. It is never set aside.
    ensembles: each mean's members, as shell patterns. A mean that the forecasts lack is made.
    """

    leads: Sequence[int]
    history: int | None
    against: str | None
    ensembles: Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class VerificationInput:
    """`forecasts` are those under test, and `validation` those of the validation storms. Both may have `fold` and
    `seed`. `models`, `trials` and `cases` are a study's tables, as its outcome describes them.
    """

    forecasts: pd.DataFrame
    tracks: pd.DataFrame
    leads: Sequence[int]
    rules: Rules
    title: str = "Track forecast verification"
    validation: pd.DataFrame | None = None
    models: pd.DataFrame | None = None
    trials: pd.DataFrame | None = None
    cases: pd.DataFrame | None = None
    notes: Sequence[str] = ()
    provenance: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        forecasts: pd.DataFrame,
        tracks: pd.DataFrame,
        seasons: str | None = None,
        models: Sequence[str] = (),
        **options: Unpack[Options],
    ) -> "VerificationInput":
        """Check a caller's tables and choices, which are those of `score`."""
        if strange := sorted(options.keys() - Options.__annotations__.keys()):
            raise UserError(unknown("option", strange[0], Options.__annotations__))
        leads, against, history = options.get("leads", ()), options.get("against"), options.get("history")
        forecasts, tracks = checked_forecasts(forecasts), checked_tracks(tracks)
        forecasts = forecasts.drop(columns=["fold", "seed"], errors="ignore").astype({"model": "str"})
        forecasts = match_storms(forecasts, tracks)
        present = list(forecasts["model"].unique())
        members = find_ensembles(present, options.get("ensembles", {}))
        if means := [name for name in members if name not in present]:
            made = (members_mean(forecasts, name, members[name]) for name in means)
            forecasts, present = pd.concat([forecasts, *made], ignore_index=True), [*present, *means]
        if missing := [name for name in [*models, *filter(None, [against])] if name not in present]:
            raise UserError(unknown("model", missing[0], present))
        offered = sorted(forecasts["lead"].unique().tolist())
        if absent := [lead for lead in leads if lead not in offered]:
            raise UserError(
                f"no forecast has a lead of {absent[0]} h; there are {', '.join(map(str, offered))}"
            )
        if seasons is not None:
            tracks = in_seasons(tracks, seasons)
            # With no storm in common, the refusal below wants an example of each side.
            if (wanted := forecasts["storm"].isin(tracks["storm"].unique())).any():
                forecasts = forecasts[wanted]
        if history is not None:
            genesis = tracks.groupby("storm")["time"].min().reindex(forecasts["storm"]).to_numpy()
            forecasts = forecasts[~(forecasts["init"] - genesis < pd.Timedelta(hours=history))]
            if forecasts.empty:
                raise UserError(f"no start has {history} h of best track behind it")
        order = list(dict.fromkeys(models)) or present
        guidance = dict.fromkeys(order, against) if against else {}
        rules = Rules(order, models, guidance, members, basis_by_model(forecasts))
        return cls(forecasts, tracks, sorted(set(leads)) or offered, rules)

    def refuse_unverified(self, scores: pd.DataFrame) -> None:
        """A campaign's storms are the tracks' own, and its report says how its cases ended, so it is not refused."""
        running = self.models is not None and (self.models["state"] == "running").any()
        if scores.empty and len(self.forecasts) and not running and self.cases is None:
            raise UserError(
                "no forecast has a best-track fix at its valid time. Check the seasons, and that both name "
                f"storms alike: the forecasts have {self.forecasts['storm'].iloc[-1]!r}, and the tracks "
                f"{self.tracks['storm'].iloc[-1]!r}"
            )
