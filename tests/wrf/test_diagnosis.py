"""Naming the cause of a failure. data/logs.json holds the ends of real WRF 4.2.1 and WPS 4.2 logs."""

import json
from pathlib import Path

import pytest
from support import DATA, TESTS

from tcsys.core.errors import CaseFailure
from tcsys.wrf.diagnosis import CAUSES, diagnose

LOGS = json.loads((TESTS / "data" / "logs.json").read_text())
SYMPTOM = CaseFailure("what the output check found", "")
# The names in logs.json that have each cause.
REAL_LOGS_BY_CAUSE = {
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
    # These logs show no fault. The first four are caught by their files; see test_stages.py.
    SYMPTOM.cause: "geog_missing_tile grib_missing_middle grib_truncated success_but_times_off_the_hour "
    "success_adaptive success_restart success_wps_real success_wrf_2ranks",
}
CAUSE_OF = {name: cause for cause, names in REAL_LOGS_BY_CAUSE.items() for name in names.split()}

# A log's text, the program's exit code, and the cause. A new cause gets a row here.
LOG_EXCERPTS = [
    (
        "Timing for main: time 2018-08-01_09:00:00 on domain 1\nFortran runtime error: End of record",
        2,
        "crash",
    ),
    ("p_top_requested < grid%p_top possible from data", 1, "model-top"),
    ("slurmstepd: error: Detected 1 oom-kill event(s) in StepId=7.0", 137, "out-of-memory"),
    ("Fortran runtime error: No space left on device", 2, "disk-full"),
    ("wrf.exe: error while loading shared libraries: libnetcdff.so.7", 127, "program"),
    ("d01 2 points exceeded cfl=2\nTiming for main: time 2018-08-01_09:00:00 on domain 1", 143, "killed"),
    ("[mpiexec@c1] HYD_bstrap_setup: Error setting up the bootstrap proxies", 255, "launcher"),
    ("ERROR: Missing values encountered in interpolated fields. Stopping.", 0, "analysis-area"),
    ("FATAL CALLED FROM FILE: x LINE: 1\nnot enough eta levels to reach p_top", 1, "model-levels"),
    ("Timing for main: time 2018-08-01_09:00:00 on domain 1", -25, "file-size"),
    ("FATAL CALLED FROM FILE: x LINE: 1\nsomething new", 1, "crash"),
]


def diagnose_text(text, exit_code):
    Path("log").write_text(text)
    return diagnose([Path("log")], exit_code, SYMPTOM).cause


@pytest.mark.parametrize("name", LOGS)
def test_real_logs(name):
    assert diagnose_text("\n".join(LOGS[name]["log"]), LOGS[name]["exit_code"]) == CAUSE_OF[name]


@pytest.mark.needs("data")
def test_whole_real_logs():
    found = {
        folder.name: diagnose(sorted(folder.iterdir()), LOGS[folder.name]["exit_code"], SYMPTOM).cause
        for folder in (DATA / "wrf" / "logs").iterdir()
    }
    assert found == CAUSE_OF


@pytest.mark.parametrize(("text", "exit_code", "cause"), LOG_EXCERPTS)
def test_log_excerpts(text, exit_code, cause):
    assert diagnose_text(text, exit_code) == cause


def test_every_pattern_has_a_log_that_shows_it():
    tested = set(REAL_LOGS_BY_CAUSE) | {cause for _, _, cause in LOG_EXCERPTS}
    untested = [name for name, cause in CAUSES.items() if cause.pattern and name not in tested]
    assert not untested, "add a row to LOG_EXCERPTS"


def test_the_manual_lists_every_cause():
    manual = (TESTS.parent / "docs" / "failures.md").read_text()
    rows = [f"| `{name}` | {cause.meaning} | {cause.remedy} |" for name, cause in CAUSES.items()]
    missing_rows = [row for row in rows if row not in manual]
    assert not missing_rows, "add these rows to docs/failures.md"
