"""What a reader of the tables must be told about how they were made."""

import pandas as pd

from tcsys.campaign import outdated
from tcsys.campaign.campaign import Campaign
from tcsys.campaign.plan import WrfRun
from tcsys.study.settings import StudySettings
from tcsys.tracks.tables import in_seasons, seasons_of

IDEALISED = "idealised"
_RETRY = "'tcsys campaign retry STUDY --outdated'"


def basis(run: WrfRun) -> str:
    """The label on every row that comes from a campaign. A true forecast has none."""
    observed = run.domain.rule == "observed"
    if run.analyses == "gfs":
        return "observed domain, drawn round the track that the storm took" if observed else ""
    label = (
        f"{IDEALISED} (synthetic analyses; no claim of skill)" if run.analyses == IDEALISED else "hindcast"
    )
    return f"{label}, in a domain drawn round the observed track" if observed else label


def notes(settings: StudySettings, tracks: pd.DataFrame, cases: pd.DataFrame | None) -> list[str]:
    lines = _split_notes(settings, tracks)
    if cases is None:
        cliper = settings.guidance and settings.guidance.source == "cliper"
        return [*lines, "No WRF was run." + " The correctors' guidance is CLIPER." * bool(cliper)]
    if settings.wrf.analyses == IDEALISED:
        lines.insert(
            0,
            "IDEALISED: WRF ran on a synthetic vortex in a uniform flow. This table shows no forecast skill.",
        )
    elif settings.wrf.analyses == "gfs":
        lines.append(
            "Each WRF run is driven by the GFS cycle at its start, and by no later weather. Like GFS's own track, "
            "it would be at hand some hours after that start. The best track at the start places its domain."
        )
    else:
        lines.append(
            f"The WRF runs are hindcasts: {settings.wrf.analyses.upper()} analyses from after each start drive their "
            "boundaries. Do not rank them or their correctors against operational forecasts."
        )
    if settings.wrf.domain.rule == "observed":
        lines.append("Each domain was drawn round the observed track, which tells WRF where the storm went.")
    if unfinished := (~cases["state"].isin(["done", "failed"])).sum():
        lines.insert(
            0, f"UNFINISHED: {unfinished} of the {len(cases)} WRF cases have not ended, and are not scored."
        )
    counts = {
        "failed": (cases["state"] == "failed").sum(),
        "lost the storm": (cases["track"] == "lost").sum(),
        "saw it leave the domain": (cases["track"] == "left the domain").sum(),
        "needed a shorter time step": (cases["repair"] != "").sum(),
    }
    told = ", ".join(f"{count} {what}" for what, count in counts.items())
    return [*lines, f"Of {len(cases)} WRF cases in all seasons, {told}; cases.csv lists them."]


def campaign_notes(campaign: Campaign) -> list[str]:
    """Whether the finished cases came from one WRF, and from the analyses that the site has now."""
    lines = []
    if len(builds := outdated.builds(list(campaign.planned_states().values()))) > 1:
        counts = "; ".join(f"{count} from {name}" for name, count in builds)
        lines.append(
            f"The WRF cases come from {len(builds)} builds: {counts}. {_RETRY} redoes those of any but the site's."
        )
    if replaced := sorted(campaign.replaced_analyses()):
        lines.append(
            f"{len(replaced)} WRF cases, such as {replaced[0]}, ran on analyses that have since been replaced. "
            f"{_RETRY} redoes them."
        )
    return lines


def _split_notes(settings: StudySettings, tracks: pd.DataFrame) -> list[str]:
    split = settings.split
    if not split.train:
        return ["No model was trained."]
    # The tracks may not reach as far as the study asks.
    train, test = (seasons_of(in_seasons(tracks, part)) for part in (split.train, split.test))
    how = (
        f"The storms of {test} were dealt at random into {split.folds} folds. Each fold was tested by models trained "
        "on the others, which include later storms."
        if split.folds
        else f"Tested on {test}, and trained on {train}."
    )
    return [
        f"{how} The latest {split.validation_share:.0%} of the training storms chose the settings and the epoch.",
        "Storm histories come from best tracks, which are revised after the season.",
    ]
