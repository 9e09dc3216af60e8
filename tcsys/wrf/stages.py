"""Run a case's five programs in its working folder, resuming from whatever an earlier attempt finished.

geogrid, ungrib and metgrid (WPS) put the geography and the analyses on the grid. real makes the initial and boundary
conditions from them, and wrf makes the forecast.
"""

import math
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TypedDict, cast

from tcsys.core.errors import CaseFailure
from tcsys.core.storage import read_scratch_record, write_record
from tcsys.wrf import intermediate, logs, namelists
from tcsys.wrf.case import Case
from tcsys.wrf.checks import check_geogrid, check_metgrid, check_real, check_ungrib, check_wrf
from tcsys.wrf.diagnosis import diagnose
from tcsys.wrf.filenames import analysis_name, geo_em_name, restart_name, wrfout_name
from tcsys.wrf.namelists import MetgridDimensions
from tcsys.wrf.tracking.wrfout import is_whole

# Runs the named program in each of some folders at once, and returns the worst exit code. The output of all of them
# goes to PROGRAM.stdout in the case's working folder.
ProgramRunner = Callable[[str, Sequence[Path]], int]

# The last file of these programs may be incomplete unless their log ends with this.
_SUCCESS_MESSAGES = {"real": "SUCCESS COMPLETE REAL", "wrf": "SUCCESS COMPLETE WRF"}


class _Checkpoint(TypedDict):
    """saved.json, which is first written when real has finished.

    inputs: the dimensions of metgrid's output.
    repairs, hour: the number of blow-ups before the latest run of wrf, and the hour that it started from.
    """

    made_from: str
    inputs: Sequence[int]
    repairs: int
    hour: float


