"""Each layout of GRIB and netCDF gives the same cubes. The fields are synthetic, unless a test needs "data"."""

import gzip
import lzma
import shutil
import zipfile
from pathlib import Path

import eccodes
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from analysis_files import (  # noqa: F401
    FIXES,
    GRAVITY,
    TIMES,
    a_file_a_time,
    expected,
    heights,
    interpolate_with_xarray,
    make_cubes,
    one_process,
    write_grib,
)
from support import DATA

from tcsys import UserError, read_tracks
from tcsys.cubes import grib
from tcsys.cubes.settings import DEFAULT_LEVELS, CubeSettings


def geopotential(z):
    return (z * GRAVITY).assign_attrs(units="m**2 s**-2")


def with_signed_longitudes(z):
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
    for level in DEFAULT_LEVELS:
        z.sel(level=level, drop=level > 600).to_netcdf(f"in/era5_2016_{level}hPa.nc")


def two_regions(z):
    with_signed_longitudes(z).sel(lon=slice(-30, 90)).to_netcdf("in/atlantic.nc")
    with_signed_longitudes(z.sel(lon=slice(150, 210))).to_netcdf("in/pacific.nc")


def zip_and_gzip(z):
    z[:1].to_netcdf("first.nc")
    with zipfile.ZipFile("in/download.zip", "w") as archive:
        archive.write("first.nc", "../data_0.nc")
        archive.writestr("licence.txt", "GRIB and netCDF")
    write_grib("rest", z[1:])
    Path("in/rest.gz").write_bytes(gzip.compress(Path("rest").read_bytes()))


def fnl(z):
    for number, time in enumerate(TIMES):
        edition = 1 if number == 0 else 2
        keys = {"table2Version": 2, "indicatorOfParameter": 7} if edition == 1 else {"shortName": "gh"}
        path = f"in/fnl_{time:%Y%m%d_%H}_00.grib{edition}"
        write_grib(path, z[[number]], edition, deleteLocalDefinition=1, centre=7, **keys)
    # No fix needs this time, so the damage does not matter.
    Path("in/fnl_20160101_00_00.grib2").write_bytes(Path(path).read_bytes()[:999])


def members_and_forecasts(z):
    write_grib("in/a", z * GRAVITY + 900, 1, shortName="z", number=3)
    write_grib("in/a", z + 90, 2, shortName="gh", step=6)
    write_grib("in/a", z * GRAVITY + 900, 1, shortName="z", marsType="es")
    write_grib("in/a", z * GRAVITY, 1, shortName="z")


def dimensions_in_another_order(z):
    z = with_signed_longitudes(z).sortby(["lat", "level"])
    z.transpose("lon", "level", "lat", "time").to_netcdf("in/a.nc")


def a_repeated_meridian(z):
    xr.concat([z, z.isel(lon=[0]).assign_coords(lon=[360.0])], "lon").to_netcdf("in/a.nc")


def members_in_netcdf(z):
    xr.concat([z + 90, z], pd.Index([1, 0], name="number")).to_netcdf("in/a.nc")


def grib1_from_south_to_north(z):
    write_grib("in/a", with_signed_longitudes(z).sortby("lat") * GRAVITY, 1, shortName="z")


def grib_by_column(z):
    write_grib("in/a", z, by_column=True)


def grib_as_jpeg(z):
    write_grib("in/a", z, shortName="gh", packingType="grid_jpeg")


def grib_with_complex_packing(z):
    write_grib("in/a", z, shortName="gh", packingType="grid_complex_spatial_differencing")


LAYOUTS = [
    new_cds,
    old_cds,
    in_pascals_and_decametres,
    a_file_a_level,
    a_file_a_time,
    two_regions,
    zip_and_gzip,
    fnl,
    members_and_forecasts,
    dimensions_in_another_order,
    a_repeated_meridian,
    members_in_netcdf,
    grib1_from_south_to_north,
    grib_by_column,
    grib_as_jpeg,
    grib_with_complex_packing,
]


@pytest.mark.parametrize("write", LAYOUTS)
def test_every_layout_gives_what_xarray_interpolates(write, expected):
    Path("in").mkdir()
    Path("in/README").write_text("GRIB files")
    Path("in/.partial.nc").write_bytes(b"CDF\x01")
    write(heights())
    cubes = make_cubes("in")
    assert (list(cubes.storm), cubes.channels) == (list("ABAC"), ("z1000", "z700", "z500", "z250"))
    assert (cubes.time == FIXES["time"]).all() and cubes.basis == ""
    assert np.abs(cubes.values - expected).max() < (0.1 if write is old_cds else 0.01)


