"""Maps of forecasts, and their coastlines."""

from pathlib import Path

import numpy as np
import pytest
import shapely
from matplotlib.figure import Figure
from outcomes import noisy, turning_tracks

from tcsys import UserError
from tcsys.core.coast import land_outlines
from tcsys.verify.report.maps import _clip_to_box, draw_forecasts, forecast_map
from tcsys.verify.report.names import ModelLabels

TRACKS = turning_tracks()


@pytest.mark.parametrize(("lon", "side"), [(180, 1), (360, -1)])
def test_a_map_does_not_break_at_0_or_180_degrees(lon, side):
    track = TRACKS[TRACKS["storm"] == "S201700"]
    track = track.assign(lon=(track["lon"] - track["lon"].iloc[2] + lon) % 360, lat=side * track["lat"])
    forecasts = noisy(track, "_a$", 30, (24, 48), np.random.default_rng(0))
    forecasts = forecasts[forecasts["init"] == track["time"].iloc[1]]
    axes = Figure().add_subplot()
    draw_forecasts(
        axes,
        forecasts,
        track,
        {"_a$": 0},
        ModelLabels({"_a$": "idealised (no claim of skill)"}, ["_a$", "b"]),
    )
    west, east = axes.get_xlim()
    assert west < lon < east < west + 30
    drawn = [line.get_xydata() for line in axes.lines] + [cone.get_xy() for cone in axes.patches]
    assert len(axes.patches) == 2
    assert all(west < points[:, 0].min() <= points[:, 0].max() < east for points in drawn)
    assert " _a$ [idealised]" in axes.get_legend_handles_labels()[1]
    forecast_map(forecasts, track, "map.PNG")
    assert Path("map.PNG").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(UserError, match=r"\.png or \.pdf"):
        forecast_map(forecasts, track, "map.gif")


def test_a_radius_that_is_missing_at_some_leads_makes_no_cone():
    forecasts = noisy(TRACKS, "a", 30, (12, 24, 36, 48, 72), np.random.default_rng(0))
    forecasts = forecasts[forecasts["init"] == TRACKS["time"].iloc[1]]
    forecasts.loc[forecasts["lead"] > 24, "radius90_km"] = np.nan
    axes = Figure().add_subplot()
    draw_forecasts(axes, forecasts, TRACKS, {"a": 0}, ModelLabels({}, "a"))
    assert {(patch.get_label(), patch.get_fill()) for patch in axes.patches} == {
        (" 67% radius, a", True),
        (" 90% radius, a: none at 36-72 h", False),
    }


def test_land_clipped_to_a_map_keeps_its_area():
    random = np.random.default_rng(0)
    for west, south in [(94, 12), *random.uniform([0, -60], [360, 10], (20, 2))]:
        box = west, south, west + 70, south + 55
        outlines = land_outlines(box[0], box[2], box[1], box[3])
        for outline in sorted(outlines, key=len)[-3:]:
            x, y = _clip_to_box(outline, box).T
            area = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
            assert area == pytest.approx(shapely.clip_by_rect(shapely.Polygon(outline), *box).area, abs=5)
