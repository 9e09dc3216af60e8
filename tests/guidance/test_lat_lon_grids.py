"""Storms on latitude-longitude grids. The fields are made up, so each storm's position is known."""

import gzip
from datetime import datetime, timedelta
from pathlib import Path

import eccodes
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import RectBivariateSpline
from support import DATA, table, tcsys
from track_files import reused_folder

from tcsys import UserError, locate, wrf_guidance
from tcsys.core.sphere import distance_km, offset_km
from tcsys.tracks.tables import to_csv

START = datetime(2020, 8, 1)
LEADS = [0, 6, 12]
STEPS = pd.to_timedelta(LEADS, unit="h")
LATS = np.arange(35.0, 4, -1)
LONS = np.arange(120.0, 161)
TRACKS = pd.DataFrame([("A", START, 20.0, 140.0)], columns=["storm", "time", "lat", "lon"])
# The made-up wind peaks at 30 m/s.
PEAK_KT = 58.3


def path_of(lat=20.2, lon=140.3):
    return [(lat + 0.1 * lead, lon - 0.2 * lead) for lead in LEADS]


def fields(path=None, lats=LATS, lons=LONS, spin=1):
    """`msl` in Pa, `u10` and `v10`, on (step, lat, lon), for a low of 20 hPa. A `spin` of 1 is cyclonic."""
    planes = []
    for lat, lon in path or path_of():
        east, north = offset_km(lat, lon, lats[:, None], lons)
        bell = np.exp(-(east**2 + north**2) / 250**2)
        turn = spin * np.sign(lat) * 30 * bell / (250 * np.sqrt(0.5 / np.e))
        planes.append([101_000 - 2000 * bell, -turn * north, turn * east])
    values = np.transpose(planes, (1, 0, 2, 3))
    variables = {
        name: (("step", "lat", "lon"), v) for name, v in zip(["msl", "u10", "v10"], values, strict=True)
    }
    return xr.Dataset(variables, {"step": STEPS, "lat": lats, "lon": lons, "time": START})


