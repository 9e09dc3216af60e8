"""The campaign's page in Dask's dashboard."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from html import escape
from typing import Any

import numpy as np
from bokeh.document import Document
from bokeh.layouts import column, row
from bokeh.models import ColumnDataSource, Div, HoverTool
from bokeh.plotting import figure
from distributed.dashboard.components.scheduler import BOKEH_THEME, env
from distributed.dashboard.scheduler import applications

from tcsys.campaign import status
from tcsys.campaign.paths import CampaignPaths
from tcsys.campaign.state import load_state
from tcsys.core.coast import land_outlines
from tcsys.core.sphere import wrap_180
from tcsys.wrf.diagnosis import CAUSES

_ROUTE = "/campaign"
_REFRESH_MS = 3000
_MAP_MARGIN_DEGREES = 20
# From Okabe and Ito's palette, which is safe for colour-blind readers.
_COLOURS = {"done": "#009E73", "running": "#0072B2", "pending": "#BBBBBB", "failed": "#D55E00"}


@contextmanager
def campaign_page(paths: CampaignPaths, rehearsal: bool) -> Iterator[None]:
    """A scheduler started inside this block serves the page."""
    applications[_ROUTE] = partial(_open, paths, rehearsal)
    try:
        yield
    finally:
        del applications[_ROUTE]


def _open(
    paths: CampaignPaths, rehearsal: bool, scheduler: object, extra: dict[str, Any], document: Document
) -> None:
    page = _Page(paths, rehearsal)
    page.refresh()
    document.title = "tcsys campaign"
    document.add_root(page.root)
    document.template = env.get_template("simple.html")
    document.template_variables.update(extra)
    document.theme = BOKEH_THEME
    document.add_periodic_callback(page.refresh, _REFRESH_MS)


class _Page:
    def __init__(self, paths: CampaignPaths, rehearsal: bool) -> None:
        self._paths = paths
        self._states = status.load_states(paths, status.load_plan(paths))
        self._title = (
            "Rehearsal: a stand-in replaces WRF, and these tracks are synthetic" if rehearsal else "Campaign"
        )
        self._head = Div(sizing_mode="stretch_width")
        self._lists = Div(width=520, sizing_mode="stretch_height", styles={"overflow-y": "auto"})
        self._tracks = ColumnDataSource({"lon": [], "lat": [], "case": []})

        radians = np.radians([entry.lon for entry in self._states])
        self._middle = float(np.degrees(np.arctan2(np.sin(radians).sum(), np.cos(radians).sum())) % 360)
        lon, lat = (
            self._unwrapped([entry.lon for entry in self._states]),
            [entry.lat for entry in self._states],
        )
        west, east, south, north = (
            end(values) + side * _MAP_MARGIN_DEGREES
            for values in (lon, lat)
            for end, side in ((min, -1), (max, 1))
        )
        chart = figure(
            title="Tracks so far",
            x_range=(west, east),
            y_range=(south, north),
            x_axis_label="degrees east",
            y_axis_label="degrees north",
            tools="pan,wheel_zoom,reset",
            sizing_mode="stretch_both",
        )
        land = land_outlines(west, east, south, north)
        chart.patches(
            [x[:, 0] for x in land], [x[:, 1] for x in land], fill_color="#E8E4DA", line_color="#999999"
        )
        lines = chart.multi_line(
            "lon", "lat", source=self._tracks, color=_COLOURS["running"], alpha=0.7, line_width=1.5
        )
        chart.add_tools(HoverTool(renderers=[lines], tooltips="@case"))
        self.root = column(
            self._head, row(self._lists, chart, sizing_mode="stretch_both"), sizing_mode="stretch_both"
        )

    def _unwrapped(self, lon: list[float]) -> list[float]:
        """Longitudes that do not jump within the map."""
        return list(map(float, self._middle + wrap_180(np.subtract(lon, self._middle))))

    def refresh(self) -> None:
        states = self._states
        # A finished case stays so while this driver runs.
        states |= {
            entry: load_state(self._paths.case(entry.key))
            for entry, state in states.items()
            if not state.finished
        }
        bar = "".join(
            f'<div style="flex:{count};min-width:7em;padding:6px;background:{_COLOURS[name]};color:white">'
            f"{count} {name}</div>"
            for name, count in status.counts(states).items()
        )
        self._head.text = (
            f'<h2 style="margin:4px 0">{self._title}</h2><p>{status.summary(states)}</p>'
            f'<div style="display:flex;width:96vw">{bar}</div>'
        )
        running = [
            f'<tr><td>{escape(entry.label)}</td><td>{state.stage}</td><td><progress max="{entry.hours}" '
            f'value="{state.hour}"></progress> hour {state.hour:.0f} of {entry.hours}</td></tr>'
            for entry, state in states.items()
            if state.state == "running"
        ]
        failed = [
            f"<p><b>{escape(entry.label)}</b>: {escape(CAUSES[state.cause].meaning)} ({escape(state.detail)})<br>"
            f"Remedy: {escape(CAUSES[state.cause].remedy)}</p>"
            for entry, state in states.items()
            if state.state == "failed"
        ]
        self._lists.text = (
            f"<h3>Running</h3><table>{''.join(running)}</table><h3>Failures</h3>{''.join(failed) or 'None.'}"
        )
        tracks = {entry.label: state.track.fixes for entry, state in states.items() if state.track}
        if len(tracks) != len(self._tracks.data["case"]):
            self._tracks.data = {
                "lon": [self._unwrapped([fix.lon for fix in fixes]) for fixes in tracks.values()],
                "lat": [[fix.lat for fix in fixes] for fixes in tracks.values()],
                "case": list(tracks),
            }
