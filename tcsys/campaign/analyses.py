"""The analyses that drive a campaign: the GRIB messages of each time, and the folder where ungrib converts them."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TypedDict

from tcsys.campaign.paths import CampaignPaths
from tcsys.core import grib
from tcsys.core.errors import UserError
from tcsys.core.grib import ByteRange
from tcsys.core.settings import Settings
from tcsys.core.storage import work_key
from tcsys.site.settings import Site
from tcsys.wrf.analyses.archives import Era5Archive, FnlArchive, GribArchive
from tcsys.wrf.analyses.gfs import GfsArchive
from tcsys.wrf.case import AnalysisTime, Case

# How a valid time is written as a key of a case's analyses.json.
TIME_KEY_FORMAT = "%Y-%m-%dT%H"


class Conversion(Settings):
    """The GRIB messages of one time, and the folder in which ungrib converts them for all the cases that use them.

    `byte_ranges` is empty for idealised analyses and in a rehearsal, where no archive is read.
    """

    byte_ranges: Sequence[ByteRange]
    folder: Path


class AnalysisRecord(TypedDict):
    """The GRIB files that one time was converted from, and the checksum of the messages that were used."""

    files: list[str]
    checksum: str


def open_archive(site: Site, case: Case) -> GribArchive:
    """Open the site's archive of this case's kind of analyses. A study's cases all have one kind, and one Vtable."""
    folder = site.data_folder(case.analyses)
    if not folder.is_dir():
        raise UserError(f"site.yaml: data.{case.analyses}: {folder} is not a folder")
    if case.analyses == "gfs":
        return GfsArchive(folder, case.templates)
    if case.analyses == "fnl":
        return FnlArchive(folder)
    return Era5Archive(folder)


def plan_conversions(
    cases: Iterable[Case], ranges_by_time: Mapping[AnalysisTime, list[ByteRange]], paths: CampaignPaths
) -> dict[str, dict[datetime, Conversion]]:
    """Return the conversions that the cases need, by case key and then by valid time.

    A folder is named after all that determines its contents. So cases share a conversion where they can, and the
    old conversion of a GRIB file that has been replaced is never used.
    """
    stamps = {time: range_stamps(byte_ranges) for time, byte_ranges in ranges_by_time.items()}
    conversions: dict[str, dict[datetime, Conversion]] = {}
    for case in cases:
        ungrib_settings: list[object] = [case.templates.vtable, case.templates.wps.get("ungrib")]
        if case.analyses == "idealised":
            # Idealised analyses are made from the case itself.
            ungrib_settings.append(case.model_dump(exclude={"templates", "member"}))
        conversions[case.key] = {}
        for time in case.analysis_times:
            digest = work_key("conversion", ungrib_settings, stamps.get(time))
            name = f"{case.analyses}-{time.reference:%Y%m%d%H}-f{time.hour:03}-{digest}"
            conversions[case.key][time.valid] = Conversion(
                byte_ranges=ranges_by_time.get(time, ()), folder=paths.conversion(name)
            )
    return conversions


def range_stamps(byte_ranges: Sequence[ByteRange]) -> list[object]:
    """Return the byte ranges with their files' sizes and dates, which change whenever their bytes may have."""
    files = {byte_range.path for byte_range in byte_ranges}
    stats = {file: file.stat() for file in files}
    return [byte_ranges, sorted((file, stat.st_size, stat.st_mtime_ns) for file, stat in stats.items())]


def checksum_of_ranges(byte_ranges: Iterable[ByteRange]) -> str:
    digest = hashlib.sha256()
    for block in grib.read_blocks(byte_ranges):
        digest.update(block)
    return f"sha256:{digest.hexdigest()}"
