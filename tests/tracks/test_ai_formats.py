"""The tracks of AI weather models: WeatherLab's and TCBench's CSV, ECMWF's BUFR, and a file for each cycle."""

import gzip
from datetime import datetime
from pathlib import Path

import eccodes
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DATA
from track_files import CASES, save_file

from tcsys import UserError, read_forecasts, read_tracks, score
from tcsys.tracks.formats.cycle_names import find_cycle, model_of_file

WEATHERLAB_HEADER = (
    "# BEGIN DATA\ninit_time,track_id,sample,valid_time,lead_time,lat,lon,minimum_sea_level_pressure_hpa,"
    "maximum_sustained_wind_speed_knots\n"
)
TCBENCH_HEADER = "SID,Initial Time,Valid Time,ensemble_idx,wind max,pressure min,lat,lon\n"
MISSING = eccodes.CODES_MISSING_DOUBLE


def weatherlab_row(sample, storm="WP072031", day=1):
    start = f"2031-09-0{day} 00:00:00"
    return f"{start},{storm},{sample},2031-09-0{day + 1} 06:00:00,1 days 06:00:00,18,-170,990,50\n"


def errors_km(case, path, lead, **options):
    scores = score(
        read_forecasts(CASES / case / path), read_tracks(CASES / case / "b.dat"), leads=[lead], **options
    )
    return {row.model: (row.n, round(row.tpe_km, 1)) for row in scores.itertuples()}


def test_weatherlab_samples_are_members():
    # They lie a degree north and south of the best track, so their mean is on it.
    assert errors_km("weatherlab-sample", "f.csv", 24) == {"f-0": (1, 111.2), "f-1": (1, 111.2)}
    assert errors_km("weatherlab-sample", "f.csv", 24, ensembles={"mean": ["f-*"]})["mean"] == (1, 0)


def test_a_file_for_each_cycle_is_one_model():
    assert errors_km("model-per-cycle-file", "f", 12) == {"AI": (3, 111.2)}


def test_tcvitals_is_a_track():
    (fix,) = read_tracks(CASES / "tcvitals/syndat_tcvitals.2031").itertuples()
    assert (fix.lat, fix.lon, round(fix.wind_kt), fix.pressure_hpa) == (15, 140, 54, 990)


def test_a_weatherlab_archive_has_members_a_mean_and_quiet_cycles():
    Path("mean").mkdir()
    save_file(
        WEATHERLAB_HEADER + weatherlab_row("0.0") + weatherlab_row("1.0"), "FNV3_2031_09_01T00_00_paired.csv"
    )
    save_file(WEATHERLAB_HEADER + weatherlab_row("-1"), "mean/FNV3_2031_09_01T00_00_paired.csv")
    genesis = WEATHERLAB_HEADER + weatherlab_row(0, day=2) + weatherlab_row(0, storm="12", day=2)
    save_file(genesis, "FNV3_2031_09_02T00_00_cyclogenesis.csv")
    save_file(WEATHERLAB_HEADER, "FNV3_2031_09_03T00_00_paired.csv")
    forecasts = read_forecasts(".")
    assert list(forecasts["model"]) == ["FNV3-0", "FNV3-0", "FNV3-1", "FNV3-mean"]
    values = forecasts[["storm", "lead", "lon", "wind_kt", "pressure_hpa", "wind_minutes"]].drop_duplicates()
    assert values.to_numpy().tolist() == [["WP072031", 30, 190, 50, 990, 1]]
    assert forecasts["lead"].dtype == int


@pytest.mark.parametrize(
    ("cells", "model", "minutes"), [(",25.7222,98565.0", "PANGU", None), ("3.0,50,985.65", "PANGU-3", 1)]
)
def test_tcbench_winds_have_the_unit_that_goes_with_the_pressure(cells, model, minutes):
    row = f"2023005S18142,2023-01-09 12:00:00,2023-01-10 12:00:00,{cells},-36.75,176.5\n"
    (forecast,) = read_forecasts(save_file(TCBENCH_HEADER + row, "2023_PANGU.csv")).to_dict("records")
    assert (forecast["model"], forecast["lead"], forecast.get("wind_minutes")) == (model, 24, minutes)
    assert (forecast["wind_kt"], forecast["pressure_hpa"]) == pytest.approx((50, 985.65), abs=0.01)


