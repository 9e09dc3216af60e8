"""The campaign's page in Dask's dashboard: progress, running and failed cases, and a map of the tracks so far."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from html import escape

import numpy as np
from bokeh.document import Document
from bokeh.layouts import column, row
from bokeh.models import ColumnDataSource, Div, HoverTool
from bokeh.plotting import figure

# Dask documents no way to add a page, so this uses its table of pages, its theme and its templates directly.
# pyproject.toml bounds Dask's version for that reason.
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
    """Make any Dask scheduler that is started inside the block serve the page."""
    applications[_ROUTE] = partial(_fill_document, paths, rehearsal)
    try:
        yield
    finally:
        del applications[_ROUTE]


def _fill_document(
    paths: CampaignPaths,
    rehearsal: bool,
    scheduler: object,
    template_variables: Mapping[str, object],
    document: Document,
) -> None:
    """Build the page for a browser that has just opened it. Dask supplies the last three arguments."""
    page = _CampaignPage(paths, rehearsal)
    page.refresh()
    document.title = "tcsys campaign"
    document.add_root(page.root)
    document.template = env.get_template("simple.html")
    document.template_variables.update(template_variables)
    document.theme = BOKEH_THEME
    document.add_periodic_callback(page.refresh, _REFRESH_MS)


class _CampaignPage:
    def __init__(self, paths: CampaignPaths, rehearsal: bool) -> None:
        self._paths = paths
        self._states = status.load_states(paths, status.load_plan(paths))
        self._title = (
            "Rehearsal: a stand-in replaces WRF, and these tracks are synthetic" if rehearsal else "Campaign"
        )
        self._header = Div(sizing_mode="stretch_width")
        self._case_lists = Div(width=520, sizing_mode="stretch_height", styles={"overflow-y": "auto"})
        self._tracks = ColumnDataSource({"lon": [], "lat": [], "case": []})
        self._central_lon = _mean_longitude([case.lon for case in self._states])
        body = row(self._case_lists, self._draw_map(), sizing_mode="stretch_both")
        self.root = column(self._header, body, sizing_mode="stretch_both")

    def refresh(self) -> None:
        states = self._states
        # A finished case stays finished while this driver runs, so it is not read again.
        unfinished = [case for case, state in states.items() if not state.finished]
        for case in unfinished:
            states[case] = load_state(self._paths.case(case.key))
        heading = f'<h2 style="margin:4px 0">{self._title}</h2>'
        self._header.text = f"{heading}<p>{status.summary(states)}</p>{_progress_bar(states)}"
        self._case_lists.text = (
            f"<h3>Running</h3>{_running_table(states)}<h3>Failures</h3>{_failure_list(states)}"
        )
        self._refresh_tracks()

    def _draw_map(self) -> figure:
        lons = self._unwrap([case.lon for case in self._states])
        lats = [case.lat for case in self._states]
        west = min(lons) - _MAP_MARGIN_DEGREES
        east = max(lons) + _MAP_MARGIN_DEGREES
        south = min(lats) - _MAP_MARGIN_DEGREES
        north = max(lats) + _MAP_MARGIN_DEGREES
        chart = figure(
            title="Tracks so far",
            x_range=(west, east),
            y_range=(south, north),
            x_axis_label="degrees east",
            y_axis_label="degrees north",
            tools="pan,wheel_zoom,reset",
            sizing_mode="stretch_both",
        )
        outlines = land_outlines(west, east, south, north)
        chart.patches(
            [outline[:, 0] for outline in outlines],
            [outline[:, 1] for outline in outlines],
            fill_color="#E8E4DA",
            line_color="#999999",
        )
        lines = chart.multi_line(
            "lon", "lat", source=self._tracks, color=_COLOURS["running"], alpha=0.7, line_width=1.5
        )
        chart.add_tools(HoverTool(renderers=[lines], tooltips="@case"))
        return chart

    def _refresh_tracks(self) -> None:
        tracks = {case.label: state.track.fixes for case, state in self._states.items() if state.track}
        if len(tracks) == len(self._tracks.data["case"]):
            return
        lons = []
        lats = []
        for fixes in tracks.values():
            lons.append(self._unwrap([fix.lon for fix in fixes]))
            lats.append([fix.lat for fix in fixes])
        self._tracks.data = {"lon": lons, "lat": lats, "case": list(tracks)}

    def _unwrap(self, lons: list[float]) -> list[float]:
        """Bring longitudes within 180 degrees of the map's centre, so that no track jumps across the map."""
        unwrapped = self._central_lon + wrap_180(np.subtract(lons, self._central_lon))
        return [float(lon) for lon in unwrapped]


def _mean_longitude(lons: list[float]) -> float:
    """Return the circular mean, from 0 to 360 degrees east."""
    radians = np.radians(lons)
    return float(np.degrees(np.arctan2(np.sin(radians).sum(), np.cos(radians).sum())) % 360)


def _progress_bar(states: status.States) -> str:
    segments = "".join(
        f'<div style="flex:{count};min-width:7em;padding:6px;background:{_COLOURS[name]};color:white">'
        f"{count} {name}</div>"
        for name, count in status.count_by_state(states).items()
    )
    return f'<div style="display:flex;width:96vw">{segments}</div>'


def _running_table(states: status.States) -> str:
    rows = "".join(
        f'<tr><td>{escape(case.label)}</td><td>{state.stage}</td><td><progress max="{case.hours}" '
        f'value="{state.hour}"></progress> hour {state.hour:.0f} of {case.hours}</td></tr>'
        for case, state in states.items()
        if state.state == "running"
    )
    return f"<table>{rows}</table>"


def _failure_list(states: status.States) -> str:
    paragraphs = "".join(
        f"<p><b>{escape(case.label)}</b>: {escape(state.reason)}<br>"
        f"Remedy: {escape(CAUSES[state.cause].remedy)}</p>"
        for case, state in states.items()
        if state.state == "failed"
    )
    return paragraphs or "None."
