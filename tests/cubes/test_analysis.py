"""Cubes from analyses. The fields are synthetic, except in the tests that need the public data."""

import gzip
import lzma
import os
import shutil
import zipfile
from pathlib import Path

import eccodes
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from support import DATA
from typer.testing import CliRunner

from tcsys import UserError, read_tracks
from tcsys.cli.cubes import commands
from tcsys.core.errors import NoCubes
from tcsys.core.settings import load
from tcsys.cubes import extract, files, grib, parallel
from tcsys.cubes.analysis import analysis_cubes
from tcsys.cubes.dataset import read_cubes, write_cubes
from tcsys.cubes.grids import Axis
from tcsys.cubes.settings import LEVELS, CubeSettings
from tcsys.tracks.tables import to_csv

G = 9.80665
TIMES = pd.to_datetime(["2016-08-01 00:00", "2016-08-01 06:00", "2016-08-20 12:00"])
# Across 180 degrees, across 0, on grid points, and in the south.
FIXES = pd.DataFrame(
    {
        "storm": list("ABAC"),
        "time": TIMES[[0, 0, 1, 2]],
        "lat": [20.3, 14.1, 21.0, -17.7],
        "lon": [178.4, 357.2, 180.0, 64.9],
    }
)


@pytest.fixture(autouse=True)
def _one_process(monkeypatch):
    monkeypatch.setattr(parallel, "MAX_WORKERS", 1)


def heights():
    """Noise, so that no wrong point can pass for the right one."""
    coords = {
        "time": TIMES,
        "level": list(LEVELS),
        "lat": np.arange(90.0, -91, -3),
        "lon": np.arange(0.0, 360, 3),
    }
    noise = np.random.default_rng(0).normal(0, 50, (3, 4, 61, 120))
    z = xr.DataArray(noise + np.array([100, 3100, 5800, 10900])[:, None, None], coords, name="z")
    z["level"].attrs["units"] = "hPa"
    return z.assign_attrs(units="m")


