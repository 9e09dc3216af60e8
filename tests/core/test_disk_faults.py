"""Stored files on a disk that is full, or on NFS."""

import errno
import shutil
from pathlib import Path

import pytest

from tcsys.core import shipped
from tcsys.core.storage import read_record, write_record, write_text


def test_a_read_that_nfs_breaks_is_made_again(monkeypatch):
    write_record(Path("state.json"), {"state": "running"})
    errors = [OSError(errno.ESTALE, "Stale file handle")] * 2
    read_bytes = Path.read_bytes

    def stale_twice(path):
        if errors:
            raise errors.pop()
        return read_bytes(path)

    monkeypatch.setattr(Path, "read_bytes", stale_twice)
    assert read_record(Path("state.json")) == {"state": "running"}


def test_a_full_disk_is_named_and_init_leaves_no_empty_file(small_disk):
    (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free - 20_000))
    with pytest.raises(OSError, match="No space left"):
        shipped.init(small_disk / "new")
    with pytest.raises(OSError, match=r"No space left on device: '.*/scores\.csv'"):
        write_text(small_disk / "scores.csv", "x" * 100_000)
    (small_disk / "filler").unlink()
    shipped.init(small_disk / "new")
    for path in small_disk.glob("new/**/*.*"):
        assert path.read_bytes() == (shipped.ROOT / path.relative_to(small_disk / "new")).read_bytes()
