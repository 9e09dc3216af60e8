"""Find the programs and tables of the site's WRF and WPS, as the classic build or CMake leaves them."""

import shlex
import subprocess
from collections.abc import Iterable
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
_TABLE_PATTERNS = (
    "*.TBL",
    "*_DATA",
    "*_DATA_DBL",
    "*_DATA.expanded_rain*",
    "*.formatted",
    "*.asc",
    "*.bin",
    "*.BIN",
    "tr??t??",
    "co2_trans",
    "CAMtr_*",
    "*_s_0_03_0_9",
    "p3_lookup*",
    "*.dat",
)
# Where each file may be under the WRF or WPS folder. The programs' first path is the classic build's, which is also
# an image's. CMake installs into install/ in the source unless told otherwise, and leaves WPS's tables in the source.
CANDIDATE_PATHS = {
    "geogrid": ("WPS/geogrid.exe", "WPS/bin/geogrid", "WPS/install/bin/geogrid"),
    "ungrib": ("WPS/ungrib.exe", "WPS/bin/ungrib", "WPS/install/bin/ungrib"),
    "metgrid": ("WPS/metgrid.exe", "WPS/bin/metgrid", "WPS/install/bin/metgrid"),
    "real": ("WRF/main/real.exe", "WRF/bin/real", "WRF/install/bin/real"),
    "wrf": ("WRF/main/wrf.exe", "WRF/bin/wrf", "WRF/install/bin/wrf"),
    "GEOGRID.TBL": ("WPS/geogrid/GEOGRID.TBL.ARW", "WPS/../geogrid/GEOGRID.TBL.ARW"),
    "METGRID.TBL": ("WPS/metgrid/METGRID.TBL.ARW", "WPS/../metgrid/METGRID.TBL.ARW"),
    "LANDUSE.TBL": ("WRF/install/run/LANDUSE.TBL", "WRF/run/LANDUSE.TBL"),
}
# Modules and set-up lines may print too, so the lines of our script start with this.
_LINE_PREFIX = "tcsys-found"
# Every build accepts the settings of a following nest, but only one that can follow a vortex holds this message.
_VORTEX_MESSAGE = "vortex center (in nest x and y)"


class InstalledFiles(Settings):
    """The files of the site's WRF and WPS. If they are in an image, the paths are those inside it.

    `programs` are by the names in PROGRAMS, and `tables` by the names that the programs open. `follows_vortex` is
    whether wrf was built with vortex-following nests.
    """

    programs: dict[str, Path]
    tables: dict[str, Path]
    wrf_checksum: str
    follows_vortex: bool


def find_install(site: Site) -> InstalledFiles:
    """Find the five programs and their tables. Raises UserError, with the remedy, if anything is missing."""
    if site.wrf.image and not site.wrf.image.exists():
        raise UserError(f"site.yaml: wrf.image: {site.wrf.image} does not exist")
    candidates = _candidates(site)
    listing = _list_files(site, candidates)
    paths = {}
    for name, candidate_paths in candidates.items():
        existing_paths = [path for path in candidate_paths if str(path) in listing]
        if not existing_paths:
            raise _missing_file_error(name, candidate_paths)
        paths[name] = existing_paths[0]
    if site.wrf.launcher == "mpirun" and "mpirun" not in listing:
        raise UserError(
            "site.yaml: wrf: mpirun is not on the PATH; add its module to `modules`, or set wrf.launcher"
        )
    run_folder = paths["LANDUSE.TBL"].parent
    wrf_tables = {
        path.name: path for path in map(Path, listing) if path.parent == run_folder and _is_table(path)
    }
    wps_tables = {name: paths[name] for name in ("GEOGRID.TBL", "METGRID.TBL")}
    wrf_sha256 = listing[str(paths["wrf"])]
    return InstalledFiles(
        programs={name: paths[name] for name in PROGRAMS},
        tables=wrf_tables | wps_tables,
        wrf_checksum=f"sha256:{wrf_sha256}",
        follows_vortex=f"follows:{paths['wrf']}" in listing,
    )


def _is_table(path: Path) -> bool:
    return any(path.match(pattern) for pattern in _TABLE_PATTERNS)


def _candidates(site: Site) -> dict[str, list[Path]]:
    """Return CANDIDATE_PATHS, with the site's folders in place of WRF and WPS."""
    wrf = site.wrf
    if wrf.image:
        roots = {"WRF": wrf.wrf_dir or _IMAGE_WRF, "WPS": wrf.wps_dir or _IMAGE_WPS}
    elif wrf.wrf_dir and wrf.wps_dir:
        roots = {"WRF": wrf.wrf_dir, "WPS": wrf.wps_dir}
    else:
        raise UserError("this needs WRF: set wrf.wrf_dir and wrf.wps_dir, or wrf.image, in site.yaml")

    def locate(candidate: str) -> Path:
        root, _, relative_path = candidate.partition("/")
        return roots[root] / relative_path

    return {name: list(map(locate, paths)) for name, paths in CANDIDATE_PATHS.items()}


def _list_files(site: Site, candidates: dict[str, list[Path]]) -> dict[str, str]:
    """List the candidates and the files in WRF's run folder that can be read, and `mpirun` if it is on the PATH.

    A shell script does this, since it must run as WRF will: after the modules, and inside any image. The result is
    by path. The value is the SHA-256 for a wrf executable, and "-" for the rest. A wrf that can follow a vortex is
    listed again, as "follows:PATH".
    """
    all_candidates = _shell_words(path for paths in candidates.values() for path in paths)
    wrf_candidates = _shell_words(candidates["wrf"])
    run_folder_globs = " ".join(f"{shlex.quote(str(path.parent))}/*" for path in candidates["LANDUSE.TBL"])
    script = f"""
        report() {{ printf '{_LINE_PREFIX} %s %s\\n' "$1" "$2"; }}
        for f in {all_candidates} {run_folder_globs}; do [ -f "$f" ] && [ -r "$f" ] && report - "$f"; done
        for f in {wrf_candidates}; do
            [ -f "$f" ] || continue
            sum=$(sha256sum < "$f") || exit
            report "${{sum%% *}}" "$f"
            ! LC_ALL=C grep -qaF '{_VORTEX_MESSAGE}' "$f" || report - "follows:$f"
        done
        ! command -v mpirun > /dev/null || report - mpirun
    """
    command = launch.wrf_command(site, ["bash", "-c", script], folders=[], ranks=None)
    if site.wrf.image:
        # This explains a missing Apptainer better than the script's failure would.
        launch.container_help(site, "exec")
    result = subprocess.run(command.arguments, env=command.environment, capture_output=True, text=True)
    if result.returncode:
        raise UserError(f"site.yaml: wrf: the install cannot be used: {result.stderr.strip()}")
    listing = {}
    for line in result.stdout.splitlines():
        if line.startswith(f"{_LINE_PREFIX} "):
            _, checksum, path = line.split(" ", 2)
            listing[path] = checksum
    return listing


def _shell_words(paths: Iterable[Path]) -> str:
    return shlex.join(str(path) for path in paths)


def _missing_file_error(name: str, candidates: list[Path]) -> UserError:
    remedy = "check wrf.wrf_dir and wrf.wps_dir"
    if name.endswith("GRID.TBL"):
        remedy += ", or copy it there from WPS's source, since CMake does not install it"
    return UserError(f"site.yaml: wrf: {candidates[0]} is missing, and so is {candidates[1]}; {remedy}")
