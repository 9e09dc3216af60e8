"""Download the tracks and analyses that a study needs and the site lacks."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from tcsys.campaign.analyses import open_archive
from tcsys.core.console import say
from tcsys.core.errors import CaseFailure, UserError
from tcsys.samples.extras import CUBE_HOURS
from tcsys.site.settings import Site
from tcsys.study.download import Download, download_all
from tcsys.study.settings import SITE_DATA_PREFIX, StudySettings
from tcsys.study.study import Study
from tcsys.tracks.read import read_tracks
from tcsys.wrf.analyses import archives, gfs, gfs_index
from tcsys.wrf.case import AnalysisTime, Case, Templates
from tcsys.wrf.vtable import Vtable

# FNL is in GRIB1 before this time.
_FNL_GRIB2_START = datetime(2007, 12, 6, 12)
_RESUME_REMEDY = "Run this again to resume; the addresses are under `downloads` in site.yaml"


def fetch(study: Study) -> int:
    """Download what is missing, and return the number of files."""
    count = 0
    # The tracks come first, since they decide the analysis times.
    if not study.tracks_override:
        for path in study.settings.tracks:
            if path == f"{SITE_DATA_PREFIX}cma":
                count += _fetch_cma_tracks(study)
            elif path in (f"{SITE_DATA_PREFIX}jma", f"{SITE_DATA_PREFIX}ibtracs"):
                count += _fetch_track_archive(study.site, path.removeprefix(SITE_DATA_PREFIX))
    if study.settings.runs_wrf and study.settings.wrf.analyses != "idealised":
        count += _fetch_analyses(study)
    say(f"Downloaded {count} files. The study's tracks and analyses are all there.")
    return count


def _fetch_track_archive(site: Site, name: str) -> int:
    """JMA's tracks and IBTrACS are each one file, which is fetched only if the site has none."""
    folder = site.data_folder(name)
    if folder.is_file() or _has_files(folder):
        return 0
    url = getattr(site.downloads, name)
    return _download_or_explain(site, [_track_download(url, folder)], _RESUME_REMEDY)


def _fetch_cma_tracks(study: Study) -> int:
    """CMA's tracks are a file for each season. If the site names one file and not a folder, none is added."""
    site = study.site
    folder = site.data_folder("cma")
    if folder.is_file():
        return 0
    seasons = _named_seasons(study.settings)
    if _has_files(folder):
        seasons -= set(read_tracks(folder)["season"])
    elif not seasons:
        raise UserError(f"{study.path} names no seasons, so put CMA's tracks in {folder} yourself")
    downloads = [_track_download(site.downloads.cma.format(year=year), folder) for year in sorted(seasons)]
    remedy = (
        "CMA's site turns scripts away. Download CMABSTdata.rar from tcdata.typhoon.org.cn in a browser, and "
        f"unpack it into {folder}; or use `tracks: site:ibtracs` with `agency: cma`"
    )
    return _download_or_explain(site, downloads, remedy)


def _has_files(folder: Path) -> bool:
    """Hidden files, such as unfinished downloads, do not count."""
    return any(folder.glob("[!.]*"))


def _track_download(url: str, folder: Path) -> Download:
    file_name = url.rpartition("/")[2]
    return Download(urls=[url], target=folder / file_name, check=read_tracks)


def _named_seasons(settings: StudySettings) -> set[int]:
    """The seasons of the study's split and of its cases."""
    seasons: set[int] = set()
    for starts in settings.cases.starts.values():
        seasons.update(start.year for start in starts)
    for span in (settings.split.span, settings.cases.seasons):
        if span:
            seasons.update(range(span.first, span.last + 1))
    return seasons


def _fetch_analyses(study: Study) -> int:
    site = study.site
    kind = study.settings.wrf.analyses
    folder = site.data_folder(kind)
    folder.mkdir(parents=True, exist_ok=True)
    cases = study.campaign().cases
    needed_times = _analysis_times(study.settings, cases)
    _, missing_times = open_archive(site, cases[0]).survey(needed_times)
    if missing_times and kind == "era5":
        days = " ".join(sorted({f"{when.valid:%Y-%m-%d}" for when in missing_times}))
        raise UserError(
            f"ERA5 needs your own account at the Climate Data Store. {folder} lacks these days: {days}"
        )
    if kind == "gfs":
        downloads = [_gfs_download(site, folder, when, cases[0].templates) for when in missing_times]
    else:
        downloads = [_fnl_download(site, folder, when) for when in missing_times]
    return _download_or_explain(site, downloads, _RESUME_REMEDY)


def _analysis_times(settings: StudySettings, cases: Sequence[Case]) -> set[AnalysisTime]:
    """The times of the analyses that drive these cases, and of any that the study's cubes are cut from."""
    times = {when for case in cases for when in case.analysis_times}
    if settings.needs_cubes and not settings.cubes.paths:
        # The cube models also read the analyses of the day before each start.
        cube_times = {case.init + timedelta(hours=hours) for case in cases for hours in CUBE_HOURS}
        times.update(AnalysisTime(time, time) for time in cube_times)
    return times


def _download_or_explain(site: Site, downloads: list[Download], remedy: str) -> int:
    """`download_all`, with `remedy` added to the message if it fails."""
    try:
        return download_all(downloads, site.downloads.parallel)
    except UserError as error:
        raise UserError(f"{error}. {remedy}") from None


def _fnl_download(site: Site, folder: Path, when: AnalysisTime) -> Download:
    time = when.valid
    edition = 2 if time >= _FNL_GRIB2_START else 1
    return Download(
        urls=[site.downloads.fnl.format(time=time, edition=edition)],
        target=folder / f"{time:%Y}" / f"fnl_{time:%Y%m%d_%H}_00.grib{edition}",
        check=_as_download_check(partial(archives.find_analysis, when=when)),
    )


def _gfs_download(site: Site, folder: Path, when: AnalysisTime, templates: Templates) -> Download:
    """Only the GRIB messages that the Vtable names are fetched, if the server has an index of them."""
    cycle = when.reference
    return Download(
        urls=[address.format(cycle=cycle, hour=when.hour) for address in site.downloads.gfs],
        # No producer uses this name, so a file of some messages never replaces a whole one.
        target=folder / f"{cycle:%Y/%Y%m%d%H}" / f"gfs.{cycle:%Y%m%d%H}.f{when.hour:03}.wps.grib2",
        check=_as_download_check(partial(gfs.find_hour, when=when, templates=templates)),
        select=partial(gfs_index.byte_ranges, vtable=Vtable(templates)),
    )


def _as_download_check(find_analysis: Callable[[Path], object]) -> Callable[[Path], None]:
    """Turn the CaseFailure with which a file is found to lack its analysis into the UserError of a bad download."""

    def check(path: Path) -> None:
        try:
            find_analysis(path)
        except CaseFailure as failure:
            raise UserError(failure.detail) from None

    return check
