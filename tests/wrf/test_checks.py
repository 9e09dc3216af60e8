"""A program that reports success is still judged by its files. The programs here are the stand-ins."""

import os
from contextlib import chdir
from datetime import timedelta
from pathlib import Path

import netCDF4
import pytest

from tcsys.campaign.doctor import idealised_case
from tcsys.core.errors import CaseFailure
from tcsys.core.storage import write_record
from tcsys.wrf import checks, intermediate, logs, stages
from tcsys.wrf.analyses.archives import Era5Archive, FnlArchive
from tcsys.wrf.case import AnalysisTime
from tcsys.wrf.synthetic import idealised, standin

CASE = idealised_case()


def chain(spoil_after="", spoil=None):
    definition = Path("case.json").absolute()
    write_record(definition, CASE.model_dump(mode="json"))
    calls = []

    def run(program, folders):
        calls.append(program)
        for folder in folders:
            with chdir(folder):
                standin.main(program, definition, 0, 0)
        if program == spoil_after:
            spoil(folders[0])
        return 0

    def analyses():
        converted = made.ungrib(dict.fromkeys(CASE.times, Path("none")))
        return [path.rename(Path(path.name).absolute()) for path in converted]

    made = stages.Chain(CASE, Path("work").absolute(), run, {}, (1, 2), 6, "inputs")
    return made, analyses, calls


def fill(name, variable, value):
    def spoil(folder):
        with netCDF4.Dataset(folder / name, "a") as file:
            file[variable][:] = value

    return spoil


def cut(name):
    """Remove a file's last value."""
    return lambda folder: os.truncate(folder / name, (folder / name).stat().st_size - 4)


def log(text):
    def spoil(folder):
        (folder / "rsl.error.0000").write_bytes(text + (folder / "rsl.error.0000").read_bytes())

    return spoil


def drop_upper_levels(folder):
    path = folder / checks.analysis_name(CASE.init)
    data = path.read_bytes()
    path.write_bytes(b"".join(data[s.start : s.end] for s in intermediate.slabs(path) if s.level > 5e4))


def write_off_the_hour(folder):
    time = CASE.times[1]
    (folder / checks.output_name(time)).rename(folder / checks.output_name(time + timedelta(seconds=108)))


@pytest.mark.parametrize(
    ("program", "spoil", "cause"),
    [
        ("geogrid", fill("geo_em.d01.nc", "LANDMASK", -1), "geography"),
        ("ungrib", drop_upper_levels, "analysis-incomplete"),
        ("metgrid", lambda folder: (folder / checks.met_name(CASE.times[1])).unlink(), "metgrid-output"),
        ("metgrid", fill(checks.met_name(CASE.init), "TT", -1e30), "analysis-area"),
        ("real", lambda folder: (folder / "wrfbdy_d01").unlink(), "boundaries"),
        ("real", cut("wrfbdy_d01"), "lost-write"),
        ("ungrib", cut(checks.analysis_name(CASE.init)), "lost-write"),
        ("wrf", cut(checks.output_name(CASE.times[1])), "lost-write"),
        ("wrf", log(b"d01 2 points exceeded cfl=2\n" + bytes(4096)), "lost-write"),
        ("wrf", log(b"d01 NetCDF error: No space left on device\n"), "disk-full"),
        ("wrf", write_off_the_hour, "output-times"),
        ("wrf", lambda folder: (folder / checks.output_name(CASE.times[-1])).unlink(), "output-times"),
        ("wrf", fill(checks.output_name(CASE.times[-1]), "P", float("nan")), "blow-up"),
    ],
)
def test_bad_output_fails_its_stage(program, spoil, cause):
    made, analyses, calls = chain(program, spoil)
    with pytest.raises(CaseFailure) as failure:
        made.prepare(analyses)
        made.forecast(0)
    assert (failure.value.cause, calls[-1]) == (cause, program)


def test_a_restart_file_is_trusted_only_once_wrf_has_stepped_past_it():
    made, analyses, calls = chain()
    made.prepare(analyses)
    made.forecast(0)
    assert (made.folder / checks.restart_name(CASE.times[-1])).exists()
    assert made.saved_hour() == 12
    calls.clear()
    made.prepare(analyses)
    made.forecast(0)
    assert calls == ["wrf"]
    assert "start_hour = 12" in (made.folder / "namelist.input").read_text()
    made.forecast(1)
    assert "restart = .false." in (made.folder / "namelist.input").read_text()


@pytest.mark.parametrize(
    ("spoil", "hour"),
    [
        (cut(checks.restart_name(CASE.times[2])), 6),
        (cut(checks.output_name(CASE.times[2])), 6),
        (cut(checks.output_name(CASE.times[1])), 0),
        (log(b"NetCDF error: No space left on device\n"), 0),
        (cut("saved.json"), None),
    ],
)
def test_a_case_resumes_only_from_whole_files(spoil, hour):
    made, analyses, _ = chain()
    made.prepare(analyses)
    whole = [path.read_bytes() for path in made.forecast(0)]
    spoil(made.folder)
    assert made.saved_hour() == hour
    made.prepare(analyses)
    assert [path.read_bytes() for path in made.forecast(0)] == whole


def test_a_run_whose_error_log_was_closed_is_followed_in_its_other_log():
    def close_the_error_log(folder):
        (folder / "rsl.error.0000").rename(folder / "rsl.out.0000")
        (folder / "rsl.error.0000").write_text("taskid: 0\n")
        os.utime(folder / "rsl.error.0000", (0, 0))

    made, analyses, _ = chain("wrf", close_the_error_log)
    made.prepare(analyses)
    assert len(made.forecast(0)) == 4
    assert (made.simulated_hour(), made.saved_hour()) == (15, 12)
    assert logs.silent_seconds("wrf", made.folder) < 60


@pytest.mark.parametrize("archive", [FnlArchive, Era5Archive])
def test_the_archive_finds_missing_truncated_and_misdated_times(archive):
    paths = [
        Path("fnl/2018", f"fnl_{time:%Y%m%d_%H}_00.grib{1 + n % 2}") for n, time in enumerate(CASE.times)
    ]
    for n, time in enumerate([*CASE.times[:3], CASE.times[3] + timedelta(days=1)]):
        idealised.write_analysis(CASE, time, paths[n], edition=1 + n % 2)
    paths[2].write_bytes(paths[2].read_bytes()[:-5000])
    later = CASE.times[3] + timedelta(hours=6)
    times = [*CASE.analysis_times, AnalysisTime(later, later)]
    pieces, faults = archive(Path("fnl")).survey(times)
    assert pieces == {times[n]: [(paths[n], 0, paths[n].stat().st_size)] for n in range(2)}
    assert list(faults) == times[2:]
    assert "cut short" in faults[times[2]].detail
    assert faults[times[4]].cause == "analysis-missing"
