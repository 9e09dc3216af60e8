"""The page's map: every case's start and track, or one case's track beside the best track."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
from bokeh.models import ColumnDataSource, CustomJSTickFormatter, DataRange1d, HoverTool
from bokeh.plotting import figure
from numpy.typing import ArrayLike

from tcsys.campaign.dashboard.board import COLOURS
from tcsys.campaign.state import CaseState
from tcsys.campaign.status import PlannedCase, States
from tcsys.core.coast import land_outlines
from tcsys.core.sphere import wrap_180

# Around what is shown, and around all the starts for the coasts.
_MARGIN_DEGREES = 4
_COAST_MARGIN_DEGREES = 70
_LONGITUDE_LABEL = """
    const east = ((tick % 360) + 540) % 360 - 180
    return `${+Math.abs(east).toFixed(2)}°${east % 180 == 0 ? "" : east > 0 ? "E" : "W"}`
"""
_LATITUDE_LABEL = 'return `${+Math.abs(tick).toFixed(2)}°${tick == 0 ? "" : tick > 0 ? "N" : "S"}`'


class TrackMap:
    """A map for these `cases`. The points of `starts` are in their order."""

    def __init__(self, cases: Sequence[PlannedCase], storm_names: Mapping[str, str]) -> None:
        self._cases = cases
        self._central_lon = _mean_longitude([case.lon for case in cases])
        self._drawn_cases: list[PlannedCase] = []
        self.starts = ColumnDataSource(
            {
                "lon": self._unwrap([case.lon for case in cases]),
                "lat": [case.lat for case in cases],
                "case": [f"{storm_names.get(case.storm, '')} {case.storm} {case.start}" for case in cases],
                "colour": [COLOURS["pending"]] * len(cases),
            }
        )
        self._tracks = ColumnDataSource({"lon": [], "lat": []})
        self._wrf_track = ColumnDataSource({"lon": [], "lat": [], "time": []})
        self._best_track = ColumnDataSource({"lon": [], "lat": [], "time": []})
        self._chosen_start = ColumnDataSource({"lon": [], "lat": []})
        # The view fits itself to these two unseen corners.
        self._corners = ColumnDataSource({"lon": [], "lat": []})
        self.root = figure(
            match_aspect=True,
            tools="pan,wheel_zoom,reset",
            active_scroll="wheel_zoom",
            sizing_mode="stretch_both",
        )
        self._draw_background()
        self._draw_all_cases()
        self._draw_chosen_case()
        self.show_all()

    def update(self, states: States) -> None:
        """Colour the starts by state, and draw the tracks that are new."""
        colours = [COLOURS[states[case].state] for case in self._cases]
        if colours != self.starts.data["colour"]:
            self.starts.data["colour"] = colours
        if any(not states[case].track for case in self._drawn_cases):
            self._drawn_cases = []
            self._tracks.data = {"lon": [], "lat": []}
        drawn_cases = set(self._drawn_cases)
        lons = []
        lats = []
        for case, state in states.items():
            if state.track and case not in drawn_cases:
                self._drawn_cases.append(case)
                lons.append(self._unwrap([fix.lon for fix in state.track.fixes]))
                lats.append([fix.lat for fix in state.track.fixes])
        if lons:
            self._tracks.stream({"lon": lons, "lat": lats})

    def show_all(self) -> None:
        self._switch_layers(is_one_case=False)
        self._fit(self.starts.data["lon"], self.starts.data["lat"])

    def show_case(self, case: PlannedCase, state: CaseState, best_track: pd.DataFrame) -> None:
        """Show one case, with the part of its storm's best track that lies within the case's hours."""
        init = datetime.fromisoformat(case.init)
        observed = best_track[best_track["time"].between(init, init + timedelta(hours=case.hours))]
        fixes = state.track.fixes if state.track else []
        simulated = pd.DataFrame(
            [(fix.time, fix.lat, fix.lon) for fix in fixes], columns=["time", "lat", "lon"]
        )
        lons = self._unwrap([case.lon])
        lats = [case.lat]
        self._chosen_start.data = {"lon": list(lons), "lat": list(lats)}
        for source, track in ((self._best_track, observed), (self._wrf_track, simulated)):
            source.data = {
                "lon": self._unwrap(track["lon"].to_list()),
                "lat": track["lat"].to_list(),
                "time": [f"{time:%Y-%m-%d %H:%M}" for time in track["time"]],
            }
            lons += source.data["lon"]
            lats += source.data["lat"]
        self._switch_layers(is_one_case=True)
        self._fit(lons, lats)

    def _draw_background(self) -> None:
        chart = self.root
        lons = self.starts.data["lon"]
        outlines = land_outlines(
            min(lons) - _COAST_MARGIN_DEGREES, max(lons) + _COAST_MARGIN_DEGREES, -70, 70
        )
        chart.patches(
            [outline[:, 0].astype(np.float32) for outline in outlines],
            [outline[:, 1].astype(np.float32) for outline in outlines],
            fill_color="#E8E4DA",
            line_color="#999999",
        )
        corners = chart.scatter("lon", "lat", source=self._corners, alpha=0)
        chart.x_range = DataRange1d(renderers=[corners], range_padding=0)
        chart.y_range = DataRange1d(renderers=[corners], range_padding=0)
        chart.xaxis.formatter = CustomJSTickFormatter(code=_LONGITUDE_LABEL)
        chart.yaxis.formatter = CustomJSTickFormatter(code=_LATITUDE_LABEL)
        chart.toolbar.logo = None

    def _draw_all_cases(self) -> None:
        chart = self.root
        tracks = chart.multi_line(
            "lon", "lat", source=self._tracks, color=COLOURS["done"], alpha=0.7, line_width=1.5
        )
        starts = chart.scatter("lon", "lat", source=self.starts, color="colour", size=4)
        chart.add_tools(HoverTool(renderers=[starts], tooltips="@case", visible=False))
        self._layers_of_all = [tracks, starts]

    def _draw_chosen_case(self) -> None:
        chart = self.root
        self._layers_of_one = []
        for label, source, colour in (
            ("Best track", self._best_track, "black"),
            ("This case", self._wrf_track, COLOURS["done"]),
        ):
            line = chart.line("lon", "lat", source=source, color=colour, line_width=2, legend_label=label)
            fixes = chart.scatter("lon", "lat", source=source, color=colour, size=5, legend_label=label)
            chart.add_tools(HoverTool(renderers=[fixes], tooltips=f"{label}, @time", visible=False))
            self._layers_of_one += [line, fixes]
        start = chart.scatter(
            "lon",
            "lat",
            source=self._chosen_start,
            color="black",
            fill_color="white",
            size=10,
            legend_label="Start",
        )
        self._layers_of_one.append(start)
        chart.legend.update(orientation="horizontal", padding=3, margin=4)

    def _switch_layers(self, is_one_case: bool) -> None:
        for layer in self._layers_of_all:
            layer.visible = not is_one_case
        for layer in self._layers_of_one:
            layer.visible = is_one_case
        self.root.legend.visible = is_one_case

    def _fit(self, lons: Sequence[float], lats: Sequence[float]) -> None:
        self._corners.data = {
            "lon": [min(lons) - _MARGIN_DEGREES, max(lons) + _MARGIN_DEGREES],
            "lat": [min(lats) - _MARGIN_DEGREES, max(lats) + _MARGIN_DEGREES],
        }

    def _unwrap(self, lons: ArrayLike) -> list[float]:
        """Bring longitudes within 180 degrees of the map's centre, so that no track jumps across the map."""
        unwrapped = self._central_lon + wrap_180(np.asarray(lons) - self._central_lon)
        return [float(lon) for lon in unwrapped]


def _mean_longitude(lons: list[float]) -> float:
    """Return the circular mean, from 0 to 360 degrees east."""
    radians = np.radians(lons)
    return float(np.degrees(np.arctan2(np.sin(radians).sum(), np.cos(radians).sum())) % 360)
