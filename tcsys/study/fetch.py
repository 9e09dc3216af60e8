"""Download the tracks and analyses that a study needs and the site lacks."""

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from tcsys.campaign.analyses import open_archive
from tcsys.core.console import say
from tcsys.core.errors import CaseFailure, UserError
from tcsys.samples.extras import CUBE_HOURS
from tcsys.site.settings import Site
from tcsys.study.download import Download, download_all
from tcsys.study.settings import SITE_DATA, StudySettings
from tcsys.study.study import Study
from tcsys.tracks.read import read_tracks
from tcsys.wrf.analyses import archives, gfs, gfs_index
from tcsys.wrf.case import AnalysisTime, Templates
from tcsys.wrf.vtable import Vtable

_FIRST_GRIB2 = datetime(2007, 12, 6, 12)
_RESUME = "Run this again to resume; the addresses are under `downloads` in site.yaml"


def fetch(study: Study) -> int:
    """Return the number of files downloaded. The tracks come first, since they decide the analysis times."""
    count = 0
    for path in () if study.own_tracks else study.settings.tracks:
        if path in (f"{SITE_DATA}cma", f"{SITE_DATA}jma", f"{SITE_DATA}ibtracs"):
            count += _fetch_tracks(study, path.removeprefix(SITE_DATA))
    if study.settings.runs_wrf and study.settings.wrf.analyses != "idealised":
        count += _fetch_analyses(study)
    say(f"Downloaded {count} files. The study's tracks and analyses are all there.")
    return count


def _fetch_tracks(study: Study, name: str) -> int:
    site = study.site
    folder = site.data_folder(name)
    held = folder.is_file() or any(folder.glob("[!.]*"))
    remedy = _RESUME
    if name == "cma" and not folder.is_file():
        seasons = _seasons(study.settings)
        if held:
            seasons -= set(read_tracks(folder)["season"])
        elif not seasons:
            raise UserError(f"{study.path} names no seasons, so put CMA's tracks in {folder} yourself")
        urls = [site.downloads.cma.format(year=year) for year in sorted(seasons)]
        remedy = (
            "CMA's site turns scripts away. Download CMABSTdata.rar from tcdata.typhoon.org.cn in a browser, and "
            f"unpack it into {folder}; or use `tracks: site:ibtracs` with `agency: cma`"
        )
    else:
        urls = [] if held else [getattr(site.downloads, name)]
    downloads = [Download([url], folder / url.rpartition("/")[2], read_tracks) for url in urls]
    return _download(site, downloads, remedy)


def _seasons(settings: StudySettings) -> set[int]:
    seasons = {start.year for starts in settings.cases.starts.values() for start in starts}
    for span in filter(None, (settings.split.span, settings.cases.seasons)):
        seasons.update(range(span.first, span.last + 1))
    return seasons


def _fetch_analyses(study: Study) -> int:
    site = study.site
    kind = study.settings.wrf.analyses
    folder = site.data_folder(kind)
    folder.mkdir(parents=True, exist_ok=True)
    cases = study.campaign().cases
    times = {when for case in cases for when in case.analysis_times}
    if study.settings.needs_cubes and not study.settings.cubes.paths:
        # The cube models also read the analyses of the day before each start.
        earlier = {case.init + timedelta(hours=hours) for case in cases for hours in CUBE_HOURS}
        times.update(AnalysisTime(time, time) for time in earlier)
    _, lacking = open_archive(site, cases[0]).survey(times)
    if lacking and kind == "era5":
        days = " ".join(sorted({f"{when.valid:%Y-%m-%d}" for when in lacking}))
        raise UserError(
            f"ERA5 needs your own account at the Climate Data Store. {folder} lacks these days: {days}"
        )
    if kind == "gfs":
        downloads = [_gfs(site, folder, when, cases[0].templates) for when in lacking]
    else:
        downloads = [_fnl(site, folder, when) for when in lacking]
    return _download(site, downloads, _RESUME)


def _download(site: Site, downloads: list[Download], remedy: str) -> int:
    try:
        return download_all(downloads, site.downloads.parallel)
    except UserError as error:
        raise UserError(f"{error}. {remedy}") from None


def _fnl(site: Site, folder: Path, when: AnalysisTime) -> Download:
    time = when.valid
    edition = 2 if time >= _FIRST_GRIB2 else 1
    return Download(
        urls=[site.downloads.fnl.format(time=time, edition=edition)],
        target=folder / f"{time:%Y}" / f"fnl_{time:%Y%m%d_%H}_00.grib{edition}",
        check=_checked(partial(archives.analysis_in, when=when)),
    )


def _gfs(site: Site, folder: Path, when: AnalysisTime, templates: Templates) -> Download:
    cycle = when.reference
    return Download(
        urls=[address.format(cycle=cycle, hour=when.hour) for address in site.downloads.gfs],
        # No producer uses this name, so a file of some messages never replaces a whole one.
        target=folder / f"{cycle:%Y/%Y%m%d%H}" / f"gfs.{cycle:%Y%m%d%H}.f{when.hour:03}.wps.grib2",
        check=_checked(partial(gfs.hour_in, when=when, templates=templates)),
        select=partial(gfs_index.byte_ranges, vtable=Vtable(templates)),
    )


def _checked(find: Callable[[Path], object]) -> Callable[[Path], None]:
    def check(path: Path) -> None:
        try:
            find(path)
        except CaseFailure as failure:
            raise UserError(failure.detail) from None

    return check