def by_xarray(field, fixes=FIXES, size=31, step=1.0):
    around = (np.arange(size) - size // 2) * step
    wide = xr.concat([field.assign_coords(lon=field["lon"] + turn) for turn in (-360, 0, 360)], "lon")
    return np.array(
        [wide.sel(time=f.time).interp(lat=f.lat + around, lon=f.lon + around) for f in fixes.itertuples()]
    )


@pytest.fixture(scope="module")
def expected():
    return by_xarray(heights())


def cubes(paths, fixes=FIXES, **settings):
    return analysis_cubes(paths, fixes, CubeSettings(**settings), Path("store"))


def write_grib(path, field, edition=2, by_column=False, **keys):
    message = eccodes.codes_grib_new_from_samples(f"regular_ll_pl_grib{edition}")
    lat, lon = field["lat"].values, field["lon"].values
    corners = {"latitudeOfFirst": lat[0], "latitudeOfLast": lat[-1]}
    corners |= {"longitudeOfFirst": lon[0], "longitudeOfLast": lon[-1]}
    grid = {"Ni": len(lon), "Nj": len(lat), "jScansPositively": int(lat[1] > lat[0])}
    grid |= {f"{key}GridPointInDegrees": float(at) for key, at in corners.items()}
    grid |= {"iDirectionIncrementInDegrees": 3.0, "jDirectionIncrementInDegrees": 3.0}
    grid |= {"jPointsAreConsecutive": int(by_column), "bitsPerValue": 20}
    for key, value in (grid | (keys or {"shortName": "gh"})).items():
        eccodes.codes_set(message, key, value)
    with Path(path).open("ab") as file:
        for time in pd.to_datetime(field["time"].values):
            for level in field["level"].values:
                when = {"dataDate": int(f"{time:%Y%m%d}"), "dataTime": time.hour * 100, "level": int(level)}
                eccodes.codes_set_key_vals(message, when)
                values = field.sel(time=time, level=level).fillna(9999).values
                eccodes.codes_set_values(message, values.ravel("F" if by_column else "C"))
                eccodes.codes_write(message, file)


def geopotential(z):
    return (z * G).assign_attrs(units="m**2 s**-2")


def western(z):
    return z.assign_coords(lon=(z["lon"] + 180) % 360 - 180).sortby("lon")


def new_cds(z):
    z = geopotential(z).rename(time="valid_time", level="pressure_level", lat="latitude", lon="longitude")
    z = z.astype("f4").assign_coords(number=0, expver=("valid_time", ["0001", "0001", "0005"]))
    z.to_netcdf("in/a", encoding={"z": {"zlib": True, "chunksizes": (2, 3, 20, 50)}})


def old_cds(z):
    early = z["time"] == TIMES[2]
    both = xr.concat([z.where(~early), z.where(early)], pd.Index([1, 5], name="expver"))
    both["level"].attrs["units"] = "millibars"
    packing = {"dtype": "i2", "scale_factor": 1.8, "add_offset": 54e3, "_FillValue": -32767}
    both = geopotential(both).transpose("time", "expver", ...)
    both.to_netcdf("in/a.nc", format="NETCDF3_64BIT", encoding={"z": packing})


def in_pascals_and_decametres(z):
    z = (z / 10).assign_attrs(units="dam").rename("hgt").rename(level="plev")
    z.attrs |= {"statistic": "Individual Obs", "long_name": "4xDaily Geopotential height"}
    z = z.assign_coords(plev=("plev", z["plev"].values * 100.0, {"units": "Pa"}))
    z.to_netcdf("in/a.nc", encoding={"time": {"units": "days since 1800-01-01", "dtype": "f8"}})


def a_file_a_level(z):
    for level in LEVELS:
        z.sel(level=level, drop=level > 600).to_netcdf(f"in/era5_2016_{level}hPa.nc")


def a_file_a_time(z):
    for number in range(3):
        z.isel(time=number).to_netcdf(f"in/{number}.nc")


def two_regions(z):
    western(z).sel(lon=slice(-30, 90)).to_netcdf("in/atlantic.nc")
    western(z.sel(lon=slice(150, 210))).to_netcdf("in/pacific.nc")


def packed(z):
    z[:1].to_netcdf("first.nc")
    with zipfile.ZipFile("in/download.zip", "w") as archive:
        archive.write("first.nc", "../data_0.nc")
        archive.writestr("licence.txt", "GRIB and netCDF")
    write_grib("rest", z[1:])
    Path("in/rest.gz").write_bytes(gzip.compress(Path("rest").read_bytes()))


def fnl(z):
    for number, time in enumerate(TIMES):
        edition = 1 + bool(number)
        keys = {"table2Version": 2, "indicatorOfParameter": 7} if edition == 1 else {"shortName": "gh"}
        path = f"in/fnl_{time:%Y%m%d_%H}_00.grib{edition}"
        write_grib(path, z[[number]], edition, deleteLocalDefinition=1, centre=7, **keys)
    # No fix needs this time, so the damage does not matter.
    Path("in/fnl_20160101_00_00.grib2").write_bytes(Path(path).read_bytes()[:999])


def members_and_forecasts(z):
    write_grib("in/a", z * G + 900, 1, shortName="z", number=3)
    write_grib("in/a", z + 90, 2, shortName="gh", step=6)
    write_grib("in/a", z * G + 900, 1, shortName="z", marsType="es")
    write_grib("in/a", z * G, 1, shortName="z")


LAYOUTS = [
    *(new_cds, old_cds, in_pascals_and_decametres, a_file_a_level, a_file_a_time, two_regions, packed),
    *(fnl, members_and_forecasts),
    lambda z: (
        western(z).sortby(["lat", "level"]).transpose("lon", "level", "lat", "time").to_netcdf("in/a.nc")
    ),
    lambda z: xr.concat([z, z.isel(lon=[0]).assign_coords(lon=[360.0])], "lon").to_netcdf("in/a.nc"),
    lambda z: xr.concat([z + 90, z], pd.Index([1, 0], name="number")).to_netcdf("in/a.nc"),
    lambda z: write_grib("in/a", western(z).sortby("lat") * G, 1, shortName="z"),
    lambda z: write_grib("in/a", z, by_column=True),
    lambda z: write_grib("in/a", z, shortName="gh", packingType="grid_jpeg"),
    lambda z: write_grib("in/a", z, shortName="gh", packingType="grid_complex_spatial_differencing"),
]


@pytest.mark.parametrize("write", LAYOUTS)
def test_every_layout_gives_what_xarray_interpolates(write, expected):
    Path("in").mkdir()
    Path("in/README").write_text("GRIB files")
    Path("in/.partial.nc").write_bytes(b"CDF\x01")
    write(heights())
    made = cubes("in")
    assert (list(made.storm), made.channels) == (list("ABAC"), ("z1000", "z700", "z500", "z250"))
    assert (made.time == FIXES["time"]).all() and made.basis == ""
    assert np.abs(made.values - expected).max() < (0.1 if write is old_cds else 0.01)


@pytest.mark.parametrize("order", [("time", "level", "lat", "lon"), ("lon", "time", "lat", "level")])
def test_nearby_times_that_are_read_at_once_stay_apart(order):
    times = pd.date_range("2016-08-01", periods=12, freq="6h")
    z = heights().isel(time=np.arange(12) % 3).assign_coords(time=times)
    z.values += np.arange(12)[:, None, None, None]
    z.transpose(*order).to_netcdf("a.nc")
    steps = np.array([0, 1, 1, 2, 4, 5, 8, 9, 11])
    fixes = pd.DataFrame({"storm": list("AABAAAAAA"), "time": times[steps], "lat": 12 + 1.3 * steps})
    fixes["lon"] = 150 - 2.1 * np.arange(9)
    assert np.abs(cubes("a.nc", fixes).values - by_xarray(z, fixes)).max() < 0.01


@given(st.integers(-360, 360), st.integers(3, 72), st.booleans(), st.booleans(), st.floats(-360, 720))
def test_a_longitude_is_found_in_any_convention_and_never_across_a_gap(west, count, signed, backward, lon):
    east_of_start = 5.0 * np.arange(count)
    values = np.random.default_rng(0).normal(size=count)
    stored = (west + east_of_start + 180 * signed) % 360 - 180 * signed
    order = slice(None, None, -1 if backward else 1)
    stencil = Axis(stored[order], True).stencil(np.array([[lon]]))
    east = (lon - west + 1e-4) % 360 - 1e-4
    if abs(east - east_of_start[-1]) > 2e-4 and east < 359.999:
        assert stencil.inside[0] == (count == 72 or east <= east_of_start[-1])
    if stencil.inside[0]:
        before, after = values[order][stencil.start[0] + stencil.picks[0]]
        found = before + (after - before) * stencil.weight[0, 0]
        assert found == pytest.approx(np.interp(east, east_of_start, values, period=360), abs=1e-3)


def test_grib_codes_are_those_that_eccodes_names():
    names = {"z": {"z", "gh"}, "msl": {"msl", "prmsl"}, "tcwv": {"tcwv", "pwat"}}
    for parameter in grib.PARAMETERS:
        keys = ("discipline", "parameterCategory", "parameterNumber")
        codings = [
            (1, parameter.wmo and {"centre": 7, "table2Version": 2, "indicatorOfParameter": parameter.wmo}),
            (1, parameter.ecmwf and {"indicatorOfParameter": parameter.ecmwf}),
            (2, parameter.grib2 and {"centre": 7, **dict(zip(keys, parameter.grib2, strict=True))}),
        ]
        for edition, coding in filter(lambda pair: pair[1], codings):
            message = eccodes.codes_grib_new_from_samples(f"regular_ll_pl_grib{edition}")
            eccodes.codes_set_key_vals(message, coding)
            assert eccodes.codes_get(message, "shortName") in names.get(
                parameter.variable, {parameter.variable}
            )


def test_both_winds_in_one_message_and_variables_in_other_files():
    z = heights()[:1, 2:3]
    wind = (z - 5800) / 5
    write_grib("u", wind, shortName="u")
    write_grib("v", -wind, shortName="v")
    both = eccodes.codes_grib_multi_new()
    for name in "uv":
        eccodes.codes_grib_multi_append(eccodes.codes_new_from_message(Path(name).read_bytes()), 4, both)
    with Path("winds").open("wb") as file:
        eccodes.codes_grib_multi_write(both, file)
    eccodes.codes_grib_multi_support_off()
    assert Path("winds").read_bytes().count(b"GRIB") == 1
    (z[:, 0].drop_vars("level") + 95e3).rename("msl").assign_attrs(units="Pa").to_netcdf("surface.nc")
    made = cubes(["winds", "surf*"], variables=["v", "msl", "u"], levels=[500])
    wanted = [by_xarray(field, FIXES[:2]) for field in (-wind, z / 100 + 950, wind)]
    assert made.channels == ("v500", "msl", "u500")
    assert np.abs(made.values - np.concatenate(wanted, axis=1)).max() < 0.01
    assert cubes(["winds", "surf*"], **dict(CubeSettings.like(made.channels, 31, 1.0))).file == made.file


@pytest.mark.parametrize("kind", ["netCDF", "GRIB"])
def test_an_incomplete_cube_is_left_out_and_counted(kind, capsys, expected):
    z = heights()
    z.loc[TIMES[1], 500, 30, 174] = np.nan
    z.to_netcdf("a") if kind == "netCDF" else write_grib("a", z, shortName="gh", bitmapPresent=1)
    others = FIXES[:2].assign(storm=["polar", "between"], lat=[80, 20], time=[TIMES[0], "2016-08-01 03:00"])
    made = cubes("a", pd.concat([others, FIXES]))
    assert np.abs(made.values - expected[[0, 1, 3]]).max() < 0.01
    told = capsys.readouterr().err
    assert "3 of 6 fixes" in told and "1 with no field" in told and "2 with a cube that reaches past" in told


@pytest.mark.parametrize(
    ("change", "settings", "reason"),
    [
        (lambda z: z, {"levels": [850]}, "no z850; they offer z at 1000, 700, 500, 250 hPa"),
        (lambda z: z, {"variables": ["vorticity"]}, "no vo1000"),
        (lambda z: z.assign_attrs(units="furlong"), {}, "z has the unit 'furlong'"),
        (lambda z: z.assign_attrs(cell_methods="time: mean"), {}, "mean over time"),
        (lambda z: z.assign_attrs(statistic="Mean"), {}, "mean over time"),
        (lambda z: z.assign_attrs(long_name="Daily mean height"), {}, "mean over time"),
        (lambda z: z.assign_coords(time=("time", TIMES, {"time_shift": "0 days"})), {}, "mean over time"),
        (lambda z: z.convert_calendar("noleap"), {}, "not real dates"),
        (lambda z: z.sel(level=500, drop=True), {}, "put it in the file's name"),
        (lambda z: z.expand_dims(step=2), {}, "dimension 'step'"),
        (lambda z: z.sel(lat=slice(30, 0)), {}, "spans 30 degrees"),
        (lambda z: z.assign_coords(time=TIMES + pd.Timedelta(days=365)), {}, "fields are from 2017-08-01"),
    ],
)
def test_no_cubes_says_why(change, settings, reason):
    change(heights()).to_netcdf("a.nc")
    with pytest.raises(NoCubes, match=reason):
        cubes("a.nc", **settings)


def test_bad_files_are_named(monkeypatch):
    heights().to_netcdf("classic", format="NETCDF3_64BIT")
    heights().to_netcdf("hdf")
    write_grib("grib", heights())
    Path("xz").write_bytes(lzma.compress(Path("grib").read_bytes(), preset=0))
    for name in ("classic", "hdf", "grib", "xz"):
        Path(f"half-{name}").write_bytes(Path(name).read_bytes()[:100_001])
        with pytest.raises(UserError, match=f"half-{name}.*download it again"):
            cubes(f"half-{name}")
    heights().assign_attrs(units="m2 s-2").to_netcdf("mislabelled")
    write_grib("reduced", heights()[:1], shortName="gh", gridType="rotated_ll")
    Path("text").write_text("<html>Not found")
    monkeypatch.setattr(files, "MAX_UNPACKED_BYTES", 1000)
    for name, reason in {
        "mislabelled": "mend the file's unit",
        "reduced": "its grid is rotated_ll",
        "text": "neither GRIB nor netCDF",
        "absent*": "no such file",
        "xz": "more than the limit",
    }.items():
        with pytest.raises(UserError, match=reason):
            cubes(name)


def test_levels_follow_the_files_only_when_not_given(capsys):
    heights().sel(level=[500]).assign_attrs().to_dataset().assign_attrs(title="Synthetic heights").to_netcdf(
        "a.nc"
    )
    made = cubes("a.nc")
    assert (made.channels, made.basis) == (("z500",), "synthetic")
    assert "follow the files: z500" in capsys.readouterr().err
    with pytest.raises(NoCubes, match="no z1000"):
        cubes("a.nc", levels=LEVELS)


def test_the_store_reads_each_field_once_and_notices_changes(monkeypatch, expected):
    Path("in").mkdir()
    a_file_a_time(heights())
    opened, stop_at = [], "2.nc"

    def spy(path):
        if path.name == stop_at:
            raise KeyboardInterrupt
        opened.append(path.name)
        return files.opened(path)

    monkeypatch.setattr(extract, "opened", spy)
    with pytest.raises(KeyboardInterrupt):
        cubes("in")
    stop_at = None
    first = cubes("in")
    assert opened == ["0.nc", "1.nc", "2.nc"]
    with monkeypatch.context() as sealed:
        sealed.setattr(netCDF4, "Dataset", None)
        assert cubes("in").file == first.file
        assert np.array_equal(cubes("in", FIXES[:3]).values, first.values[:3])
    (heights() + 7).assign_attrs(units="m").isel(time=2).to_netcdf("in/2.nc")
    assert (cubes("in").values - first.values).mean(axis=(1, 2, 3)) == pytest.approx([0, 0, 0, 7], abs=0.01)
    assert opened[3:] == ["2.nc"]
    assert np.abs(cubes("in", size=5, step=2).values[:3] - expected[:3, :, 11:20:2, 11:20:2]).max() < 0.01
    moved = cubes("in", FIXES.assign(lat=FIXES["lat"] + 1))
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
    cubes("a.nc")
    for path in (path for pattern in stored for path in Path("store").glob(pattern)):
        path.write_bytes(b"{" if path.suffix == ".json" else damage(path.read_bytes()))
    assert np.abs(cubes("a.nc").values - expected).max() < 0.01


def test_parts_of_the_first_release_are_found_unless_they_have_holes(monkeypatch, expected):
    """The names are those that it gave, with the file's folder and time of change left out."""
    monkeypatch.setattr(files, "identity", lambda path: "a file")
    monkeypatch.setattr(Path, "absolute", lambda path: path)
    heights().to_netcdf("a.nc")
    cubes("a.nc")
    parts = sorted(Path("store/parts").iterdir())
    assert [part.name for part in parts] == ["2430-dca81a4c13.npy", "2433-b2b6fa4978.npy"]
    for part in parts:
        np.save(part, np.load(part) + 7)
    parts[1].write_bytes(zero_the_second_half(parts[1].read_bytes()))
    shutil.rmtree("store/made")
    assert (cubes("a.nc").values - expected).mean(axis=(1, 2, 3)) == pytest.approx([7, 7, 7, 0], abs=0.01)


def test_the_command_centres_cubes_on_the_chosen_agencys_storms(expected):
    heights().to_netcdf("a.nc")
    table = FIXES[:2].rename(columns={"storm": "SID", "time": "ISO_TIME", "lat": "USA_LAT", "lon": "USA_LON"})
    table.assign(LAT=5, LON=100, BASIN=["WP", "NA"]).to_csv("ibtracs.csv", index=False)
    options = ["--tracks", "ibtracs.csv", "--agency", "usa", "--basin", "NA", "--out", "c.nc"]
    assert CliRunner().invoke(commands, ["a.nc", *options]).exit_code == 0
    made = xr.load_dataset("c.nc")
    assert list(made["storm"]) == ["B"]
    assert np.abs(made["z"].values[0] - expected[1]).max() < 0.01


def test_workers_give_the_same_cubes_and_the_same_messages(monkeypatch, expected):
    monkeypatch.setattr(parallel, "worker_count", lambda jobs: min(jobs, 2))
    heights().to_netcdf("a.nc")
    assert np.abs(cubes("a.nc").values - expected).max() < 0.01
    heights().assign_attrs(units="dam").to_netcdf("a.nc")
    with pytest.raises(UserError, match=r"^\S+ by its unit.*unit or level$"):
        cubes("a.nc")
    with pytest.raises(UserError, match="a worker was killed"):
        parallel.run_all("dying", [lambda: os._exit(9)] * 2)


def test_the_first_path_wins(expected):
    heights().to_netcdf("b.nc")
    write_grib("a", heights() + 30)
    assert np.abs(cubes(["b.nc", "a"]).values - expected).max() < 0.01
    assert np.abs(cubes(["a", "b.nc"]).values - expected - 30).max() < 0.01


def test_the_command_writes_what_the_reader_takes_back():
    z = heights()
    xr.Dataset({"z": z, "t": (z / 100).assign_attrs(units="degC")}, attrs={"basis": "made up"}).to_netcdf(
        "a.nc"
    )
    Path("tracks.csv").write_text(to_csv(FIXES))

    def run(*options):
        return CliRunner().invoke(
            commands, ["a.nc", "--tracks", "tracks.csv", *options], catch_exceptions=False
        )

    for _ in range(2):
        run("--out", "c.nc", "--variables", "t,z", "--levels", "500,700", "--size", "41", "--step", "0.5")
    made = cubes("c.nc", FIXES.assign(storm=list("WXYZ")))
    assert (made.channels, made.step_degrees, made.basis) == (
        ("t500", "t700", "z500", "z700"),
        0.5,
        "made up",
    )
    wanted = by_xarray(z.sel(level=[500, 700]), FIXES, 41, 0.5)
    assert np.abs(made.values - np.concatenate([wanted / 100 + 273.15, wanted], axis=1)).max() < 0.01
    with pytest.raises(UserError, match="is not a file of cubes"):
        run("--out", "a.nc")
    with pytest.raises(UserError, match="--size: must be odd"):
        run("--out", "d.nc", "--size", "30")


def test_storm_centred_fields_move_to_another_agencys_fixes(expected):
    heights().to_netcdf("a.nc")
    dataset = read_cubes("a.nc", FIXES)
    assert dataset["z"].dims == ("fix", "level", "dlat", "dlon") and (dataset["lon"] == FIXES["lon"]).all()
    write_cubes(dataset, Path("c.nc"))
    made = cubes("c.nc", FIXES.assign(lon=(FIXES["lon"] + [1, 3, -1, 0]) % 360))
    assert list(made.storm) == list("AAC")
    wanted = [expected[0, :, 1:-1, 2:], expected[2, :, 1:-1, :-2], expected[3, :, 1:-1, 1:-1]]
    assert np.abs(made.values - wanted).max() < 0.01


def test_settings():
    Path("c.yaml").write_text(
        "variables: geopotential\nlevels: 500\nwrf: [slp, {name: ua, levels: [850, 200]}]"
    )
    settings = load(Path("c.yaml"), CubeSettings)
    assert (settings.variables, settings.levels) == (("z",), (500,))
    channels = ["z500", *(channel for field in settings.wrf for channel in field.channels), "wrf:inside"]
    assert CubeSettings.like(channels, 9, 2) == settings.model_copy(update={"size": 9, "step": 2})
    for text, reason in {
        "variables: [temprature]": "did you mean 'temperature'",
        "levels: [50000]": "less than or equal to 1100",
        "size: 101\nstep: 2": "200 degrees wide",
        "wrf: [slp, slp]": "given twice",
    }.items():
        Path("c.yaml").write_text(text)
        with pytest.raises(UserError, match=reason):
            load(Path("c.yaml"), CubeSettings)


@pytest.mark.needs("data")
@pytest.mark.parametrize(
    ("name", "lat", "lon", "size", "step"),
    [
        ("era5_new_cds.nc", 39.55, 351.47, 5, 0.2),
        ("era5_old_cds.nc", 42.1, 273.05, 5, 0.4),
        ("era_interim_typhoon.nc", 5.3, 169.4, 19, 1.0),
        ("era5_members.grib.xz", -12.3, 2.2, 31, 1.0),
    ],
)
def test_real_files_against_xarray(name, lat, lon, size, step):
    path = DATA / "formats" / name
    if name.endswith(".xz"):
        with lzma.open(path) as source, Path("members.grib").open("wb") as copy:
            shutil.copyfileobj(source, copy)
        real = xr.load_dataset("members.grib", engine="cfgrib").sel(number=0).drop_vars("valid_time")
    else:
        real = xr.load_dataset(path)
    real = real.rename(dict(zip(real["z"].dims, ("time", "level", "lat", "lon"), strict=True))).sel(
        level=[850]
    )
    fixes = pd.DataFrame({"storm": "A", "time": real["time"][-3:], "lat": lat, "lon": lon})
    made = cubes(path, fixes, variables=["z", "t"], levels=[850], size=size, step=step)
    wanted = [by_xarray(field, fixes, size, step) for field in (real["z"] / G, real["t"])]
    assert np.abs(made.values - np.concatenate(wanted, axis=1)).max() < 0.005


@pytest.mark.needs("data")
def test_the_real_storm_centred_file_against_jtwc():
    path, tracks = DATA / "fields/era5_z500_2016.nc", read_tracks(DATA / "best_track/jtwc/bwp2016.zip")
    made, real = cubes(path, tracks), xr.load_dataset(path)
    assert (made.values.shape, made.channels) == ((590, 1, 23, 23), ("z500",))
    fixes = tracks.set_index(["storm", "time"])
    for row in range(0, 590, 59):
        fix, then = fixes.loc[made.storm[row], made.time[row]], real.isel(fix=real["time"] == made.time[row])
        own = then.isel(fix=np.argmin(np.abs(then["lon"].values - fix["lon"])))
        moves = {f"d{axis}": fix[axis] - own[axis].item() + np.arange(-11, 12) for axis in ("lat", "lon")}
        assert np.abs(made.values[row, 0] - own["z"].interp(moves).values / G).max() < 0.005
    assert np.unravel_index(made.values.mean(axis=0).argmin(), (23, 23)) == (11, 11)
