"""What a reader of the tables must be told about how they were made: each row's basis, and the notes below."""

import pandas as pd

from tcsys.campaign import outdated
from tcsys.campaign.campaign import Campaign
from tcsys.campaign.settings import WrfRun
from tcsys.study.settings import StudySettings
from tcsys.tracks.tables import in_seasons, seasons_of
from tcsys.wrf.physics import nudged_grids

IDEALISED = "idealised"
_RETRY_COMMAND = "'tcsys campaign retry STUDY --outdated'"


def basis(run: WrfRun) -> str:
    """The label on every row that comes from a campaign. A true forecast has none."""
    domain_is_observed = run.domain.rule == "observed"
    if run.analyses == "gfs":
        return "observed domain, drawn round the track that the storm took" if domain_is_observed else ""
    label = "hindcast"
    if run.analyses == IDEALISED:
        label = f"{IDEALISED} (synthetic analyses; no claim of skill)"
    if nudged := _nudged_members(run):
        whose = "" if len(nudged) == len(run.members) else "partly "
        label += f", {whose}nudged to later analyses"
    if domain_is_observed:
        label += ", in a domain drawn round the observed track"
    return label


def notes(settings: StudySettings, tracks: pd.DataFrame, cases: pd.DataFrame | None) -> list[str]:
    """The notes on a study's split and guidance. `cases` is the campaign's status table, or None if it has none."""
    split_notes = _split_notes(settings, tracks)
    if cases is not None:
        return [
            *_wrf_warnings(settings.wrf, cases),
            *split_notes,
            *_hindsight_notes(settings.wrf),
            _case_counts_note(cases),
        ]
    if settings.corrects_cliper:
        return [*split_notes, "No WRF was run. The correctors' guidance is CLIPER."]
    return [*split_notes, "No WRF was run."]


def campaign_notes(campaign: Campaign) -> list[str]:
    """Notes if the finished cases came from several builds of WRF, or from analyses that have since been replaced."""
    lines = []
    states = list(campaign.planned_states().values())
    case_counts = outdated.count_by_build(states)
    if len(case_counts) > 1:
        counts_text = "; ".join(f"{count} from {name}" for name, count in case_counts)
        lines.append(
            f"The WRF cases come from {len(case_counts)} builds: {counts_text}. "
            f"{_RETRY_COMMAND} redoes those of any but the site's."
        )
    if case_keys := sorted(campaign.replaced_analyses()):
        lines.append(
            f"{len(case_keys)} WRF cases, such as {case_keys[0]}, ran on analyses that have since been replaced. "
            f"{_RETRY_COMMAND} redoes them."
        )
    if kept_cases := [kept for kept in campaign.kept_cases() if kept.changed_settings]:
        names = ", ".join(sorted({name for kept in kept_cases for name in kept.changed_settings}))
        lines.append(
            f"{len(kept_cases)} WRF cases were run by tcsys 0.1.0, which used other settings than these namelists give "
            f"now: {names}. {_RETRY_COMMAND} redoes them."
        )
    return lines


def _nudged_members(run: WrfRun) -> list[str]:
    templates = run.member_templates()
    return [name for name in templates if nudged_grids(templates[name].wrf, run.choices.grid_count)]


def _split_notes(settings: StudySettings, tracks: pd.DataFrame) -> list[str]:
    split = settings.split
    if not split.train:
        return ["No model was trained."]
    # The tracks may not reach as far as the study asks.
    train_seasons = seasons_of(in_seasons(tracks, split.train))
    test_seasons = seasons_of(in_seasons(tracks, split.test))
    if split.folds:
        method = (
            f"The storms of {test_seasons} were dealt at random into {split.folds} folds. Each fold was tested by "
            "models trained on the others, which include later storms."
        )
    elif split.rolling:
        method = (
            f"Each season of {test_seasons} was tested by models trained on {train_seasons} "
            "and the test seasons before it."
        )
    else:
        method = f"Tested on {test_seasons}, and trained on {train_seasons}."
    return [
        f"{method} Unless a note says otherwise, the latest {split.validation_share:.0%} of the training storms "
        "chose the settings and the epoch.",
    ]


def _wrf_warnings(run: WrfRun, cases: pd.DataFrame) -> list[str]:
    """The notes that must be read before all others."""
    lines = []
    has_ended = cases["state"].isin(["done", "failed"])
    if unfinished_count := (~has_ended).sum():
        lines.append(
            f"UNFINISHED: {unfinished_count} of the {len(cases)} WRF cases have not ended, and are not scored."
        )
    if run.analyses == IDEALISED:
        lines.append(
            "IDEALISED: WRF ran on a synthetic vortex in a uniform flow. This table shows no forecast skill."
        )
    return lines


def _hindsight_notes(run: WrfRun) -> list[str]:
    """What the WRF runs knew of the time after their start."""
    lines = []
    if run.analyses == "gfs":
        lines.append(
            "Each WRF run is driven by the GFS cycle at its start, and by no later weather. Like GFS's own track, "
            "it would be at hand some hours after that start. The best track at the start places its domain."
        )
    elif run.analyses != IDEALISED:
        lines.append(
            f"The WRF runs are hindcasts: {run.analyses.upper()} analyses from after each start drive their "
            "boundaries. Do not rank them or their correctors against operational forecasts."
        )
    if nudged := _nudged_members(run):
        target = (
            "that cycle's forecast"
            if run.analyses == "gfs"
            else "later analyses, which hold the storm's track,"
        )
        lines.append(
            f"WRF was nudged towards {target} within its domain. The members that were: {', '.join(nudged)}."
        )
    if run.domain.rule == "observed":
        lines.append("Each domain was drawn round the observed track, which tells WRF where the storm went.")
    return lines


def _case_counts_note(cases: pd.DataFrame) -> str:
    counts = {
        "failed": (cases["state"] == "failed").sum(),
        "lost the storm": (cases["track"] == "lost").sum(),
        "saw it leave the domain": (cases["track"] == "left the domain").sum(),
        "needed a shorter time step": (cases["repair"] != "").sum(),
    }
    if nest_count := (cases["nests"] != "").sum():
        counts["had a nest that lost the storm or stopped at the edge"] = nest_count
    counts_text = ", ".join(f"{count} {event}" for event, count in counts.items())
    return f"Of {len(cases)} WRF cases in all seasons, {counts_text}; cases.csv lists them."
