"""Folders that look like a built WRF and WPS, with scripts in place of the five programs."""

import shlex
import sys

PROGRAMS = ("geogrid", "ungrib", "metgrid", "real", "wrf")


def fake_install(folder, script):
    """Returns the `wrf` section of a site file."""
    for name in ["WRF/run/LANDUSE.TBL", "WPS/geogrid/GEOGRID.TBL.ARW", "WPS/metgrid/METGRID.TBL.ARW"] + [
        f"{'WRF/main' if program in ('real', 'wrf') else 'WPS'}/{program}.exe" for program in PROGRAMS
    ]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    return {"wrf_dir": str(folder / "WRF"), "wps_dir": str(folder / "WPS"), "launcher": "none"}


def stand_in_install(folder, before="", after="", seconds_per_day=0):
    """The rehearsal's stand-ins, as a real campaign's programs. The shell lines round them can use $program."""
    script = f"""
        program=${{0##*/}}; program=${{program%.exe}}
        key=${{PWD##*/cases/}}
        {before}
        {shlex.quote(sys.executable)} -P -m tcsys.wrf.synthetic.standin $program \\
            "${{PWD%/scratch/cases/*}}/cases/${{key%%/*}}/case.json" {seconds_per_day} 0 || exit
        {after}
    """
    return fake_install(folder, script)