@dataclass(frozen=True)
class ProgramChain:
    """The programs of one case. Call `prepare`, then `forecast`. Each raises CaseFailure if a program fails.

    folder: the case's working folder.
    links: the tables and the geography, by the names that the programs open.
    mesh: the MPI ranks along x and y.
    made_from: a digest of the analyses and the WRF build. Work that was saved under another digest is done again.
    """

    case: Case
    folder: Path
    run: ProgramRunner
    links: Mapping[str, Path]
    mesh: tuple[int, int]
    restart_hours: int
    made_from: str

    @property
    def ranks(self) -> int:
        return math.prod(self.mesh)

    def ungrib(self, sources: Mapping[datetime, Path]) -> list[Path]:
        """Convert the GRIB files of some times at once, and return their intermediate files.

        Each time has a separate run, so that ungrib can neither interpolate it nor meet two GRIB editions.
        """
        subfolders = []
        outputs = []
        for number, (time, grib_file) in enumerate(sources.items()):
            subfolder = self._make_subfolder(number, time, time, {"GRIBFILE.AAA": grib_file})
            subfolders.append(subfolder)
            outputs.append(subfolder / analysis_name(time))

        def check_outputs() -> None:
            for path in outputs:
                check_ungrib(path, self.case)

        self._run_and_check("ungrib", check_outputs, subfolders)
        return outputs

    def prepare(self, analyses: Callable[[], Sequence[Path]]) -> None:
        """Make the initial and boundary conditions, unless an earlier attempt has.

        `analyses` is called only if they must be made. It gives the intermediate file of each of the case's times.
        """
        if self._is_prepared():
            _make_links(self.folder, self.links)
            return
        shutil.rmtree(self.folder, ignore_errors=True)
        namelists.write_wps(self.case, self.folder, self.case.init, self.case.times[-1])
        _make_links(self.folder, self.links)
        self._run_and_check("geogrid", lambda: check_geogrid(self.folder, self.case))
        self._link_analyses(analyses())
        dimensions = self._run_metgrid()
        self._write_namelist_input(dimensions, repairs=0, start=self.case.init)
        self._run_and_check("real", lambda: check_real(self.folder, self.case))
        # wrf would overwrite real's logs.
        for log in self.folder.glob("rsl.*"):
            log.rename(self.folder / f"real.{log.name}")
        checkpoint = _Checkpoint(made_from=self.made_from, inputs=dimensions, repairs=0, hour=0)
        write_record(self._checkpoint_file, checkpoint)

    def forecast(self, repairs: int) -> list[Path]:
        """Run wrf with the settings for `repairs` blow-ups, and return its wrfout files.

        It resumes from the last restart file that was made with the same settings.
        """
        checkpoint = self._read_checkpoint()
        assert checkpoint is not None, "prepare comes before forecast"
        same_settings = checkpoint["repairs"] == repairs
        start = self._restart_time(checkpoint["hour"]) if same_settings else self.case.init
        checkpoint["repairs"] = repairs
        checkpoint["hour"] = self.case.hour_of(start)
        write_record(self._checkpoint_file, checkpoint)
        self._remove_work_after(start)
        self._write_namelist_input(MetgridDimensions(*checkpoint["inputs"]), repairs, start)
        times = self.case.output_times
        self._run_and_check("wrf", lambda: check_wrf(self.folder, self.case, times))
        return self._wrfout_files(times)

    def finished_outputs(self) -> list[Path]:
        """While wrf runs, the wrfout files of the times that it has stepped past. Empty if any is in doubt."""
        reached_hour = self.simulated_hour()
        times = [time for time in self.case.output_times if self.case.hour_of(time) < reached_hour]
        try:
            check_wrf(self.folder, self.case, times)
        except CaseFailure:
            return []
        return [] if logs.has_write_error("wrf", self.folder) else self._wrfout_files(times)

    def stream_files(self) -> list[Path]:
        """The files of the streams that the user's namelist asks for."""
        return [path for stream in self.case.streams for path in stream.files(self.folder)]

    def saved_hour(self) -> float | None:
        """The hour from which another attempt would resume, or None if it would begin with geogrid."""
        checkpoint = self._read_checkpoint()
        if checkpoint is None:
            return None
        return self.case.hour_of(self._restart_time(checkpoint["hour"]))

    def simulated_hour(self) -> float:
        """The hour of the forecast that wrf has reached, by its log."""
        time = logs.simulated_time(self.folder)
        return max(self.case.hour_of(time), 0) if time else 0

    @property
    def _checkpoint_file(self) -> Path:
        return self.folder / "saved.json"

    def _read_checkpoint(self) -> _Checkpoint | None:
        """What an earlier attempt saved, unless that was made from other analyses or by another WRF."""
        record = read_scratch_record(self._checkpoint_file)
        if record and record.get("made_from") == self.made_from:
            return cast(_Checkpoint, record)
        return None

    def _is_prepared(self) -> bool:
        if self._read_checkpoint() is None:
            return False
        # Scratch may have been purged in part.
        try:
            check_real(self.folder, self.case)
        except CaseFailure:
            return False
        return True

    def _restart_time(self, started_hour: float) -> datetime:
        """The time of the last restart files that can be trusted, or else the case's start.

        Every grid's must be whole, and so must all output up to them. wrf must have stepped past them with no failed
        write, or else have started from them, at `started_hour`.
        """
        has_write_error = logs.has_write_error("wrf", self.folder)
        reached_hour = started_hour if has_write_error else self.simulated_hour()
        start = self.case.init
        for time in self.case.output_times:
            if not all(map(is_whole, self._wrfout_files([time]))):
                break
            hour = self.case.hour_of(time)
            is_trusted = hour < reached_hour or hour == started_hour
            if is_trusted and all(map(is_whole, self._restart_files(time))):
                start = time
        return start

    def _remove_work_after(self, start: datetime) -> None:
        """Remove later output, other restart files and wrf's logs, which would pass for the next run's."""
        outputs = self._wrfout_files([time for time in self.case.output_times if time > start])
        for stream in self.case.streams:
            outputs += stream.files_after(self.folder, start)
        restarts = set(self.folder.glob("wrfrst_*")).difference(self._restart_files(start))
        for path in [*outputs, *restarts, *logs.all_logs("wrf", self.folder)]:
            path.unlink(missing_ok=True)

    def _wrfout_files(self, times: Sequence[datetime]) -> list[Path]:
        return [self.folder / wrfout_name(time, grid.number) for time in times for grid in self.case.grids]

    def _restart_files(self, time: datetime) -> list[Path]:
        return [self.folder / restart_name(time, grid.number) for grid in self.case.grids]

    def _write_namelist_input(self, dimensions: MetgridDimensions, repairs: int, start: datetime) -> None:
        namelists.write_wrf(self.case, self.folder, dimensions, self.mesh, repairs, start, self.restart_hours)

    def _link_analyses(self, analyses: Sequence[Path]) -> None:
        """Put the intermediate files in the working folder, all with the soil layers of the first.

        Soil matters only at the start, but real fails if the layers change, as FNL's did in May 2005.
        """
        first_layers = _soil_layers(analyses[0])
        for path in analyses:
            if _soil_layers(path) == first_layers:
                _make_links(self.folder, {path.name: path})
            else:
                intermediate.copy_replacing_soil(path, self.folder / path.name, soil_from=analyses[0])

    def _run_metgrid(self) -> MetgridDimensions:
        """Share the times among the case's cores: metgrid is serial, but its times are independent."""
        times = self.case.times
        names = [
            "METGRID.TBL",
            *map(analysis_name, times),
            *(geo_em_name(grid.number) for grid in self.case.grids),
        ]
        links = {name: self.folder / name for name in names}
        times_per_core = math.ceil(len(times) / self.ranks)
        subfolders = []
        for number, first in enumerate(range(0, len(times), times_per_core)):
            batch = times[first : first + times_per_core]
            subfolders.append(self._make_subfolder(number, batch[0], batch[-1], links))

        def gather_and_check() -> MetgridDimensions:
            for subfolder in subfolders:
                for path in subfolder.glob("met_em.*"):
                    path.rename(self.folder / path.name)
            return check_metgrid(self.folder, self.case)

        return self._run_and_check("metgrid", gather_and_check, subfolders)

    def _make_subfolder(
        self, number: int, first: datetime, last: datetime, links: Mapping[str, Path]
    ) -> Path:
        """Make a fresh folder for one of several runs of a WPS program, for the times `first` to `last`."""
        subfolder = self.folder / f"part-{number}"
        shutil.rmtree(subfolder, ignore_errors=True)
        namelists.write_wps(self.case, subfolder, first, last)
        _make_links(subfolder, links)
        return subfolder

    def _run_and_check[Checked](
        self, program: str, check: Callable[[], Checked], subfolders: Sequence[Path] = ()
    ) -> Checked:
        """Run a program in the subfolders, or else in the working folder, and return the result of `check`.

        A failure is raised with the cause that the logs give.
        """
        exit_code = self.run(program, subfolders or [self.folder])
        try:
            if logs.has_write_error(program, self.folder):
                raise CaseFailure("lost-write", f"{program} could not write all of its files")
            result = check()
            success = _SUCCESS_MESSAGES.get(program)
            if exit_code or (success and not logs.ends_with(program, self.folder, success)):
                raise CaseFailure("crash", f"{program} did not finish")
        except CaseFailure as symptom:
            raise diagnose(logs.all_logs(program, self.folder), exit_code, symptom) from None
        return result


def _soil_layers(analysis: Path) -> set[str]:
    return {slab.field for slab in intermediate.read_slabs(analysis) if slab.is_soil}


def _make_links(folder: Path, links: Mapping[str, Path]) -> None:
    for name, target in links.items():
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to(target)
