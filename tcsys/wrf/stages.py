"""Run the five programs of a case in its working folder, resuming from whatever an earlier attempt finished."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from tcsys.core.errors import CaseFailure
from tcsys.core.storage import read_scratch_record, write_record
from tcsys.wrf import checks, intermediate, logs, namelists
from tcsys.wrf.case import Case
from tcsys.wrf.diagnosis import diagnose
from tcsys.wrf.tracking.wrfout import is_whole

# Runs a program in each of some folders at once, and returns the worst exit code. The output of all of them goes to
# PROGRAM.stdout in the case's working folder.
Run = Callable[[str, Sequence[Path]], int]
_Checked = TypeVar("_Checked")


@dataclass(frozen=True)
class Chain:
    """`links` are the tables and the geography, by the names that the programs open.

    `made_from` names the analyses and the WRF build. Work that was saved under another name is done again.
    """

    case: Case
    folder: Path
    run: Run
    links: Mapping[str, Path]
    mesh: tuple[int, int]
    restart_hours: int
    made_from: str

    @property
    def _saved(self) -> Path:
        return self.folder / "saved.json"

    @property
    def ranks(self) -> int:
        return self.mesh[0] * self.mesh[1]

    def ungrib(self, sources: Mapping[datetime, Path]) -> list[Path]:
        """Convert some times at once. Each is alone, so it cannot be interpolated or meet another GRIB edition."""
        folders = [
            self._part(number, time, time, {"GRIBFILE.AAA": source})
            for number, (time, source) in enumerate(sources.items())
        ]
        outputs = [folder / checks.analysis_name(time) for folder, time in zip(folders, sources, strict=True)]
        return self._judged("ungrib", lambda: [checks.ungrib(path, self.case) for path in outputs], folders)

    def prepare(self, analyses: Callable[[], Sequence[Path]]) -> None:
        """Make the initial and boundary files, unless they are there. `analyses` gives ungrib's files."""
        case, folder = self.case, self.folder
        if self._progress():
            # Scratch may have been purged in part.
            with suppress(CaseFailure):
                checks.real(folder, case)
                return _link(folder, self.links)
        shutil.rmtree(folder, ignore_errors=True)
        namelists.write_wps(case, folder, case.init, case.times[-1])
        _link(folder, self.links)
        self._judged("geogrid", lambda: checks.geogrid(folder))
        self._link_analyses(analyses())
        inputs = self._metgrid()
        namelists.write_wrf(case, folder, inputs, self.mesh, 0, case.init, self.restart_hours)
        self._judged("real", lambda: checks.real(folder, case), success="SUCCESS COMPLETE REAL")
        for log in folder.glob("rsl.*"):
            log.rename(folder / f"real.{log.name}")
        return write_record(
            self._saved, {"made_from": self.made_from, "inputs": inputs, "repairs": 0, "hour": 0}
        )

    def forecast(self, repairs: int) -> list[Path]:
        """Run wrf with the settings for `repairs` blow-ups, from the last restart made with them."""
        case, folder = self.case, self.folder
        saved = self._progress()
        assert saved is not None
        start = self._restart_time(saved["hour"]) if saved["repairs"] == repairs else case.init
        # What came after the restart is redone, and must not be mistaken for this attempt's work.
        stale = [folder / checks.output_name(time) for time in case.times if time > start]
        stale += [path for path in folder.glob("wrfrst_*") if path.name != checks.restart_name(start)]
        write_record(self._saved, saved | {"repairs": repairs, "hour": case.hour_of(start)})
        for path in [*stale, *logs.all_logs("wrf", folder)]:
            path.unlink(missing_ok=True)
        inputs = namelists.CaseInputs(*saved["inputs"])
        namelists.write_wrf(case, folder, inputs, self.mesh, repairs, start, self.restart_hours)
        self._judged("wrf", lambda: checks.wrf(folder, case), success="SUCCESS COMPLETE WRF")
        return [folder / checks.output_name(time) for time in case.times]

    def saved_hour(self) -> float | None:
        """The hour from which another attempt would resume, or None if it would begin with geogrid."""
        saved = self._progress()
        return self.case.hour_of(self._restart_time(saved["hour"])) if saved else None

    def simulated_hour(self) -> float:
        time = logs.simulated_time(self.folder)
        return max(self.case.hour_of(time), 0) if time else 0

    def _progress(self) -> dict[str, Any] | None:
        """What an earlier attempt saved, unless that was made from other analyses or by another WRF."""
        saved = read_scratch_record(self._saved)
        return saved if saved and saved.get("made_from") == self.made_from else None

    def _restart_time(self, started_hour: float) -> datetime:
        """The last whole restart file that wrf has stepped past or started from, with whole output up to it."""
        start = self.case.init
        reached = started_hour if logs.lost_a_write("wrf", self.folder) else self.simulated_hour()
        for time in self.case.times:
            if not is_whole(self.folder / checks.output_name(time)):
                break
            hour = self.case.hour_of(time)
            if (hour < reached or hour == started_hour) and is_whole(self.folder / checks.restart_name(time)):
                start = time
        return start

    def _metgrid(self) -> namelists.CaseInputs:
        """metgrid is serial but its times are independent, so each of the case's cores takes some."""
        case, folder = self.case, self.folder
        each = -(-len(case.times) // self.ranks)
        shares = [case.times[first : first + each] for first in range(0, len(case.times), each)]
        names = ["geo_em.d01.nc", "METGRID.TBL", *map(checks.analysis_name, case.times)]
        links = {name: folder / name for name in names}
        parts = [self._part(number, times[0], times[-1], links) for number, times in enumerate(shares)]

        def gather() -> namelists.CaseInputs:
            for path in (path for part in parts for path in part.glob("met_em.*")):
                path.rename(folder / path.name)
            return checks.metgrid(folder, case)

        return self._judged("metgrid", gather, parts)

    def _part(self, number: int, first: datetime, last: datetime, links: Mapping[str, Path]) -> Path:
        """A fresh folder for one of several runs of a WPS program."""
        part = self.folder / f"part-{number}"
        shutil.rmtree(part, ignore_errors=True)
        namelists.write_wps(self.case, part, first, last)
        _link(part, links)
        return part

    def _judged(
        self, program: str, check: Callable[[], _Checked], parts: Sequence[Path] = (), success: str = ""
    ) -> _Checked:
        """Run a program and check its files. real and wrf must report `success` too: their last file may be partial."""
        code = self.run(program, parts or [self.folder])
        try:
            if logs.lost_a_write(program, self.folder):
                raise CaseFailure("lost-write", f"{program} could not write all of its files")
            checked = check()
            if code or (success and not logs.ends_with(program, self.folder, success)):
                raise CaseFailure("crash", f"{program} did not finish")
        except CaseFailure as symptom:
            raise diagnose(logs.all_logs(program, self.folder), code, symptom) from None
        return checked

    def _link_analyses(self, analyses: Sequence[Path]) -> None:
        """Soil matters only at the start, but real dies if its layers change, as FNL's did in May 2005."""
        layers = [{slab.field for slab in intermediate.slabs(path) if slab.is_soil} for path in analyses]
        for path, own in zip(analyses, layers, strict=True):
            if own == layers[0]:
                _link(self.folder, {path.name: path})
            else:
                intermediate.copy_with_soil_of(analyses[0], path, self.folder / path.name)


def _link(folder: Path, links: Mapping[str, Path]) -> None:
    for name, target in links.items():
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to(target)
