"""Find the finished cases that came from another WRF build, or from analyses that have since been replaced."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tcsys.campaign import analyses
from tcsys.campaign.paths import CampaignPaths
from tcsys.campaign.state import CaseState, Provenance
from tcsys.campaign.status import States
from tcsys.core.grib import ByteRange
from tcsys.core.storage import read_record, read_scratch_record, work_key, write_record
from tcsys.site.settings import Site
from tcsys.wrf.case import AnalysisTime, Case

# "sha256:" and eight digits.
_SHOWN_CHECKSUM_CHARACTERS = 15


class _UsedAnalysis(NamedTuple):
    """One time of a finished case, with the checksum of the GRIB messages that the case ran on."""

    case_key: str
    time: AnalysisTime
    checksum: str


def count_by_build(states: Sequence[CaseState]) -> list[tuple[str, int]]:
    """Return the name of each WRF build that finished some of these cases, and how many it finished."""
    provenances = [state.provenance for state in states if state.state == "done"]
    # Records with a checksum go first and start the groups, so that one without cannot merge two builds.
    provenances.sort(key=lambda provenance: "wrf_checksum" not in provenance)
    groups: list[list[Provenance]] = []
    for provenance in provenances:
        for group in groups:
            if _is_same_build(group[0], provenance):
                group.append(provenance)
                break
        else:
            groups.append([provenance])
    return [(_build_name(group[0]), len(group)) for group in groups]


def cases_of_another_build(states: States, site_build: Provenance) -> set[str]:
    """Return the keys of the finished cases that the site's present WRF did not run."""
    provenances = {case.key: state.provenance for case, state in states.items() if state.state == "done"}
    # Some records have only WRF's version, which `site_build` lacks. A case that this build ran has both.
    for provenance in provenances.values():
        if provenance.get("wrf_checksum") == site_build["wrf_checksum"]:
            site_build = provenance
            break
    return {key for key, provenance in provenances.items() if not _is_same_build(provenance, site_build)}


def cases_with_replaced_analyses(
    cases: Sequence[Case], states: Sequence[CaseState], site: Site, paths: CampaignPaths
) -> set[str]:
    """Return the keys of the finished cases that ran on other GRIB messages than the site now has for their times.

    Analyses that have been deleted do not count. Only files that changed after a case began are read, and those once.
    """
    folder = site.data.get(cases[0].analyses)
    if not (folder and folder.is_dir()):
        return set()
    suspects: list[_UsedAnalysis] = []
    for case, state in zip(cases, states, strict=True):
        if state.state == "done":
            suspects += _analyses_in_changed_files(case, state, folder, paths)
    if not suspects:
        return set()
    archive = analyses.open_archive(site, cases[0])
    ranges_by_time, _ = archive.survey(suspect.time for suspect in suspects)
    checksums = _present_checksums(ranges_by_time, paths)
    return {
        suspect.case_key
        for suspect in suspects
        if suspect.time in checksums and checksums[suspect.time] != suspect.checksum
    }


def _is_same_build(first: Provenance, second: Provenance) -> bool:
    """Compare the checksums of wrf. Where one is not on record, compare the images and versions that are."""
    if "wrf_checksum" in first and "wrf_checksum" in second:
        return first["wrf_checksum"] == second["wrf_checksum"]
    shared_keys = {"image_digest", "wrf"} & first.keys() & second.keys()
    return all(first[key] == second[key] for key in shared_keys)


def _build_name(provenance: Provenance) -> str:
    version = provenance.get("wrf", "WRF").removeprefix("OUTPUT FROM ").removesuffix(" MODEL")
    checksum = provenance.get("wrf_checksum") or provenance.get("image_digest", "")
    return f"{version} ({checksum[:_SHOWN_CHECKSUM_CHARACTERS]})" if checksum else version


def _analyses_in_changed_files(
    case: Case, state: CaseState, archive_folder: Path, paths: CampaignPaths
) -> list[_UsedAnalysis]:
    records = read_record(paths.case(case.key).analyses)
    if not records:
        return []
    started = state.attempts[0].started.timestamp()
    suspects = []
    for time in case.analysis_times:
        record: analyses.AnalysisRecord | None = records.get(time.valid.strftime(analyses.TIME_KEY_FORMAT))
        if record and any(_may_have_changed(Path(file), archive_folder, started) for file in record["files"]):
            suspects.append(_UsedAnalysis(case_key=case.key, time=time, checksum=record["checksum"]))
    return suspects


def _may_have_changed(file: Path, archive_folder: Path, since: float) -> bool:
    if not (file.is_relative_to(archive_folder) and file.exists()):
        return True
    # The change time, unlike the modification time, is not kept by `mv` or `rsync -a`.
    return max(file.stat().st_ctime, file.lstat().st_ctime) > since


def _present_checksums(
    ranges_by_time: Mapping[AnalysisTime, list[ByteRange]], paths: CampaignPaths
) -> dict[AnalysisTime, str]:
    """Return the checksum of each time's messages. They are cached by the sizes and dates of their files."""
    old_cache = read_scratch_record(paths.checksums) or {}
    new_cache = {}
    checksums = {}
    for time, byte_ranges in ranges_by_time.items():
        cache_key = work_key("conversion", analyses.range_stamps(byte_ranges))
        checksums[time] = old_cache.get(cache_key) or analyses.checksum_of_ranges(byte_ranges)
        new_cache[cache_key] = checksums[time]
    if new_cache != old_cache:
        # The study's folder may be someone else's.
        with suppress(PermissionError):
            write_record(paths.checksums, new_cache)
    return checksums
