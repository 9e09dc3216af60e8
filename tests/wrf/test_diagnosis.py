"""data/logs.json holds the ends of real WRF 4.2.1 and WPS 4.2 logs."""

import json
from pathlib import Path

import pytest
from support import DATA, TESTS

from tcsys.core.errors import CaseFailure
from tcsys.wrf.diagnosis import diagnose

LOGS = json.loads((TESTS / "data" / "logs.json").read_text())
SYMPTOM = CaseFailure("what the output check found", "")
EXPECTED = {
    "blow-up": "cfl",
    "geography": "geog_missing_dataset geog_missing_dir",
    "analysis-missing": "grib1_grib2_mixed grib_dangling_link grib_missing_first grib_missing_last",
    "analysis-incomplete": "grib_no_fields_matched",
    "levels": "grib_truncated_real levels_change_midrun metgrid_levels",
    "output-fields": "iofields_unknown_var success_but_iofields_file_missing",
    "metgrid-output": "met_em_missing",
    "table": "missing_table",
    "boundaries": "missing_wrfbdy wrfbdy_too_short",
    "namelist": "namelist_typo wps_namelist_typo wrf_namelist_typo",
    "no-sea-level-pressure": "no_pmsl",
    "vtable": "no_vtable",
    "killed": "sigKILL sigTERM",
    "soil-levels": "soil_levels",
    "time-step": "time_step_guard",
    "ranks": "too_many_ranks",
    # These logs show no fault. The first four are caught by their files; see test_checks.py.
    SYMPTOM.cause: "geog_missing_tile grib_missing_middle grib_truncated success_but_times_off_the_hour "
    "success_adaptive success_restart success_wps_real success_wrf_2ranks",
}
CAUSE_OF = {name: cause for cause, names in EXPECTED.items() for name in names.split()}


def cause(text, exit_code):
    Path("log").write_text(text)
    return diagnose([Path("log")], exit_code, SYMPTOM).cause


@pytest.mark.parametrize("name", LOGS)
def test_real_logs(name):
    assert cause("\n".join(LOGS[name]["log"]), LOGS[name]["exit_code"]) == CAUSE_OF[name]


@pytest.mark.needs("data")
def test_whole_real_logs():
    found = {
        folder.name: diagnose(sorted(folder.iterdir()), LOGS[folder.name]["exit_code"], SYMPTOM).cause
        for folder in (DATA / "wrf" / "logs").iterdir()
    }
    assert found == CAUSE_OF


@pytest.mark.parametrize(
    ("text", "exit_code", "expected"),
    [
        ("slurmstepd: error: Detected 1 oom-kill event(s) in StepId=7.0", 137, "out-of-memory"),
        ("Fortran runtime error: No space left on device", 2, "disk-full"),
        ("wrf.exe: error while loading shared libraries: libnetcdff.so.7", 127, "program"),
        ("d01 2 points exceeded cfl=2\nTiming for main: time 2018-08-01_09:00:00 on domain 1", 143, "killed"),
        ("[mpiexec@c1] HYD_bstrap_setup: Error setting up the bootstrap proxies", 255, "launcher"),
        ("ERROR: Missing values encountered in interpolated fields. Stopping.", 0, "analysis-area"),
        ("Timing for main: time 2018-08-01_09:00:00 on domain 1", -25, "file-size"),
        ("FATAL CALLED FROM FILE: x LINE: 1\nsomething new", 1, "crash"),
    ],
)
def test_other_failures(text, exit_code, expected):
    assert cause(text, exit_code) == expected