def save(dataset, path="in/ai.nc"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    dataset.to_netcdf(path)
    return path


def by_valid_time(dataset):
    return dataset.drop_vars("time").rename(step="time").assign_coords(time=START + STEPS)


def worst_km(found, path=None):
    lats, lons = np.transpose(path or path_of())
    assert len(found) == len(lats)
    return distance_km(found["lat"], found["lon"], lats, lons).max()


def save_grib(dataset, path, edition=2, centre="kwbc", **keys):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    names = {
        "msl": "prmsl" if (edition, centre) == (2, "kwbc") else "msl",
        "u10": "10u",
        "v10": "10v",
        "z": "z",
    }
    grid = {"Ni": len(LONS), "Nj": len(LATS), "bitsPerValue": 20}
    grid |= {"latitudeOfFirstGridPointInDegrees": LATS[0], "latitudeOfLastGridPointInDegrees": LATS[-1]}
    grid |= {"longitudeOfFirstGridPointInDegrees": LONS[0], "longitudeOfLastGridPointInDegrees": LONS[-1]}
    grid |= {"iDirectionIncrementInDegrees": 1.0, "jDirectionIncrementInDegrees": 1.0}
    with Path(path).open("ab") as file:
        for name, variable in dataset.items():
            message = eccodes.codes_grib_new_from_samples(f"regular_ll_sfc_grib{edition}")
            settings = {"centre": centre, "shortName": names[name], "dataDate": 20200801, "dataTime": 0}
            for key, value in (settings | grid | keys).items():
                eccodes.codes_set(message, key, value)
            for plane in variable:
                eccodes.codes_set(message, "step", int(plane["step"] / np.timedelta64(1, "h")))
                eccodes.codes_set_values(message, plane.values.ravel())
                eccodes.codes_write(message, file)


@settings(reused_folder, max_examples=12)
@given(
    lat=st.floats(10, 60),
    hemisphere=st.sampled_from([1, -1]),
    lon=st.sampled_from([1.3, 181.1, 75.6]),
    first_lon=st.sampled_from([0, -180]),
    lat_order=st.sampled_from([1, -1]),
    is_global=st.booleans(),
)
def test_a_storm_is_followed_anywhere_on_any_grid(lat, hemisphere, lon, first_lon, lat_order, is_global):
    path = path_of(hemisphere * lat, lon)
    lats = np.arange(round(path[0][0]) - 12, round(path[0][0]) + 12, 0.75)[::lat_order]
    # A global grid may repeat its first meridian.
    lons = np.arange(first_lon, first_lon + 361.0)
    if not is_global:
        lons = (np.arange(round(lon) - 20.0, lon + 20) - first_lon) % 360 + first_lon
    track = locate(save(fields(path, lats, lons)), *path[0])
    assert worst_km(track, path) < 8
    assert list(track["wind_kt"]) == pytest.approx([PEAK_KT] * 3, abs=2)


def test_the_rise_is_measured_in_km_on_narrow_cells():
    # The pressure is flat for 150 km round the centre. That is 15 columns, but less than 2 rows.
    lats = np.arange(45.0, 75)
    lons = np.arange(0, 60, 0.18)
    dataset = fields([(60, 30.06)] * 3, lats, lons)[["msl"]]
    km = distance_km(60, 30.06, lats[:, None], lons)
    dataset["msl"][:] = 100_000 + np.minimum(km, 150) / 100 + np.maximum(km - 150, 0)
    assert worst_km(locate(save(dataset), 60, 30), [(60, 30.06)] * 3) < 8
    # This one is as flat for 500 km to the north and south, so it is a trough.
    east_km, north_km = offset_km(60, 30.06, lats[:, None], lons)
    dataset["msl"][:] = 100_000 + km / 100 + np.abs(east_km) + np.maximum(np.abs(north_km) - 500, 0)
    with pytest.raises(UserError, match="no closed low"):
        locate(save(dataset), 60, 30)


LAYOUTS = {
    "cfgrib": lambda d: d.assign_coords(valid_time=("step", START + STEPS), number=0),
    "weatherbench": lambda d: (
        d.expand_dims("time")
        .rename(step="prediction_timedelta", msl="mean_sea_level_pressure", lat="latitude", lon="longitude")
        .rename(u10="10m_u_component_of_wind", v10="10m_v_component_of_wind")
        .transpose(..., "longitude", "latitude")
    ),
    "init and lead": lambda d: d.expand_dims("time").rename(time="init_time", step="lead_time").transpose(),
    "graphcast": lambda d: (
        d.drop_vars("time")
        .rename(step="time")
        .expand_dims("batch")
        .assign_coords(datetime=(("batch", "time"), [START + STEPS]))
    ),
    "only leads": lambda d: (
        d.drop_vars("time").rename(step="leadtime_hours").assign_coords(leadtime_hours=LEADS)
    ),
    "cf": lambda d: by_valid_time(d).assign_coords(forecast_reference_time=START),
    "attribute, hPa": lambda d: by_valid_time(d.assign(msl=d["msl"] / 100)).assign_attrs(
        initialization_time="2020-08-01T00:00:00"
    ),
    "wgrib2": lambda d: (
        by_valid_time(d)
        .rename(msl="PRMSL_meansealevel", u10="UGRD_10maboveground", v10="VGRD_10maboveground")
        .assign_coords(
            time=(
                "time",
                START + STEPS,
                {"reference_time_type": 3, "reference_date": "2020.08.01 00:00:00 UTC"},
            )
        )
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_forecast(layout):
    name = "ai_2020.08.01-00h00.nc" if layout == "only leads" else "ai.nc"
    guidance = wrf_guidance(save(LAYOUTS[layout](fields()), name), TRACKS)
    labels = guidance[["storm", "init", "model", "basis"]].drop_duplicates()
    assert labels.to_numpy().tolist() == [["A", START, "ai", ""]]
    assert list(guidance["lead"]) == LEADS
    assert worst_km(guidance) < 8
    assert list(guidance["wind_kt"]) == pytest.approx([PEAK_KT] * 3, abs=2)
    assert list(guidance["pressure_hpa"]) == pytest.approx([991] * 3, abs=1)


@pytest.mark.parametrize(("edition", "centre"), [(1, "ecmf"), (2, "ecmf"), (1, "kwbc"), (2, "kwbc")])
def test_grib_in_a_file_for_each_step(edition, centre):
    for step, lead in enumerate(LEADS):
        save_grib(
            fields().isel(step=[step]), f"aifs/20200801/00z/20200801000000-{lead}h-fc.grib", edition, centre
        )
    guidance = wrf_guidance("aifs", TRACKS)
    assert (set(guidance["model"]), list(guidance["lead"])) == ({"aifs"}, LEADS)
    assert worst_km(guidance) < 8
    assert list(guidance["wind_kt"]) == pytest.approx([PEAK_KT] * 3, abs=2)


def first_lats(guidance):
    return guidance.groupby("model")["lat"].first().round().to_dict()


def test_members_and_models_are_told_apart():
    members = [fields(path_of(lat)) for lat in (19, 21)]
    save(xr.concat(members, "number").assign_coords(number=[0, 5]), "in/gencast.nc")
    for number, member in enumerate(members, 1):
        save_grib(
            member, f"in/gep0{number}.t00z", productDefinitionTemplateNumber=1, perturbationNumber=number
        )
    for name, lat in (("a", 18), ("b", 22)):
        for step, lead in enumerate(LEADS):
            for variable, plane in fields(path_of(lat)).isel(step=step).items():
                save(plane, f"in/{name}/pangu_{variable}_{lead:03}.nc")
    guidance = wrf_guidance("in", TRACKS)
    expected = {"gencast-0": 19, "gencast-5": 21, "gefs-1": 19, "gefs-2": 21, "pangu-a": 18, "pangu-b": 22}
    assert first_lats(guidance) == expected
    assert guidance["wind_kt"].count() == 3 * len(expected)
    with pytest.raises(UserError, match=r"member 0.*member 5.* different runs"):
        locate("in/gencast.nc", 20, 140)


def test_the_command_follows_each_storm_of_each_cycle():
    later = START + timedelta(days=9)
    two_storms = fields()
    two_storms["msl"] += fields(path_of(25, 152))["msl"] - 101_000
    save(two_storms[["msl"]], "in/pangu_2020080100.nc")
    # This has no lead 0, and by its first lead the storm is 520 km from its start.
    save(fields(path_of(20, 136.2)).isel(step=[1, 2]).assign_coords(time=later), "in/pangu_2020081000.nc")
    # D is there by the first lead, but no forecaster knew of it at the start.
    fixes = [("B", START, 25, 152), ("C", later, 20, 140), ("D", later + timedelta(hours=6), 20.6, 135)]
    Path("tracks.csv").write_text(to_csv(pd.concat([TRACKS, pd.DataFrame(fixes, columns=TRACKS.columns)])))
    guidance = table(tcsys("guidance", "in", "--tracks", "tracks.csv"))
    assert guidance.groupby("storm")["lead"].agg(list).to_dict() == {"A": LEADS, "B": LEADS, "C": [6, 12]}
    assert set(guidance["model"]) == {"pangu"}
    assert guidance["basis"].isna().all()
    assert list(locate("in", 20.6, 135, start="2020081000")["time"].dt.hour) == [6, 12]


def test_analyses_give_a_track_but_never_a_forecast():
    save(by_valid_time(fields()), "nc/era5_2020080100.nc")
    for step, lead in enumerate(LEADS):
        analysis = fields().isel(step=[step]).assign_coords(step=STEPS[:1])
        save_grib(analysis, f"grib/fnl_20200801_{lead:02}", dataTime=100 * lead)
    for folder in ("nc", "grib"):
        assert worst_km(locate(folder, 20, 140)) < 8
        assert worst_km(locate(folder, 21, 139, start="2020-08-01T06:00"), path_of()[1:]) < 8
        with pytest.raises(UserError, match="holds analyses, which are no forecast"):
            wrf_guidance(folder, TRACKS)
    with pytest.raises(UserError, match="holds analyses"):
        wrf_guidance("grib", TRACKS, init_from_name=True)
    assert list(wrf_guidance("nc", TRACKS, init_from_name=True)["lead"]) == LEADS


def test_a_track_stops_at_a_long_gap():
    times = [START, START + timedelta(hours=6), START + timedelta(days=30)]
    assert len(locate(save(by_valid_time(fields()).assign_coords(time=times)), 20, 140)) == 2


@pytest.mark.parametrize("form", ["netcdf", "grib"])
def test_a_low_on_high_ground_is_no_storm(form):
    dataset = fields()
    # A geopotential of 5,000 is a hill of 510 m, and one of 20,000 a mountain.
    for peak, count in ((5_000, 3), (20_000, 2)):
        ground = peak * (distance_km(*path_of()[2], LATS[:, None], LONS) < 90)
        terrain = xr.zeros_like(dataset["msl"][:1]).rename("z") + ground
        if form == "grib":
            save_grib(dataset, f"{peak}/fields", centre="ecmf")
            save_grib(terrain.to_dataset(), f"{peak}/terrain", centre="ecmf")
        else:
            save(dataset, f"{peak}/fields.nc")
            save(terrain, f"{peak}/terrain.nc")
        assert len(locate(str(peak), 20, 140)) == count


def test_a_track_ends_at_a_regions_edge_and_at_missing_values():
    track = locate(save(fields().sel(lon=slice(138, None))), 20, 140)
    assert (len(track), track.attrs["ending"]) == (2, "left the domain")
    dataset = fields()
    assert len(locate(save(dataset.where(dataset["lon"] > 137.5)), 20, 140)) == 2
    with pytest.raises(UserError, match="beyond the domain's edge"):
        locate(save(dataset), -20, 320)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: fields(spin=-1), "no closed low"),
        (lambda d: d.assign(msl=d["msl"] / 1e5), "neither Pa nor hPa"),
        (lambda d: d.expand_dims(physics=2), "dimension 'physics'"),
        (lambda d: d.assign_coords(step=LEADS), "no known unit"),
        (lambda d: d.drop_vars("time"), "put it in the file's name"),
        (lambda d: d.drop_vars("msl"), "no sea-level pressure"),
    ],
)
def test_what_cannot_be_tracked_is_named(change, message):
    with pytest.raises(UserError, match=message):
        locate(save(change(fields())), 20, 140)


