"""Each storm is one track, and each track one storm. The storms are made up, but for the last test's."""

from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import DATA
from track_files import CASES, CMA, reused_folder, save_file

from tcsys import UserError, match_storms, read_forecasts, read_tracks

START = pd.Timestamp("2031-09-01")


def save_deck(number, steps, lat=15.0, name="", wind=40, aid="BEST", lead=0, file=None):
    """A deck of a storm that goes west from 170E by half a degree each 6 h. Returns its file's name."""
    fields_before_name = ", " * 18
    lines = []
    for step in steps:
        time = START + pd.Timedelta(hours=6 * step)
        lon_tenths = 1700 - 5 * (step + lead // 6)
        lines.append(
            f"{number[:2]}, {number[2:]}, {time:%Y%m%d%H}, , {aid}, {lead}, "
            f"{10 * lat:.0f}N, {lon_tenths}E, {wind}, 1000{fields_before_name}{name},\n"
        )
    kind = "b" if aid == "BEST" else "a"
    return save_file("".join(lines), file or f"{kind}{number.lower()}2031.dat")


def fix_counts(tracks):
    return tracks.groupby("storm").size().to_dict()


@pytest.mark.parametrize(
    ("case", "storm", "fixes", "last_wind", "part"),
    [
        ("twin-invest-beats-typhoon", "WP182031", 10, 128, "CP932031"),
        ("twin-crosser-loses-end", "EP202031", 10, 40, "AL172031"),
        ("hurdat-crosser-twice", "AL052031", 6, 45, "EP092031"),
    ],
)
def test_a_storm_in_two_files_is_read_once_and_whole(case, storm, fixes, last_wind, part, capsys):
    tracks = read_tracks(CASES / case)
    assert fix_counts(tracks) == {storm: fixes}
    assert tracks["wind_kt"].iloc[-1] == last_wind
    assert f"{storm} now includes {part}" in capsys.readouterr().err


def test_an_invest_a_change_of_basin_and_a_remnant_are_one_track_that_each_forecast_finds():
    parts = {"WP95": range(14), "WP20": range(10, 20), "IO04": range(20, 24), "IO91": range(23, 27)}
    files = [
        save_deck("WP95", parts["WP95"], lat=16.5, name="INVEST", wind=20),
        save_deck("WP20", parts["WP20"], name="KITE", wind=130),
        save_deck("IO04", parts["IO04"], name="FOUR"),
        save_deck("IO91", parts["IO91"], wind=15),
    ]
    tracks = read_tracks(files)
    assert (set(tracks["storm"]), set(tracks["name"])) == ({"WP202031"}, {"KITE"})
    assert list(tracks["wind_kt"]) == [20] * 10 + [130] * 10 + [40] * 4 + [15] * 3
    for number, steps in parts.items():
        forecasts = read_forecasts(save_deck(number, steps, aid="AVNO", lead=24))
        assert set(match_storms(forecasts, tracks)["storm"]) == {"WP202031"}


def test_two_numbered_storms_of_one_basin_stay_two_though_an_invest_lies_between():
    files = [
        save_deck("WP01", range(8)),
        save_deck("WP02", range(8), lat=17.5),
        save_deck("WP90", range(-2, 4), lat=16),
    ]
    assert fix_counts(read_tracks([*files, save_deck("WP03", range(8, 12))])) == {
        "WP012031": 10,
        "WP022031": 8,
        "WP032031": 4,
    }


@pytest.mark.parametrize(("lat", "fixes"), [(15, 7), (30, 4)])
def test_a_second_number_in_a_b_deck_is_kept_if_the_track_goes_on(lat, fixes):
    before = Path(save_deck("CP02", range(3), lat=lat)).read_text()
    after = Path(save_deck("WP35", range(3, 7))).read_text()
    assert fix_counts(read_tracks(save_file(before + after, "bwp352031.dat"))) == {"WP352031": fixes}


def test_an_invests_number_that_is_used_again_is_two_systems():
    systems = {"first": (range(4), 15), "second": (range(24, 28), 25)}
    files = [save_deck("WP90", steps, lat, file=file) for file, (steps, lat) in systems.items()]
    neighbour = save_deck("WP05", range(2, 28), lat=25)
    assert fix_counts(read_tracks(files)) == {"WP902031-2031090100": 4, "WP902031-2031090700": 4}
    aids = [
        save_deck("WP90", steps, lat, aid="AVNO", file=f"a{file}") for file, (steps, lat) in systems.items()
    ]
    tracks = read_tracks([save_deck("WP04", range(4)), neighbour])
    assert list(match_storms(read_forecasts(aids), tracks)["storm"]) == ["WP042031"] * 4 + ["WP052031"] * 4


def test_two_storms_never_become_one_by_their_name():
    with pytest.raises(UserError, match="line 5: another storm seems to start here"):
        read_tracks(CASES / "name-merge-unnamed/t.csv")
    table = "name,time,lat,lon\n{0},2031-08-01,15,150\n{0},2031-08-06,20,{1}\n"
    assert len(fix_counts(read_tracks(save_file(table.format("Nameless", 145))))) == 2
    assert len(fix_counts(read_tracks(save_file(table.format("Ana", 300))))) == 2
    assert fix_counts(read_tracks(save_file(table.format("Ana", 145)))) == {"Ana": 2}
    west = save_file("storm,time,lat,lon\n1,2031-08-01,15,150\n", "west")
    east = save_file("storm,time,lat,lon\n1,2031-08-02,15,250\n", "east")
    assert len(fix_counts(read_tracks([west, east]))) == 2


@pytest.mark.parametrize(("lat", "storms"), [(15, {"long": 6}), (15.2, {"short": 2})])
def test_csv_files_are_one_agencys_only_if_their_positions_are_the_same(lat, storms):
    fixes = pd.DataFrame(
        {"time": pd.date_range(START, periods=6, freq="6h"), "lat": 15, "lon": range(140, 146)}
    )
    fixes[:2].assign(lat=lat).to_csv("short.csv", index=False)
    fixes.to_csv("long.csv", index=False)
    assert fix_counts(read_tracks(["short.csv", "long.csv"])) == storms


def test_all_that_an_earlier_source_displaces_is_named(capsys):
    table = "storm,time,lat,lon\nx,2031-09-01,15.2,170\ny,2031-09-01,25.2,170\n"
    read_tracks([save_file(table), save_deck("WP01", range(3)), save_deck("WP02", range(3), lat=25)])
    assert "holds too: WP012031, which is x; WP022031." in capsys.readouterr().err


def test_files_that_differ_only_in_intensity_are_not_passed_in_silence(capsys):
    read_tracks(
        [save_deck("WP01", range(3), file="final"), save_deck("WP01", range(3), wind=50, file="working")]
    )
    assert "working, line 1: a second position or intensity" in capsys.readouterr().err
    unknown = save_deck("WP01", [0], wind=0, aid="AVNO", file="unknown")
    weak = save_deck("WP01", [0], wind=40, aid="AVNO", file="weak")
    strong = save_deck("WP01", [0], wind=50, aid="AVNO", file="strong")
    assert list(read_forecasts([unknown, weak])["wind_kt"]) == [40]
    with pytest.raises(UserError, match="hold different forecasts"):
        read_forecasts([weak, strong])


def test_a_name_that_comes_round_again_is_two_storms():
    tracks = read_tracks(save_file("name,time,lat,lon\nMaria,2012-10-13,17,145\nMaria,2018-07-03,11,147\n"))
    assert list(zip(tracks["storm"], tracks["season"], strict=True)) == [
        ("Maria-201210", 2012),
        ("Maria-201807", 2018),
    ]


def test_the_first_files_copy_of_a_storm_is_kept(capsys):
    copies = "storm,time,lat,lon\nx,2017-12-30T18:00,9.9,135.0\ny,2017-12-30T18:00,9.9,150.0\n"
    assert set(read_tracks([save_file(CMA), save_file(copies, "b")])["storm"]) == {
        "CMA2018-0001",
        "CMA2018-0001-1",
        "y",
    }
    assert "x, which is CMA2018-0001" in capsys.readouterr().err
    assert set(read_tracks(["b", save_file(CMA)])["storm"]) == {"x", "y", "CMA2018-0001-1"}


def test_two_files_cannot_share_a_models_name():
    one = "storm,init,lead,model,lat,lon\nA,2020-01-01T00:00,24,cliper,10,130\n"
    assert len(read_forecasts([save_file(one, "a"), save_file(one, "b")])) == 1
    with pytest.raises(UserError, match="a and b hold different forecasts"):
        read_forecasts(["a", save_file(one.replace("130", "131"), "b")])


systems = st.lists(
    st.tuples(
        st.sampled_from(["WP01", "WP02", "WP03", "CP01", "IO02", "WP90", "WP91", "CP90"]),
        st.integers(0, 8),
        st.integers(1, 6),
        st.sampled_from([15, 15.5, 17, 19, 30]),
    ),
    min_size=2,
    max_size=5,
    unique_by=lambda system: system[0],
)


@pytest.mark.slow
@settings(reused_folder, max_examples=15)
@given(systems, st.data())
def test_the_order_of_files_never_changes_a_result(systems, data):
    best = []
    aids = []
    for wind, (number, first, length, lat) in enumerate(systems, 30):
        steps = range(first, first + length)
        best.append(save_deck(number, steps, lat, f"NAME{wind}", wind))
        best.append(save_deck(number, [steps.stop], lat, f"LATER{wind}", wind, file=f"{number}-end"))
        aids.append(save_deck(number, steps, lat, aid="AVNO"))
    tracks = read_tracks(best)
    shuffled = read_tracks(data.draw(st.permutations(best)))
    pd.testing.assert_frame_equal(tracks, shuffled)
    pd.testing.assert_frame_equal(
        match_storms(read_forecasts(aids), tracks),
        match_storms(read_forecasts(data.draw(st.permutations(aids))), shuffled),
    )


@pytest.mark.needs("data")
def test_nhcs_storms_that_crossed_central_america_are_whole():
    """Otto of 2016 is in both basins' decks, and Hermine of 2010 grew from a Pacific depression."""
    tracks = (
        read_tracks(DATA / "realtime/nhc_bdecks_2005_2016.tar.xz").set_index(["name", "season"]).sort_index()
    )
    otto = tracks.loc["OTTO", 2016]
    assert (otto["storm"].nunique(), otto["time"].max()) == (1, pd.Timestamp("2016-11-26 18:00"))
    assert tracks.loc["HERMINE", 2010]["lat"].min() < 15
