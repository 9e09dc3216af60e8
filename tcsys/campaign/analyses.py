"""The analyses of a campaign: where each time's messages lie, and what a case's record says of those it used."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TypedDict

from tcsys.campaign.paths import CampaignPaths
from tcsys.core import grib
from tcsys.core.errors import UserError
from tcsys.core.grib import Piece
from tcsys.core.settings import Settings
from tcsys.core.storage import work_key
from tcsys.site.settings import Site
from tcsys.wrf.analyses.archives import Archive, Era5Archive, FnlArchive
from tcsys.wrf.analyses.gfs import GfsArchive
from tcsys.wrf.case import AnalysisTime, Case

TIME_FORM = "%Y-%m-%dT%H"


class Conversion(Settings):
    """The GRIB messages of one time, and the folder in which ungrib converts them for all the cases that use them.

    There are no `pieces` where the worker makes its own analyses.
    """

    pieces: Sequence[Piece]
    folder: Path


class Source(TypedDict):
    """What one time was converted from. The checksum is of its messages."""

    files: list[str]
    checksum: str


def open_archive(site: Site, case: Case) -> Archive:
    """The archive of this case's kind of analyses. A study's cases all have one kind, and one Vtable."""
    folder = site.data_folder(case.analyses)
    if not folder.is_dir():
        raise UserError(f"site.yaml: data.{case.analyses}: {folder} is not a folder")
    if case.analyses == "gfs":
        return GfsArchive(folder, case.templates)
    return FnlArchive(folder) if case.analyses == "fnl" else Era5Archive(folder)


def plan_conversions(
    cases: Iterable[Case], pieces: Mapping[AnalysisTime, list[Piece]], paths: CampaignPaths
) -> dict[str, dict[datetime, Conversion]]:
    """Each case's, by its key. A file that is replaced gets another folder, so its old conversion is never used."""
    stamps = {when: file_stamps(own) for when, own in pieces.items()}
    conversions = {}
    for case in cases:
        recipe: list[object] = [case.templates.vtable, case.templates.wps.get("ungrib")]
        if case.analyses == "idealised":
            recipe.append(case.model_dump(exclude={"templates", "member"}))
        conversions[case.key] = {
            when.valid: Conversion(
                pieces=pieces.get(when, ()),
                folder=paths.conversion(
                    f"{case.analyses}-{when.reference:%Y%m%d%H}-f{when.hour:03}-"
                    + work_key("conversion", recipe, stamps.get(when))
                ),
            )
            for when in case.analysis_times
        }
    return conversions


def file_stamps(pieces: Sequence[Piece]) -> list[object]:
    """Changes whenever the pieces' bytes may have."""
    files = {path: path.stat() for path in {piece.path for piece in pieces}}
    return [pieces, sorted((path, stat.st_size, stat.st_mtime_ns) for path, stat in files.items())]


def checksum(pieces: Iterable[Piece]) -> str:
    digest = hashlib.sha256()
    for block in grib.contents(pieces):
        digest.update(block)
    return f"sha256:{digest.hexdigest()}"