def test_a_damaged_file_is_left_out_and_a_packed_one_is_read(capsys):
    save_grib(fields(), "gfs")
    whole = Path("gfs").read_bytes()
    Path("in").mkdir()
    Path("in/gfs.grib.gz").write_bytes(gzip.compress(whole))
    Path("in/cut.grib").write_bytes(whole[:-50])
    assert first_lats(wrf_guidance("in", TRACKS)) == {"gfs": 20}
    assert "cut.grib is cut short" in capsys.readouterr().err
    save(fields()[["u10"]].rename(u10="t2m"), "other/t2m.nc")
    with pytest.raises(UserError, match="other: no WRF output there"):
        wrf_guidance(["in", "other"], TRACKS)


def test_packed_and_compressed_netcdf_is_read():
    packing = {
        "dtype": "int16",
        "scale_factor": 0.1,
        "add_offset": 100_000,
        "_FillValue": -32767,
        "zlib": True,
    }
    fields().to_netcdf("ai.nc", encoding={"msl": packing})
    assert worst_km(locate("ai.nc", 20, 140)) < 8


@pytest.mark.needs("data")
def test_nicole_in_the_real_gfs_file_is_where_cfgrib_and_a_spline_put_her():
    path = DATA / "real_case/gfs.t00z.pgrb2.1p00.f024"
    fields = {}
    for name in ("prmsl", "10u", "10v"):
        keys = {"filter_by_keys": {"shortName": name}, "indexpath": ""}
        with xr.open_dataarray(path, engine="cfgrib", backend_kwargs=keys, decode_timedelta=True) as field:
            fields[name] = (
                field.sortby("latitude").sel(latitude=slice(20, 32), longitude=slice(284, 297)).load()
            )
    slp = fields["prmsl"]
    lats = np.arange(20, 32, 0.02)
    lons = np.arange(284, 297, 0.02)
    smooth = RectBivariateSpline(slp["latitude"], slp["longitude"], slp)(lats, lons)
    row, column = np.unravel_index(smooth.argmin(), smooth.shape)
    in_storm = (
        distance_km(lats[row], lons[column], slp["latitude"].values[:, None], slp["longitude"].values) < 300
    )
    wind_kt = np.hypot(fields["10u"], fields["10v"]).values[in_storm].max() * 3600 / 1852

    start = pd.DataFrame([("Nicole", "2022-11-07", 23, -67)], columns=TRACKS.columns)
    (fix,) = wrf_guidance(path, start).itertuples()
    assert (fix.model, fix.lead, fix.basis) == ("gfs", 24, "")
    assert distance_km(fix.lat, fix.lon, lats[row], lons[column]) < 15
    assert (fix.pressure_hpa, fix.wind_kt) == pytest.approx((float(slp.min()) / 100, wind_kt), abs=0.01)
