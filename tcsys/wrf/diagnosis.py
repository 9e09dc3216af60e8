"""Name the cause of a failure from the programs' logs, and give its remedy.

To add a cause:
1. Add a row to CAUSES, above any row whose pattern the same log would match too.
2. Add its name, meaning and remedy to the table in docs/failures.md.
3. Add a line of such a log to LOG_EXCERPTS in tests/wrf/test_diagnosis.py.

The tests fail until all three are there. A case with the new cause is marked as failed and is not run again until
the user retries it. Only the few causes that the campaign names, such as `blow-up` and `killed`, are treated otherwise.
"""

import re
import signal
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tcsys.core.errors import CaseFailure
from tcsys.core.storage import read_tail
from tcsys.wrf.logs import last_step

_FATAL_MESSAGE = re.compile(r"(?:FATAL CALLED FROM FILE.*\n|Fortran runtime error: )(.*)")
_SEGFAULT_MESSAGE = re.compile(r"SIGSEGV|Segmentation fault|SIGFPE")
_MAX_DETAIL_CHARACTERS = 300


class FailureCause(NamedTuple):
    """One reason why a case can fail.

    meaning: what went wrong, as a clause in lower case. The user sees it with the log's line in brackets after it.
    remedy: what the user should do, as an instruction in lower case.
    pattern: a regular expression that is searched for in the ends of the failed program's logs, where ^ is the
        start of any line. It is None for a cause that only code raises, as `CaseFailure(name, detail)`.
    """

    meaning: str
    remedy: str
    pattern: str | None = None


# Each key is the name that is stored with a failed case, so it must never change.
# The patterns are tried from the top, and the first that matches anywhere in the logs wins. So a root cause stands
# above its consequences: a full disk also makes WRF say that it cannot open the boundary file.
CAUSES = {
    "disk-full": FailureCause(
        meaning="the disk or your quota is full",
        remedy="free some space, or set `scratch` or `wrf.keep: track` in site.yaml",
        pattern=r"No space left on device|Disk quota exceeded",
    ),
    "file-size": FailureCause(
        meaning="a file grew past the limit on a file's size",
        remedy="raise `ulimit -f` in the shell that runs or submits the study",
        pattern=r"SIGXFSZ|File size limit exceeded|File too large",
    ),
    "out-of-memory": FailureCause(
        meaning="the job ran out of memory",
        remedy="raise workers.memory_per_core_gb in site.yaml",
        pattern=r"oom[-_]kill|Out Of Memory|Cannot allocate memory|Allocation would exceed"
        r"|insufficient virtual memory|Failed to allocate grid",
    ),
    "program": FailureCause(
        meaning="a program could not start",
        remedy="check `modules` and the `wrf` section of site.yaml, then run `tcsys doctor --wrf`",
        pattern=r"error while loading shared libraries|command not found|exec: .*not found|^FATAL: "
        r"|attempt to run as root|^cannot run ",
    ),
    "launcher": FailureCause(
        meaning="MPI did not start the ranks as one run",
        remedy="check wrf.launcher and wrf.launcher_options in site.yaml; srun often needs --mpi=pmix or --mpi=pmi2",
        pattern=r"nproc_x \* nproc_y in namelist ne|error occurred in MPI_Init|PMI2?_Init|not enough slots"
        r"|Error setting up the bootstrap proxies",
    ),
    "namelist": FailureCause(
        meaning="a namelist has a misspelt or malformed entry",
        remedy="mend it in wrf_templates",
        pattern=r"ERROR while reading namelist|namelist object|Cannot match namelist",
    ),
    "output-fields": FailureCause(
        meaning="the list of output fields names one that this WRF lacks",
        remedy="mend wrf_templates/output_fields.txt, or the file that iofields_filename names",
        pattern=r"Unable to modify mask|Problem opening iofields|problems reading iofields",
    ),
    "geography": FailureCause(
        meaning="the static geography is missing or incomplete",
        remedy="unpack WPS's mandatory geography into the folder that data.geog names",
        pattern=r"Could not open .*/index",
    ),
    "vtable": FailureCause(
        meaning="ungrib could not use its Vtable",
        remedy="restore the Vtable in wrf_templates",
        pattern=r"ERROR in Subroutine PARSE_TABLE",
    ),
    "analysis-missing": FailureCause(
        meaning="an analysis time is missing",
        remedy="get that time's file (`tcsys fetch`)",
        pattern=r"Data not found: |Couldn't open file FILE:",
    ),
    "analysis-incomplete": FailureCause(
        meaning="an analysis lacks fields or levels: it is cut short, or is not the kind that the study names",
        remedy="get that file again, and check wrf.analyses in the study",
        pattern=r"mandatory field \w+ was not found",
    ),
    "analysis-area": FailureCause(
        meaning="the analyses do not cover the whole domain",
        remedy="get them for a larger area, or lower wrf.domain.margin_km in the study",
        pattern=r"Missing values encountered in interpolated fields",
    ),
    "levels": FailureCause(
        meaning="the analyses' levels differ between times or from the namelist",
        remedy="get any truncated file again, and keep pmin in namelist.wps",
        pattern=r"SIZE MISMATCH:.*num_metgrid_levels",
    ),
    "model-top": FailureCause(
        meaning="the model's top is above the analyses' highest level",
        remedy="raise p_top_requested in namelist.input, or get analyses that reach higher",
        pattern=r"p_top_requested < grid%p_top",
    ),
    "model-levels": FailureCause(
        meaning="the model has too few levels to reach its top",
        remedy="raise e_vert, or max_dz and the dzstretch settings, in namelist.input",
        pattern=r"not enough eta levels|Upper levels may be too thick",
    ),
    "soil-levels": FailureCause(
        meaning="the analyses' soil layers differ from the namelist",
        remedy="check the soil rows of the Vtable",
        pattern=r"Mismatch between .*NUM_METGRID_SOIL_LEVELS",
    ),
    "no-sea-level-pressure": FailureCause(
        meaning="real found no way to compute the surface pressure",
        remedy="keep sfcp_to_sfcp in namelist.input, or a PMSL row in the Vtable",
        pattern=r"not enough info for a p sfc",
    ),
    "metgrid-output": FailureCause(
        meaning="a met_em file is missing or damaged",
        remedy="retry the case",
        pattern=r"error opening met_em",
    ),
    "table": FailureCause(
        meaning="a physics table is missing from WRF's run folder",
        remedy="restore it in the install, or choose another physics set",
        pattern=r"(?i)error opening (?!wrf)\S*(_DATA|\.TBL)|open failure for \S+\.TBL"
        r"|error opening .*\.(formatted|bin)",
    ),
    "boundaries": FailureCause(
        meaning="the boundary file is missing or ends early",
        remedy="retry the case",
        pattern=r"error opening wrfbdy|Ran out of valid boundary conditions",
    ),
    "time-step": FailureCause(
        meaning="the time step is too long for the grid",
        remedy="lower wrf.time_step_s in the study, or time_step in namelist.input",
        pattern=r"Time step too large",
    ),
    "ranks": FailureCause(
        meaning="there are too many MPI ranks for the domain",
        remedy="lower wrf.ranks in site.yaml",
        pattern=r"Reduce the MPI rank count",
    ),
    "blow-up": FailureCause(
        meaning="the model became unstable",
        remedy="try another physics set or domain for this storm, or exclude it",
        pattern=r"points exceeded (\w_)?cfl",
    ),
    "killed": FailureCause(
        meaning="the run was killed again and again before it could save its progress",
        remedy="raise workers.walltime or workers.memory_per_core_gb, or lower wrf.restart_hours, in site.yaml",
    ),
    "lost-write": FailureCause(
        meaning="a program's files were not whole, attempt after attempt",
        remedy="check the space, quota and health of the scratch folder's disk",
    ),
    "output-times": FailureCause(
        meaning="WRF stopped early, or wrote its output at other times",
        remedy="set `wrf.stepping: fixed` in the study",
    ),
    "crash": FailureCause(
        meaning="a program failed for a reason that tcsys does not know",
        remedy="read `tcsys campaign logs`",
    ),
    "bug": FailureCause(
        meaning="tcsys itself failed",
        remedy="please report it, with the output of `tcsys campaign logs`",
    ),
}