@pytest.mark.parametrize("order", [("time", "level", "lat", "lon"), ("lon", "time", "lat", "level")])
def test_nearby_times_that_are_read_at_once_stay_apart(order):
    times = pd.date_range("2016-08-01", periods=12, freq="6h")
    z = heights().isel(time=np.arange(12) % 3).assign_coords(time=times)
    z.values += np.arange(12)[:, None, None, None]
    z.transpose(*order).to_netcdf("a.nc")
    steps = np.array([0, 1, 1, 2, 4, 5, 8, 9, 11])
    fixes = pd.DataFrame({"storm": list("AABAAAAAA"), "time": times[steps], "lat": 12 + 1.3 * steps})
    fixes["lon"] = 150 - 2.1 * np.arange(9)
    assert np.abs(make_cubes("a.nc", fixes).values - interpolate_with_xarray(z, fixes)).max() < 0.01


def test_grib_codes_are_those_that_eccodes_names():
    names = {"z": {"z", "gh"}, "msl": {"msl", "prmsl"}, "tcwv": {"tcwv", "pwat"}}
    for parameter in grib.PARAMETERS:
        keys = ("discipline", "parameterCategory", "parameterNumber")
        codings = []
        if parameter.wmo:
            codings.append((1, {"centre": 7, "table2Version": 2, "indicatorOfParameter": parameter.wmo}))
        if parameter.ecmwf:
            codings.append((1, {"indicatorOfParameter": parameter.ecmwf}))
        if parameter.grib2:
            codings.append((2, {"centre": 7, **dict(zip(keys, parameter.grib2, strict=True))}))
        short_names = names.get(parameter.variable, {parameter.variable})
        for edition, coding in codings:
            message = eccodes.codes_grib_new_from_samples(f"regular_ll_pl_grib{edition}")
            eccodes.codes_set_key_vals(message, coding)
            assert eccodes.codes_get(message, "shortName") in short_names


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
    cubes = make_cubes(["winds", "surf*"], variables=["v", "msl", "u"], levels=[500])
    wanted = [interpolate_with_xarray(field, FIXES[:2]) for field in (-wind, z / 100 + 950, wind)]
    assert cubes.channels == ("v500", "msl", "u500")
    assert np.abs(cubes.values - np.concatenate(wanted, axis=1)).max() < 0.01
    assert (
        make_cubes(["winds", "surf*"], **dict(CubeSettings.like(cubes.channels, 31, 1.0))).file == cubes.file
    )


def test_bad_files_are_named(monkeypatch):
    heights().to_netcdf("classic", format="NETCDF3_64BIT")
    heights().to_netcdf("hdf")
    write_grib("grib", heights())
    Path("xz").write_bytes(lzma.compress(Path("grib").read_bytes(), preset=0))
    for name in ("classic", "hdf", "grib", "xz"):
        Path(f"half-{name}").write_bytes(Path(name).read_bytes()[:100_001])
        with pytest.raises(UserError, match=f"half-{name}.*download it again"):
            make_cubes(f"half-{name}")
    heights().assign_attrs(units="m2 s-2").to_netcdf("mislabelled")
    write_grib("reduced", heights()[:1], shortName="gh", gridType="rotated_ll")
    Path("text").write_text("<html>Not found")
    monkeypatch.setattr("tcsys.core.files.MAX_COPY_BYTES", 1000)
    for name, reason in {
        "mislabelled": "mend the file's unit",
        "reduced": "its grid is rotated_ll",
        "text": "neither GRIB nor netCDF",
        "absent*": "no such file",
        "xz": "more than the limit",
    }.items():
        with pytest.raises(UserError, match=reason):
            make_cubes(name)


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
    cubes = make_cubes(path, fixes, variables=["z", "t"], levels=[850], size=size, step=step)
    wanted = [interpolate_with_xarray(field, fixes, size, step) for field in (real["z"] / GRAVITY, real["t"])]
    assert np.abs(cubes.values - np.concatenate(wanted, axis=1)).max() < 0.005


@pytest.mark.needs("data")
def test_the_real_storm_centred_file_against_jtwc():
    path = DATA / "fields/era5_z500_2016.nc"
    tracks = read_tracks(DATA / "best_track/jtwc/bwp2016.zip")
    cubes = make_cubes(path, tracks)
    real = xr.load_dataset(path)
    assert (cubes.values.shape, cubes.channels) == ((590, 1, 23, 23), ("z500",))
    fixes = tracks.set_index(["storm", "time"])
    for row in range(0, 590, 59):
        fix = fixes.loc[cubes.storm[row], cubes.time[row]]
        then = real.isel(fix=real["time"] == cubes.time[row])
        nearest = then.isel(fix=np.argmin(np.abs(then["lon"].values - fix["lon"])))
        moves = {f"d{axis}": fix[axis] - nearest[axis].item() + np.arange(-11, 12) for axis in ("lat", "lon")}
        assert np.abs(cubes.values[row, 0] - nearest["z"].interp(moves).values / GRAVITY).max() < 0.005
    assert np.unravel_index(cubes.values.mean(axis=0).argmin(), (23, 23)) == (11, 11)
