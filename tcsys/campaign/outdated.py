"""Which finished cases came from another WRF build, or from analyses that have since been replaced."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tcsys.campaign import analyses
from tcsys.campaign.paths import CampaignPaths
from tcsys.campaign.state import CaseState
from tcsys.campaign.status import States
from tcsys.core.storage import read_record, read_scratch_record, work_key, write_record
from tcsys.site.settings import Site
from tcsys.wrf.case import AnalysisTime, Case

Provenance = Mapping[str, Any]


def same_build(one: Provenance, other: Provenance) -> bool:
    """Judged by the programs' checksums, or where one is not on record, by the images and versions that are."""
    if "wrf_checksum" in one and "wrf_checksum" in other:
        return bool(one["wrf_checksum"] == other["wrf_checksum"])
    return all(one[fact] == other[fact] for fact in ("image_digest", "wrf") if fact in one and fact in other)


def builds(states: Sequence[CaseState]) -> list[tuple[str, int]]:
    """The name of each WRF build that finished some of these cases, and how many."""
    groups: list[list[Provenance]] = []
    recorded = [state.provenance for state in states if state.state == "done"]
    # Those with a checksum found the groups, so that one without cannot join two builds.
    for provenance in sorted(recorded, key=lambda each: "wrf_checksum" not in each):
        if group := next((group for group in groups if same_build(group[0], provenance)), None):
            group.append(provenance)
        else:
            groups.append([provenance])
    return [(_build_name(group[0]), len(group)) for group in groups]


def of_another_build(states: States, present: Provenance) -> set[str]:
    """The keys of the finished cases that the `present` WRF did not run."""
    done = {entry.key: state.provenance for entry, state in states.items() if state.state == "done"}
    # A case of this build tells its version, which is all that some records have.
    checksum = present["wrf_checksum"]
    known = next((each for each in done.values() if each.get("wrf_checksum") == checksum), present)
    return {key for key, provenance in done.items() if not same_build(provenance, known)}


def _build_name(provenance: Provenance) -> str:
    title = provenance.get("wrf", "WRF").removeprefix("OUTPUT FROM ").removesuffix(" MODEL")
    checksum = provenance.get("wrf_checksum") or provenance.get("image_digest", "")
    return f"{title} ({checksum[:15]})" if checksum else str(title)


def replaced_analyses(
    cases: Sequence[Case], states: Sequence[CaseState], site: Site, paths: CampaignPaths
) -> set[str]:
    """The keys of the finished cases for one of whose times the site now holds other messages.

    Analyses that are gone do not count. Only files that were touched after a case began are read, and those once.
    """
    folder = site.data.get(cases[0].analyses)
    if not (folder and folder.is_dir()):
        return set()
    doubted: list[tuple[Case, AnalysisTime, str]] = []
    for case, state in zip(cases, states, strict=True):
        if state.state != "done" or not (used := read_record(paths.case(case.key).analyses)):
            continue
        for when in case.analysis_times:
            source: analyses.Source | None = used.get(when.valid.strftime(analyses.TIME_FORM))
            began = state.attempts[0].started.timestamp()
            if source and any(_touched(Path(file), folder, began) for file in source["files"]):
                doubted.append((case, when, source["checksum"]))
    if not doubted:
        return set()
    pieces, _ = analyses.open_archive(site, cases[0]).survey(when for _, when, _ in doubted)
    known = read_scratch_record(paths.checksums) or {}
    stamps = {when: work_key("conversion", analyses.file_stamps(own)) for when, own in pieces.items()}
    checksums = {stamp: known.get(stamp) or analyses.checksum(pieces[when]) for when, stamp in stamps.items()}
    if checksums != known:
        # The study's folder may be someone else's.
        with suppress(PermissionError):
            write_record(paths.checksums, checksums)
    return {case.key for case, when, used in doubted if when in stamps and checksums[stamps[when]] != used}


def _touched(file: Path, folder: Path, since: float) -> bool:
    """The change time, unlike the modification time, is not kept by `mv` or `rsync -a`."""
    if not (file.is_relative_to(folder) and file.exists()):
        return True
    return max(file.stat().st_ctime, file.lstat().st_ctime) > since
