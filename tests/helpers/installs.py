"""Folders that look like a built WRF and WPS, with scripts in place of the five programs."""

import shlex
import sys

PROGRAMS = ("geogrid", "ungrib", "metgrid", "real", "wrf")
FILES = (
    "WPS/geogrid.exe",
    "WPS/ungrib.exe",
    "WPS/metgrid.exe",
    "WRF/main/real.exe",
    "WRF/main/wrf.exe",
    "WPS/geogrid/GEOGRID.TBL.ARW",
    "WPS/metgrid/METGRID.TBL.ARW",
    "WRF/run/LANDUSE.TBL",
)


def fake_install(folder, script):
    """Write an install whose programs all run the shell `script`, and return the `wrf` section of a site file."""
    for name in FILES:
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
    return {"wrf_dir": str(folder / "WRF"), "wps_dir": str(folder / "WPS"), "launcher": "none"}


def stand_in_install(folder, before="", after="", seconds_per_day=0):
    """Write an install whose programs are the rehearsal's stand-ins, so that a real campaign can run without WRF.

    The shell lines `before` and `after` run round each program, and can use $program.
    """
    script = f"""
        program=${{0##*/}}; program=${{program%.exe}}
        key=${{PWD##*/cases/}}
        {before}
        {shlex.quote(sys.executable)} -P -m tcsys.wrf.synthetic.standin $program \\
            "${{PWD%/scratch/cases/*}}/cases/${{key%%/*}}/case.json" {seconds_per_day} 0 || exit
        {after}
    """
    return fake_install(folder, script)
