"""Tracks in folders, archives and links."""

import gzip
import io
import tarfile
import zipfile
from pathlib import Path

import pytest
from track_files import (
    CASES,
    CMA,
    JMA,
    csv_rows,
    save_file,
)

from tcsys import UserError, read_tracks
from tcsys.core import files


def test_folders_archives_and_overlaps(tmp_path):
    folder = tmp_path / "in"
    folder.mkdir()
    (folder / "README.txt").write_text("About these files")
    (folder / "a.gz").write_bytes(gzip.compress(CMA.encode()))
    with zipfile.ZipFile(folder / "b.zip", "w") as archive:
        archive.writestr("cma.txt", CMA)
        archive.writestr("__MACOSX/._cma.txt", "\0\5")
    with tarfile.open(folder / "c.tar.xz", "w:xz") as archive:
        entry = tarfile.TarInfo("./jma")
        entry.size = len(JMA)
        archive.addfile(entry, io.BytesIO(JMA.encode()))
    assert csv_rows(read_tracks(folder)) == csv_rows(read_tracks([save_file(JMA, "j"), save_file(CMA, "c")]))


def test_compressed_input_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 2**20)
    with zipfile.ZipFile("nested.zip", "w") as archive:
        for name in "abc":
            archive.writestr(name, gzip.compress(b" " * 2**19))
    for path in ("nested.zip", save_file(gzip.compress(bytes(2**21)))):
        with pytest.raises(UserError, match="limit of 1 MiB"):
            read_tracks(path)
    monkeypatch.setattr(files, "MAX_MEMBERS", 2)
    with pytest.raises(UserError, match="limit of 2 files"):
        read_tracks("nested.zip")
    monkeypatch.setattr(files, "MAX_LINES", 3)
    with pytest.raises(UserError, match="limit of 3 lines"):
        read_tracks(save_file(CMA))


def test_linked_folders_are_read_once():
    Path("elsewhere").mkdir()
    Path("in").mkdir()
    save_file(CMA, "elsewhere/cma")
    save_file("a lock", "in/~$tracks.csv")
    Path("in/link").symlink_to("../elsewhere")
    Path("in/loop").symlink_to(".")
    assert len(read_tracks("in")) == len(read_tracks("**/cma")) == 3


def test_a_link_to_a_lost_season_is_refused():
    Path("in").mkdir()
    save_file(CMA, "in/CH2018BST.txt")
    Path("in/CH2017BST.txt").symlink_to("purged")
    with pytest.raises(UserError, match=r"CH2017BST\.txt: cannot be read"):
        read_tracks("in")


@pytest.mark.parametrize(
    ("path", "column", "values"),
    [
        ("csv-lon-359-west/t.csv", "lon", [357, 1.5]),
        ("hurdat-typo-comma/h.txt", "lat", [40, 40.4]),
        ("ibtracs-nc-one-storm/i.nc", "lat", [15, 15.5]),
        ("jtwc-crosser-number/b", "storm", ["WP022031"] * 3 + ["WP352031"] * 3),
        ("jtwc-zip-notes/bwp2031.zip", "lon", [140, 139, 138, 137, 136]),
    ],
)
def test_archives_with_quirks(path, column, values):
    assert list(read_tracks(CASES / path)[column]) == values
