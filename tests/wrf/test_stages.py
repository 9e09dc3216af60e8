"""Each program is checked by its files, and a case resumes only from whole ones. The programs are the stand-ins."""

import os
from contextlib import chdir
from datetime import timedelta
from pathlib import Path

import netCDF4
import pytest

from tcsys.campaign.doctor import idealised_case
from tcsys.core.errors import CaseFailure
from tcsys.core.storage import write_record
from tcsys.wrf import intermediate, logs, stages
from tcsys.wrf.filenames import analysis_name, met_em_name, restart_name, wrfout_name
from tcsys.wrf.synthetic import standin

CASE = idealised_case()


def make_chain(spoil_after="", spoil=None):
    """Returns the chain, the function that gives its analyses, and a list of the programs that it has run.

    After the program `spoil_after`, `spoil` is called with the folder that the program ran in.
    """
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
        converted = chain.ungrib(dict.fromkeys(CASE.times, Path("none")))
        return [path.rename(Path(path.name).absolute()) for path in converted]

    chain = stages.ProgramChain(
        case=CASE,
        folder=Path("work").absolute(),
        run=run,
        links={},
        mesh=(1, 2),
        restart_hours=6,
        made_from="inputs",
    )
    return chain, analyses, calls


def fill_variable(name, variable, value):
    def spoil(folder):
        with netCDF4.Dataset(folder / name, "a") as file:
            file[variable][:] = value

    return spoil


def cut_short(name):
    """Remove a file's last value."""
    return lambda folder: os.truncate(folder / name, (folder / name).stat().st_size - 4)


def prepend_to_log(text):
    def spoil(folder):
        (folder / "rsl.error.0000").write_bytes(text + (folder / "rsl.error.0000").read_bytes())

    return spoil


def drop_upper_levels(folder):
    path = folder / analysis_name(CASE.init)
    data = path.read_bytes()
    lower_slabs = [slab for slab in intermediate.read_slabs(path) if slab.level > 50_000]
    path.write_bytes(b"".join(data[slab.start : slab.end] for slab in lower_slabs))


def write_off_the_hour(folder):
    time = CASE.times[1]
    (folder / wrfout_name(time)).rename(folder / wrfout_name(time + timedelta(seconds=108)))


@pytest.mark.parametrize(
    ("program", "spoil", "cause"),
    [
        ("geogrid", fill_variable("geo_em.d01.nc", "LANDMASK", -1), "geography"),
        ("ungrib", drop_upper_levels, "analysis-incomplete"),
        ("metgrid", lambda folder: (folder / met_em_name(CASE.times[1])).unlink(), "metgrid-output"),
        ("metgrid", fill_variable(met_em_name(CASE.init), "TT", -1e30), "analysis-area"),
        ("real", lambda folder: (folder / "wrfbdy_d01").unlink(), "boundaries"),
        ("real", cut_short("wrfbdy_d01"), "lost-write"),
        ("ungrib", cut_short(analysis_name(CASE.init)), "lost-write"),
        ("wrf", cut_short(wrfout_name(CASE.times[1])), "lost-write"),
        ("wrf", prepend_to_log(b"d01 2 points exceeded cfl=2\n" + bytes(4096)), "lost-write"),
        ("wrf", prepend_to_log(b"d01 NetCDF error: No space left on device\n"), "disk-full"),
        ("wrf", write_off_the_hour, "output-times"),
        ("wrf", lambda folder: (folder / wrfout_name(CASE.times[-1])).unlink(), "output-times"),
        ("wrf", fill_variable(wrfout_name(CASE.times[-1]), "P", float("nan")), "blow-up"),
    ],
)
def test_bad_output_fails_its_stage(program, spoil, cause):
    chain, analyses, calls = make_chain(program, spoil)
    with pytest.raises(CaseFailure) as failure:
        chain.prepare(analyses)
        chain.forecast(0)
    assert (failure.value.cause, calls[-1]) == (cause, program)


def test_a_restart_file_is_trusted_only_once_wrf_has_stepped_past_it():
    chain, analyses, calls = make_chain()
    chain.prepare(analyses)
    chain.forecast(0)
    assert (chain.folder / restart_name(CASE.times[-1])).exists()
    assert chain.saved_hour() == 12
    calls.clear()
    chain.prepare(analyses)
    chain.forecast(0)
    assert calls == ["wrf"]
    assert "start_hour = 12" in (chain.folder / "namelist.input").read_text()
    chain.forecast(1)
    assert "restart = .false." in (chain.folder / "namelist.input").read_text()


@pytest.mark.parametrize(
    ("spoil", "hour"),
    [
        (cut_short(restart_name(CASE.times[2])), 6),
        (cut_short(wrfout_name(CASE.times[2])), 6),
        (cut_short(wrfout_name(CASE.times[1])), 0),
        (prepend_to_log(b"NetCDF error: No space left on device\n"), 0),
        (cut_short("saved.json"), None),
    ],
)
def test_a_case_resumes_only_from_whole_files(spoil, hour):
    chain, analyses, _ = make_chain()
    chain.prepare(analyses)
    first_output = [path.read_bytes() for path in chain.forecast(0)]
    spoil(chain.folder)
    assert chain.saved_hour() == hour
    chain.prepare(analyses)
    assert [path.read_bytes() for path in chain.forecast(0)] == first_output


def test_a_run_whose_error_log_was_closed_is_followed_in_its_other_log():
    def close_the_error_log(folder):
        (folder / "rsl.error.0000").rename(folder / "rsl.out.0000")
        (folder / "rsl.error.0000").write_text("taskid: 0\n")
        os.utime(folder / "rsl.error.0000", (0, 0))

    chain, analyses, _ = make_chain("wrf", close_the_error_log)
    chain.prepare(analyses)
    assert len(chain.forecast(0)) == 4
    assert (chain.simulated_hour(), chain.saved_hour()) == (15, 12)
    assert logs.silent_seconds("wrf", chain.folder) < 60
