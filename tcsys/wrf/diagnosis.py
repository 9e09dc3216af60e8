"""Name the cause of a failure from the programs' logs, with its remedy. To add one, add a row to CAUSES."""

import re
import signal
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tcsys.core.errors import CaseFailure
from tcsys.core.storage import tail
from tcsys.wrf.logs import last_step

_KILLED = (-9, -15, 137, 143)
_TOO_LARGE = (-signal.SIGXFSZ, 128 + signal.SIGXFSZ)


class Cause(NamedTuple):
    meaning: str
    remedy: str
    pattern: str | None = None


# The first pattern that matches wins, so a root cause stands above its consequences.
CAUSES = {
    "disk-full": Cause(
        "the disk or your quota is full",
        "free some space, or set `scratch` or `wrf.keep: track` in site.yaml",
        r"No space left on device|Disk quota exceeded",
    ),
    "file-size": Cause(
        "a file grew past the limit on a file's size",
        "raise `ulimit -f` in the shell that runs or submits the study",
        r"SIGXFSZ|File size limit exceeded|File too large",
    ),
    "out-of-memory": Cause(
        "the job ran out of memory",
        "raise workers.memory_per_core_gb in site.yaml",
        r"oom[-_]kill|Out Of Memory|Cannot allocate memory|Allocation would exceed|insufficient virtual memory"
        r"|Failed to allocate grid",
    ),
    "program": Cause(
        "a program could not start",
        "check `modules` and the `wrf` section of site.yaml, then run `tcsys doctor --wrf`",
        r"error while loading shared libraries|command not found|exec: .*not found|^FATAL: |attempt to run as root"
        r"|^cannot run ",
    ),
    "launcher": Cause(
        "MPI did not start the ranks as one run",
        "check wrf.launcher and wrf.launcher_options in site.yaml; srun often needs --mpi=pmix or --mpi=pmi2",
        r"nproc_x \* nproc_y in namelist ne|error occurred in MPI_Init|PMI2?_Init|not enough slots"
        r"|Error setting up the bootstrap proxies",
    ),
    "namelist": Cause(
        "a namelist has a misspelt or malformed entry",
        "mend it in wrf_templates",
        r"ERROR while reading namelist|namelist object|Cannot match namelist",
    ),
    "output-fields": Cause(
        "the list of output fields names one that this WRF lacks",
        "mend wrf_templates/output_fields.txt",
        r"Unable to modify mask|Problem opening iofields|problems reading iofields",
    ),
    "geography": Cause(
        "the static geography is missing or incomplete",
        "unpack WPS's mandatory geography into the folder that data.geog names",
        r"Could not open .*/index",
    ),
    "vtable": Cause(
        "ungrib could not use its Vtable",
        "restore the Vtable in wrf_templates",
        r"ERROR in Subroutine PARSE_TABLE",
    ),
    "analysis-missing": Cause(
        "an analysis time is missing",
        "get that time's file (`tcsys fetch`)",
        r"Data not found: |Couldn't open file FILE:",
    ),
    "analysis-incomplete": Cause(
        "an analysis lacks fields or levels: it is cut short, or is not the kind that the study names",
        "get that file again, and check wrf.analyses in the study",
        r"mandatory field \w+ was not found",
    ),
    "analysis-area": Cause(
        "the analyses do not cover the whole domain",
        "get them for a larger area, or lower wrf.domain.margin_km in the study",
        r"Missing values encountered in interpolated fields",
    ),
    "levels": Cause(
        "the analyses' levels differ between times or from the namelist",
        "get any truncated file again, and keep pmin in namelist.wps",
        r"SIZE MISMATCH:.*num_metgrid_levels",
    ),
    "model-levels": Cause(
        "the model has too few levels to reach its top",
        "raise e_vert, or max_dz and the dzstretch settings, in namelist.input",
        r"not enough eta levels",
    ),
    "soil-levels": Cause(
        "the analyses' soil layers differ from the namelist",
        "check the soil rows of the Vtable",
        r"Mismatch between .*NUM_METGRID_SOIL_LEVELS",
    ),
    "no-sea-level-pressure": Cause(
        "real found no way to compute the surface pressure",
        "keep sfcp_to_sfcp in namelist.input, or a PMSL row in the Vtable",
        r"not enough info for a p sfc",
    ),
    "metgrid-output": Cause("a met_em file is missing or damaged", "retry the case", r"error opening met_em"),
    "table": Cause(
        "a physics table is missing from WRF's run folder",
        "restore it in the install, or choose another physics set",
        r"(?i)error opening (?!wrf)\S*(_DATA|\.TBL)|open failure for \S+\.TBL|error opening .*\.(formatted|bin)",
    ),
    "boundaries": Cause(
        "the boundary file is missing or ends early",
        "retry the case",
        r"error opening wrfbdy|Ran out of valid boundary conditions",
    ),
    "time-step": Cause("the time step is too long for the grid", "shorten it", r"Time step too large"),
    "ranks": Cause(
        "there are too many MPI ranks for the domain",
        "lower wrf.ranks in site.yaml",
        r"Reduce the MPI rank count",
    ),
    "blow-up": Cause(
        "the model became unstable",
        "try another physics set or domain for this storm, or exclude it",
        r"points exceeded (\w_)?cfl",
    ),
    "killed": Cause(
        "the run was killed again and again before it could save its progress",
        "raise workers.walltime or workers.memory_per_core_gb, or lower wrf.restart_hours, in site.yaml",
    ),
    "lost-write": Cause(
        "a program's files were not whole, attempt after attempt",
        "check the space, quota and health of the scratch folder's disk",
    ),
    "output-times": Cause(
        "WRF stopped early, or wrote its output at other times",
        "set `wrf.stepping: fixed` in the study",
    ),
    "crash": Cause("a program failed for a reason that tcsys does not know", "read `tcsys campaign logs`"),
    "bug": Cause("tcsys itself failed", "please report it, with the output of `tcsys campaign logs`"),
}


def diagnose(logs: Iterable[Path], exit_code: int, symptom: CaseFailure) -> CaseFailure:
    """Explain a stage whose output failed its check with `symptom`, which stands if the logs say no more."""
    if exit_code in _TOO_LARGE:
        return CaseFailure("file-size", f"exit code {exit_code}")
    text = "\n".join(map(tail, logs))
    fatal = re.search(r"FATAL CALLED FROM FILE.*\n(.*)", text)
    segfault = re.search(r"SIGSEGV|Segmentation fault|SIGFPE", text) or exit_code in (-11, 139)
    stepping = last_step(text) is not None
    # A run survives a few CFL warnings, so they do not explain one that was stopped from outside.
    stopped = not (fatal or segfault) and (exit_code in _KILLED or (exit_code != 0 and stepping))
    survived = symptom.cause == "lost-write" and exit_code == 0
    for name, cause in CAUSES.items():
        match = cause.pattern and re.search(cause.pattern, text, re.MULTILINE)
        if match and not (name == "blow-up" and (stopped or survived)):
            line = text[text.rfind("\n", 0, match.start()) + 1 :].partition("\n")[0]
            return CaseFailure(name, " ".join(line.split())[:300])
    if stopped:
        return CaseFailure("killed", f"exit code {exit_code}")
    if segfault and stepping:
        return CaseFailure("blow-up", f"segmentation fault after {last_step(text)}")
    if fatal or exit_code:
        last = fatal[1] if fatal else text.strip().rpartition("\n")[2]
        return CaseFailure("crash", f"exit code {exit_code}: {' '.join(last.split())[:300]}")
    return symptom
