"""Finding the site's WRF, WPS and Apptainer."""

from pathlib import Path

import pytest
from installs import PROGRAMS, fake_install

from tcsys import UserError
from tcsys.site import images
from tcsys.site.install import find_install
from tcsys.site.settings import Site


@pytest.mark.parametrize("subfolder", ["", "install"])
def test_a_cmake_install_is_found_by_its_source_or_its_install_folder(tmp_path, subfolder):
    fake_install(tmp_path, "exit")
    for program in PROGRAMS:
        (classic,) = tmp_path.glob(f"**/{program}.exe")
        built = tmp_path / classic.relative_to(tmp_path).parts[0] / "install/bin" / program
        built.parent.mkdir(parents=True, exist_ok=True)
        classic.rename(built)
    Path("WRF/run").rename("WRF/install/run")
    folders = {"wrf_dir": tmp_path / "WRF" / subfolder, "wps_dir": tmp_path / "WPS" / subfolder}
    site = Site(wrf={**folders, "launcher": "none", "setup": ["echo a banner"]})
    install = find_install(site)
    assert install.programs["wrf"] == tmp_path / "WRF/install/bin/wrf"
    assert install.programs["ungrib"] == tmp_path / "WPS/install/bin/ungrib"
    assert {name for name, path in install.tables.items() if path.is_file()} == {
        "LANDUSE.TBL",
        "GEOGRID.TBL",
        "METGRID.TBL",
    }
    Path("WPS/geogrid/GEOGRID.TBL.ARW").unlink()
    with pytest.raises(UserError, match="copy it there from WPS's source"):
        find_install(site)


def test_a_missing_or_old_apptainer_is_named(tmp_path):
    with pytest.raises(UserError, match="set `apptainer: singularity`"):
        find_install(Site(apptainer="absent", wrf={"image": tmp_path}))
    Path("singularity").write_text("#!/bin/sh\necho 'Options: --sandbox'\n")
    Path("singularity").chmod(0o755)
    with pytest.raises(UserError, match=r"singularity is too old .* needs Apptainer 1\.2"):
        images.build_wrf(Site(apptainer=str(tmp_path / "singularity")), Path("w.sif"), None, False, None, [])


@pytest.mark.parametrize(
    ("installed", "cpu", "index"),
    [
        ("2.13.0+cu126", False, "cu126"),
        ("2.13.0+cu126", True, "cpu"),
        ("2.13.0", False, ""),
        ("2.13.0+cpu", False, ""),
    ],
)
def test_the_python_image_keeps_the_installed_cuda_build(installed, cpu, index, tmp_path, monkeypatch):
    script = f'[ "$2" = --help ] && echo --build-arg || cp context/torch.txt {tmp_path}'
    Path("apptainer").write_text(f"#!/bin/sh\n{script}\n")
    Path("apptainer").chmod(0o755)
    monkeypatch.setattr(images, "version", lambda name: installed)
    images.build_python(Site(apptainer=str(tmp_path / "apptainer")), Path("p.sif"), None, cpu, None, [])
    index_lines = [f"--index-url https://download.pytorch.org/whl/{index}"] if index else []
    assert Path("torch.txt").read_text().splitlines() == [*index_lines, "torch==2.13.0"]