def diagnose(logs: Iterable[Path], exit_code: int, symptom: CaseFailure) -> CaseFailure:
    """Find why a program failed, from its logs and exit code.

    `symptom` is what the check of its output found. It is returned if the logs and the exit code say no more.
    """
    if _ended_by(exit_code, signal.SIGXFSZ):
        return CaseFailure("file-size", f"exit code {exit_code}")

    text = "\n".join(read_tail(log) for log in logs)
    step_time = last_step(text)
    fatal_message = _FATAL_MESSAGE.search(text)
    has_segfault = bool(_SEGFAULT_MESSAGE.search(text)) or _ended_by(exit_code, signal.SIGSEGV)
    has_kill_code = _ended_by(exit_code, signal.SIGKILL) or _ended_by(exit_code, signal.SIGTERM)
    ended_while_stepping = exit_code != 0 and step_time is not None
    was_killed = (has_kill_code or ended_while_stepping) and not (fatal_message or has_segfault)
    only_lost_a_write = symptom.cause == "lost-write" and exit_code == 0

    for name, cause in CAUSES.items():
        # A run survives a few CFL warnings, so they do not explain one that was killed or that ran to its end.
        if name == "blow-up" and (was_killed or only_lost_a_write):
            continue
        if cause.pattern is None:
            continue
        if match := re.search(cause.pattern, text, re.MULTILINE):
            return CaseFailure(name, _shorten(_line_at(text, match.start())))

    if was_killed:
        return CaseFailure("killed", f"exit code {exit_code}")
    if has_segfault and step_time is not None:
        return CaseFailure("blow-up", f"segmentation fault after {step_time}")
    if fatal_message or exit_code:
        last_message = fatal_message[1] if fatal_message else text.strip().rpartition("\n")[2]
        return CaseFailure("crash", f"exit code {exit_code}: {_shorten(last_message)}")
    return symptom


def _ended_by(exit_code: int, signal_number: int) -> bool:
    """Python reports a signal as its negative, and a shell or an MPI launcher as 128 more than it."""
    return exit_code in (-signal_number, 128 + signal_number)


def _line_at(text: str, position: int) -> str:
    line_start = text.rfind("\n", 0, position) + 1
    return text[line_start:].partition("\n")[0]


def _shorten(line: str) -> str:
    return " ".join(line.split())[:_MAX_DETAIL_CHARACTERS]
