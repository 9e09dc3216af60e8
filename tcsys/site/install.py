"""Find the programs and tables of the site's WRF and WPS, as the classic build or CMake leaves them."""

import shlex
import subprocess
from pathlib import Path

from tcsys.core.errors import UserError
from tcsys.core.settings import Settings
from tcsys.site import launch
from tcsys.site.settings import Site

PROGRAMS = ("geogrid", "ungrib", "metgrid", "real", "wrf")
# Where `containers/wrf.def` puts the two trees.
_IMAGE_WRF = Path("/opt/tcsys/WRF")
_IMAGE_WPS = Path("/opt/tcsys/WPS")
# Only tables are linked from WRF's run folder. A link to a user's old wrfinput would be written through.
_TABLES = (
    *("*.TBL", "*_DATA", "*_DATA_DBL", "*_DATA.expanded_rain*", "*.formatted", "*.asc", "*.bin", "*.BIN"),
    *("tr??t??", "co2_trans", "CAMtr_*", "*_s_0_03_0_9", "p3_lookup*", "*.dat"),
)
# Each file's places under the WRF or WPS folder: first the classic build's, which is also an image's. CMake
# installs into install/ in the source unless told otherwise, and leaves WPS's tables in the source.
PLACES = {
    "geogrid": ("WPS/geogrid.exe", "WPS/bin/geogrid", "WPS/install/bin/geogrid"),
    "ungrib": ("WPS/ungrib.exe", "WPS/bin/ungrib", "WPS/install/bin/ungrib"),
    "metgrid": ("WPS/metgrid.exe", "WPS/bin/metgrid", "WPS/install/bin/metgrid"),
    "real": ("WRF/main/real.exe", "WRF/bin/real", "WRF/install/bin/real"),
    "wrf": ("WRF/main/wrf.exe", "WRF/bin/wrf", "WRF/install/bin/wrf"),
    "GEOGRID.TBL": ("WPS/geogrid/GEOGRID.TBL.ARW", "WPS/../geogrid/GEOGRID.TBL.ARW"),
    "METGRID.TBL": ("WPS/metgrid/METGRID.TBL.ARW", "WPS/../metgrid/METGRID.TBL.ARW"),
    "LANDUSE.TBL": ("WRF/install/run/LANDUSE.TBL", "WRF/run/LANDUSE.TBL"),
}
_MARK = "tcsys-found"


class Install(Settings):
    """Paths are where WRF lives, which may be inside an image. `tables` are by the names that the programs open."""

    programs: dict[str, Path]
    tables: dict[str, Path]
    wrf_checksum: str


def find_install(site: Site) -> Install:
    """Raises UserError, with the remedy, unless the install is whole."""
    if site.wrf.image and not site.wrf.image.exists():
        raise UserError(f"site.yaml: wrf.image: {site.wrf.image} does not exist")
    trees = _trees(site)
    places = {name: [_under(trees, place) for place in own] for name, own in PLACES.items()}
    seen = _look(site, places)
    found = {}
    for name, own in places.items():
        if not (present := [path for path in own if str(path) in seen]):
            raise _missing(name, own)
        found[name] = present[0]
    if site.wrf.launcher == "mpirun" and "mpirun" not in seen:
        raise UserError(
            "site.yaml: wrf: mpirun is not on the PATH; add its module to `modules`, or set wrf.launcher"
        )
    run_folder = found["LANDUSE.TBL"].parent
    tables = {
        path.name: path
        for path in map(Path, seen)
        if path.parent == run_folder and any(map(path.match, _TABLES))
    }
    return Install(
        programs={name: found[name] for name in PROGRAMS},
        tables=tables | {name: found[name] for name in ("GEOGRID.TBL", "METGRID.TBL")},
        wrf_checksum=f"sha256:{seen[str(found['wrf'])]}",
    )


def _trees(site: Site) -> dict[str, Path]:
    wrf = site.wrf
    if wrf.image:
        return {"WRF": wrf.wrf_dir or _IMAGE_WRF, "WPS": wrf.wps_dir or _IMAGE_WPS}
    if not (wrf.wrf_dir and wrf.wps_dir):
        raise UserError("this needs WRF: set wrf.wrf_dir and wrf.wps_dir, or wrf.image, in site.yaml")
    return {"WRF": wrf.wrf_dir, "WPS": wrf.wps_dir}


def _under(trees: dict[str, Path], place: str) -> Path:
    tree, _, inside = place.partition("/")
    return trees[tree] / inside


def _look(site: Site, places: dict[str, list[Path]]) -> dict[str, str]:
    """The files that can be read where WRF lives, each wrf with its checksum; and `mpirun`, if it is there."""

    def quoted(paths: list[Path]) -> str:
        return shlex.join(map(str, paths))

    everything = quoted([path for own in places.values() for path in own])
    run_folders = " ".join(f"{quoted([path.parent])}/*" for path in places["LANDUSE.TBL"])
    script = f"""
        tell() {{ printf '{_MARK} %s %s\\n' "$1" "$2"; }}
        for f in {everything} {run_folders}; do [ -f "$f" ] && [ -r "$f" ] && tell - "$f"; done
        for f in {quoted(places["wrf"])}; do
            [ -f "$f" ] || continue
            sum=$(sha256sum < "$f") || exit
            tell "${{sum%% *}}" "$f"
        done
        ! command -v mpirun > /dev/null || tell - mpirun
    """
    command = launch.wrf_command(site, ["bash", "-c", script], [], None)
    if site.wrf.image:
        launch.container_help(site, "exec")
    done = subprocess.run(command.arguments, env=command.environment, capture_output=True, text=True)
    if done.returncode:
        raise UserError(f"site.yaml: wrf: the install cannot be used: {done.stderr.strip()}")
    # Modules and set-up lines may print too.
    rows = [line.split(" ", 2) for line in done.stdout.splitlines() if line.startswith(f"{_MARK} ")]
    return {path: checksum for _, checksum, path in rows}


def _missing(name: str, places: list[Path]) -> UserError:
    remedy = "check wrf.wrf_dir and wrf.wps_dir"
    if name.endswith("GRID.TBL"):
        remedy += ", or copy it there from WPS's source, since CMake does not install it"
    return UserError(f"site.yaml: wrf: {places[0]} is missing, and so is {places[1]}; {remedy}")