@pytest.mark.parametrize("pascals", ['"98,565.0"', '"98.565,0"', "98 565"])
def test_tcbench_as_a_spreadsheet_saves_it(pascals):
    row = f"2023005S18142,2023-01-19 12:00,2023-01-20 12:00,0,25.7222,{pascals},\N{MINUS SIGN}36.75,176.5\n"
    forecasts = read_forecasts(save_file(TCBENCH_HEADER + row))
    np.testing.assert_allclose(
        forecasts[["lat", "wind_kt", "pressure_hpa"]], [[-36.75, 50, 985.65]], atol=0.01
    )


def test_a_row_without_its_member_is_refused():
    with pytest.raises(UserError, match="line 4: member '' is not a whole number"):
        read_forecasts(save_file(WEATHERLAB_HEADER + weatherlab_row(0) + weatherlab_row("")))


def test_a_tcbench_wind_is_not_guessed_without_a_pressure():
    with pytest.raises(UserError, match="wind column has no unit"):
        read_forecasts(save_file(TCBENCH_HEADER + "A,2023-01-09,2023-01-10,,25,,-36.75,176.5\n"))


@given(
    st.datetimes(datetime(1950, 1, 1), datetime(2099, 1, 1)),
    st.sampled_from(["%Y%m%d%H", "%Y_%m_%dT%H_00", "%Y.%m.%d-%Hh00m", "%Y-%m-%d_%Hz", "%Y%m%d%H0000"]),
    st.sampled_from(
        ["ai_v2_{}.csv", "{}-ai_v2.csv.gz", "ai.{}.csv", "ai_{}_v2.csv", "ai_v2/2031/00z/{}.csv"]
    ),
)
def test_the_cycle_is_left_out_of_a_models_name(time, form, pattern):
    start = time.replace(minute=0, second=0, microsecond=0)
    path = pattern.format(start.strftime(form))
    assert find_cycle(Path(path)) == start
    assert model_of_file(path, start, start) == ("ai" if pattern.startswith("ai.") else "ai_v2")


def test_a_date_that_is_not_the_cycle_stays_in_the_name():
    start = datetime(2018, 9, 1)
    assert model_of_file("trial_20240101.csv", start, start) == "trial_20240101"
    assert model_of_file("from_20180901.csv", start, datetime(2018, 9, 9)) == "from_20180901"


def bufr_message(storm):
    """Member 7, the control and the high-resolution forecast. The first loses the storm at 12 h."""
    handle = eccodes.codes_bufr_new_from_samples("BUFR4")
    eccodes.codes_set_key_vals(
        handle, {"masterTablesVersionNumber": 35, "numberOfSubsets": 3, "compressedData": 1}
    )
    eccodes.codes_set_array(handle, "inputDelayedDescriptorReplicationFactor", [2])
    eccodes.codes_set_array(handle, "unexpandedDescriptors", [316082])
    eccodes.codes_set(handle, "stormIdentifier", storm)
    elements = {
        **{"year": [2031], "month": [9], "day": [1], "hour": [12], "minute": [0]},
        **{"ensembleMemberNumber": [7, 51, 52], "ensembleForecastType": [4, 1, 0]},
        **{"#1#timePeriod": [6], "#2#timePeriod": [12]},
        # The observed centre, and the place of the strongest wind, are no forecast.
        **{"#1#latitude": [1.0], "#1#longitude": [1.0], "#3#latitude": [2.0], "#3#longitude": [2.0]},
        **{"#2#latitude": [15.0], "#2#longitude": [-179.0]},
        **{"#4#latitude": [16.1, 16.2, 16.3], "#4#longitude": [179.0]},
        **{"#6#latitude": [MISSING, 17.2, 17.3], "#6#longitude": [MISSING, 178.0, 177.0]},
        **{"#2#windSpeedAt10M": [10.0, 20.0, 30.0], "#3#pressureReducedToMeanSeaLevel": [99_000.0]},
    }
    for key, values in elements.items():
        eccodes.codes_set_array(handle, key, values)
    eccodes.codes_set(handle, "pack", 1)
    return eccodes.codes_get_message(handle)


