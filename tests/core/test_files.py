"""Finding files, and unpacking them into memory or a folder."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
from pathlib import Path

import pytest

from tcsys.core import files
from tcsys.core.errors import UserError


def write_zip(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return Path(path)


def is_field(start):
    return start.startswith(b"field")


def test_a_folder_gives_its_visible_files_in_order_of_name():
    for name in ("in/b", "in/a/c", "in/.hidden", "in/b~"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    Path("in/lost").symlink_to("nothing")
    assert files.find_files("in") == [Path("in/a/c"), Path("in/b")]
    assert files.find_files("in", broken_links=True)[-1] == Path("in/lost")


def test_nested_archives_are_unpacked_and_named_by_their_path():
    tar = io.BytesIO()
    with tarfile.open(fileobj=tar, mode="w:gz") as archive:
        entry = tarfile.TarInfo("deck")
        entry.size = 5
        archive.addfile(entry, io.BytesIO(b"inner"))
    write_zip("all.zip", {"b.tgz": tar.getvalue(), "a": b"outer", "folder/": b"", ".hidden": b"no"})
    found = [(source.name, source.data) for source in files.open_sources("all.zip")]
    assert found == [("all.zip/a", b"outer"), ("all.zip/b.tgz/deck", b"inner")]


def test_archives_nested_too_deep_are_refused():
    content = b"text"
    for _ in range(5):
        content = gzip.compress(content)
    Path("deep").write_bytes(content)
    with pytest.raises(UserError, match="nested more than 4 deep"):
        list(files.open_sources("deep"))


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress, bz2.compress])
def test_a_compressed_file_is_copied_once(compress):
    content = b"field" * 1000
    Path("a.grib.z").write_bytes(compress(content))
    (copy,) = files.unpack_to_folder(Path("a.grib.z"), Path("out"), is_field)
    assert copy == Path("out/a.grib")
    assert copy.read_bytes() == content
    copy.write_bytes(b"kept")
    files.unpack_to_folder(Path("a.grib.z"), Path("out"), is_field)
    assert copy.read_bytes() == b"kept"


def test_the_wanted_members_of_a_zip_are_copied_within_the_folder():
    archive = write_zip("a.zip", {"x/z.nc": b"field 2", "licence": b"text", "../z.nc": b"field 1"})
    copies = files.unpack_to_folder(archive, Path("out"), is_field)
    assert copies == [Path("out/0/z.nc"), Path("out/2/z.nc")]
    assert [copy.read_bytes() for copy in copies] == [b"field 1", b"field 2"]


def test_a_file_that_is_not_packed_is_not_copied():
    Path("a").write_bytes(b"field")
    Path("b").write_bytes(b"text")
    assert files.unpack_to_folder(Path("a"), Path("out"), is_field) == [Path("a")]
    assert files.unpack_to_folder(Path("b"), Path("out"), is_field) == []
    assert not Path("out").exists()


def test_a_copy_past_the_limit_is_refused_and_removed(monkeypatch):
    monkeypatch.setattr(files, "MAX_COPY_BYTES", 1000)
    Path("a.gz").write_bytes(gzip.compress(b"field" * 1000))
    with pytest.raises(UserError, match=r"a\.gz: unpacks to more than the limit"):
        files.unpack_to_folder(Path("a.gz"), Path("out"), is_field)
    assert not list(Path("out").iterdir())
