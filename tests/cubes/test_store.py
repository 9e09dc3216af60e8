"""The store of cubes: what is used again, and what is made again."""

import shutil
from pathlib import Path

import netCDF4
import numpy as np
import pytest
from analysis_files import FIXES, a_file_a_time, expected, heights, make_cubes, one_process  # noqa: F401

from tcsys.cubes import extract, files


def test_the_store_reads_each_field_once_and_notices_changes(monkeypatch, expected):
    Path("in").mkdir()
    a_file_a_time(heights())
    opened = []
    stop_at = "2.nc"

    def spy(path):
        if path.name == stop_at:
            raise KeyboardInterrupt
        opened.append(path.name)
        return files.open_reader(path)

    monkeypatch.setattr(extract, "open_reader", spy)
    with pytest.raises(KeyboardInterrupt):
        make_cubes("in")
    stop_at = None
    first = make_cubes("in")
    assert opened == ["0.nc", "1.nc", "2.nc"]
    with monkeypatch.context() as sealed:
        sealed.setattr(netCDF4, "Dataset", None)
        assert make_cubes("in").file == first.file
        assert np.array_equal(make_cubes("in", FIXES[:3]).values, first.values[:3])
    (heights() + 7).assign_attrs(units="m").isel(time=2).to_netcdf("in/2.nc")
    assert (make_cubes("in").values - first.values).mean(axis=(1, 2, 3)) == pytest.approx(
        [0, 0, 0, 7], abs=0.01
    )
    assert opened[3:] == ["2.nc"]
    assert (
        np.abs(make_cubes("in", size=5, step=2).values[:3] - expected[:3, :, 11:20:2, 11:20:2]).max() < 0.01
    )
    moved = make_cubes("in", FIXES.assign(lat=FIXES["lat"] + 1))
    assert np.abs(moved.values[:3, :, :-1] - expected[:3, :, 1:]).max() < 0.01
    assert np.abs(first.values - expected).max() < 0.01


def zero_the_second_half(content):
    return content[: len(content) // 2].ljust(len(content), b"\0")


def flip_a_bit(content):
    return content[:999] + bytes([content[999] ^ 1]) + content[1000:]


@pytest.mark.parametrize(
    "damage", [zero_the_second_half, flip_a_bit, lambda content: content[:999], lambda _: b""]
)
@pytest.mark.parametrize("stored", [["cubes-*"], ["cubes-*", "parts/*"], ["parts/*", "made/*"]])
def test_damaged_cubes_and_parts_are_made_again(stored, damage, expected):
    heights().to_netcdf("a.nc")
    make_cubes("a.nc")
    for path in (path for pattern in stored for path in Path("store").glob(pattern)):
        path.write_bytes(b"{" if path.suffix == ".json" else damage(path.read_bytes()))
    assert np.abs(make_cubes("a.nc").values - expected).max() < 0.01


def test_parts_of_the_first_release_are_found_unless_they_have_holes(monkeypatch, expected):
    """The names are those that it gave, with the file's folder and time of change left out."""
    monkeypatch.setattr(files, "file_identity", lambda path: "a file")
    monkeypatch.setattr(Path, "absolute", lambda path: path)
    heights().to_netcdf("a.nc")
    make_cubes("a.nc")
    parts = sorted(Path("store/parts").iterdir())
    assert [part.name for part in parts] == ["2430-dca81a4c13.npy", "2433-b2b6fa4978.npy"]
    for part in parts:
        np.save(part, np.load(part) + 7)
    parts[1].write_bytes(zero_the_second_half(parts[1].read_bytes()))
    shutil.rmtree("store/made")
    assert (make_cubes("a.nc").values - expected).mean(axis=(1, 2, 3)) == pytest.approx(
        [7, 7, 7, 0], abs=0.01
    )