def test_bufr_gives_each_members_centres():
    forecasts = read_forecasts(save_file(b"JSXX01 ECMF\r\r\n" + bufr_message("70W") + bufr_message("07W")))
    assert set(zip(forecasts["storm"], forecasts["init"], strict=True)) == {("07W", datetime(2031, 9, 1, 12))}
    assert forecasts.groupby("model")["lat"].agg(list).to_dict() == {
        "ECMWF-51": [15, 16.2, 17.2],
        "ECMWF-7": [15, 16.1],
        "ECMWF_HRES": [15, 16.3, 17.3],
    }
    control = forecasts[forecasts["model"] == "ECMWF-51"][["lead", "lon", "wind_kt", "pressure_hpa"]]
    expected = [[0, 181, np.nan, np.nan], [6, 179, 38.877, np.nan], [12, 178, np.nan, 990]]
    np.testing.assert_allclose(control, expected, atol=1e-3)


def test_bufr_that_is_not_a_whole_track_is_refused():
    message = bufr_message("07W")
    with pytest.raises(UserError, match="cut short"):
        read_forecasts(save_file(message + message[:-9]))
    observation = eccodes.codes_get_message(eccodes.codes_bufr_new_from_samples("BUFR4"))
    with pytest.raises(UserError, match="message 1 cannot be read as a tropical cyclone's track"):
        read_forecasts(save_file(observation))
    with pytest.raises(UserError, match="a cycle with no storm at its start"):
        read_forecasts(save_file(bufr_message("70W")))


@pytest.mark.needs("data")
def test_real_weatherlab_agrees_with_pandas():
    path = DATA / "formats/FNV3_2025_09_27T18_00_paired.csv.gz"
    plain = pd.read_csv(path, comment="#")
    plain["lead"] = pd.to_timedelta(plain["lead_time"]) // pd.Timedelta(hours=1)
    plain["model"] = plain["sample"].map("FNV3-{:.0f}".format)
    plain = plain.sort_values(["model", "track_id", "lead"])
    forecasts = read_forecasts(path)
    assert list(forecasts["model"]) == list(plain["model"])
    expected = plain[["lead", "lat", "maximum_sustained_wind_speed_knots"]]
    np.testing.assert_allclose(forecasts[["lead", "lat", "wind_kt"]], expected)


@pytest.mark.needs("data")
def test_real_bufr_agrees_with_one_member_cut_out_by_eccodes():
    path = DATA / "formats/aifs-2026-08-16-00Z.bufr.gz"
    storm = eccodes.codes_new_from_message(gzip.decompress(path.read_bytes()))
    for key, value in {"unpack": 1, "extractSubset": 2, "doExtractSubsets": 1}.items():
        eccodes.codes_set(storm, key, value)
    member = eccodes.codes_new_from_message(eccodes.codes_get_message(storm))
    eccodes.codes_set(member, "unpack", 1)
    is_centre = eccodes.codes_get_array(member, "meteorologicalAttributeSignificance") != 3
    lats = eccodes.codes_get_array(member, "latitude")[is_centre][1:]

    forecasts = read_forecasts(path)
    assert (set(forecasts["storm"]), forecasts["model"].nunique()) == ({"01C", "08E", "16W"}, 52)
    ours = forecasts[(forecasts["storm"] == "01C") & (forecasts["model"] == "AIFS_CRPS-2")]
    np.testing.assert_allclose(ours["lat"], lats[lats != MISSING])
    assert list(ours["lead"]) == list(6 * np.flatnonzero(lats != MISSING))
