"""The report's maps: some of the forecasts beside their best tracks, and where the MSE's parts arise."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.colors import PowerNorm

from tcsys.core.sphere import Floats, Ints
from tcsys.tracks.index import at_rows
from tcsys.tracks.tables import STEP_HOURS
from tcsys.verify.lead_errors import LeadErrors
from tcsys.verify.metrics import MSE_PARTS, Coordinate, coordinates, mse_split
from tcsys.verify.report import style
from tcsys.verify.report.maps import draw_base_map, draw_forecasts
from tcsys.verify.report.presentation import COORDINATE_NAMES, SCORE_NAMES, Presentation
from tcsys.verify.report.style import Drawing

_MAX_STORMS_IN_FIGURE = 3
_MAPPED_SCORES = ("mse", *MSE_PARTS)
# An MSE map takes the smallest of these cells with which this share of the samples is in cells that have enough.
_CELL_DEGREES = (5, 10, 20)
_MIN_SHARE_MAPPED = 0.8
_MIN_SAMPLES_IN_CELL = 5


class _StartChoice(NamedTuple):
    """`starts` are positions in the sample, in order of preference."""

    name: str
    starts: Ints
    caption: str


class _CellGrid(NamedTuple):
    """Square cells over the observed positions.

    lat_edges, lon_edges: the edges of the smallest grid that holds every cell with enough samples.
    starts_by_cell: for each such cell, by its row and column in that grid, the positions of its starts in the sample.
    """

    degrees: int
    lat_edges: Floats
    lon_edges: Floats
    starts_by_cell: dict[tuple[int, int], Ints]


def track_maps(shown: Presentation, sample: LeadErrors) -> Iterator[Drawing]:
    """Maps of typical forecasts, of the worst, and of those before sharp turns."""
    style_numbers = {model: shown.style_numbers[model] for model in shown.mapped_models}
    for choice in _choose_starts(shown, sample):
        starts = _first_of_each_storm(sample, choice.starts)[:_MAX_STORMS_IN_FIGURE]
        if not len(starts):
            continue
        several = len(starts) > 1
        figure = style.new_figure(2.6 if several else 4.3)
        panels = figure.subplots(1, len(starts), squeeze=False)[0]
        for axes, start in zip(panels, starts, strict=True):
            forecasts = sample.index.forecasts_from(sample.start_rows[start])
            is_drawn = forecasts["model"].isin(style_numbers) & forecasts["lead"].between(0, sample.lead)
            draw_forecasts(
                axes,
                forecasts[is_drawn],
                sample.best_tracks.fixes,
                style_numbers,
                shown.labels,
                height_to_width=1 if several else 0.6,
            )
        style.add_legend(figure, panels)
        caption = f"{choice.caption}, each from a different storm" if several else choice.caption
        yield Drawing(
            name=f"tracks-{choice.name}", caption=f"{caption}. Marks are 24 h apart.", figure=figure
        )


def _choose_starts(shown: Presentation, sample: LeadErrors) -> list[_StartChoice]:
    if len(sample) == 1:
        caption = f"The only start in the common sample at {sample.lead} h"
        return [_StartChoice(name="typical", starts=np.arange(1), caption=caption)]
    model = shown.mapped_models[-1]
    model_at_lead = f"{shown.label(model)} at {sample.lead} h"
    error_km = sample.km[:, sample.models.index(model)]
    # A turn half-way through the forecast shows both of its legs.
    half_way_hours = sample.lead // (2 * STEP_HOURS) * STEP_HOURS
    half_way_fix = sample.best_tracks.index.find(sample.start_keys, half_way_hours)
    turn_size = np.nan_to_num(at_rows(sample.best_tracks.turn_size, half_way_fix))
    return [
        _StartChoice(
            name="typical",
            starts=np.argsort(np.abs(error_km - np.median(error_km))),
            caption=f"Starts nearest the median error of {model_at_lead}",
        ),
        _StartChoice(
            name="worst", starts=np.argsort(-error_km), caption=f"The largest errors of {model_at_lead}"
        ),
        _StartChoice(
            name="turns",
            starts=np.argsort(-turn_size)[: np.count_nonzero(turn_size)],
            caption="Starts before the largest sharp turns of the best tracks, chosen without regard to error",
        ),
    ]


def _first_of_each_storm(sample: LeadErrors, starts: Ints) -> Ints:
    """`starts` in the same order, less those whose storm has come before."""
    _, first_positions = np.unique(sample.storm_numbers[starts], return_index=True)
    return starts[np.sort(first_positions)]


def mse_maps(shown: Presentation, sample: LeadErrors) -> Iterator[Drawing]:
    """Maps of one model's MSE and its parts, in latitude and in longitude."""
    model = shown.mapped_models[-1]
    degrees = coordinates(sample.of_models([model]))
    grid = _make_grid(np.hstack([degrees["lat"].observed, degrees["lon"].observed]))
    if grid is None:
        return
    height_to_width = float(np.clip(np.ptp(grid.lat_edges) / np.ptp(grid.lon_edges), 0.4, 0.6))
    figure = style.new_figure(1.8 + 10 * height_to_width)
    panel_columns = figure.subplots(len(_MAPPED_SCORES), 2).T
    for panels, coordinate in zip(panel_columns, degrees, strict=True):
        fields = _mse_by_cell(grid, degrees[coordinate])
        # The colours stop short of the largest values, so that one wild cell does not flatten the rest.
        top = float(np.nanquantile(fields["mse"], 0.95)) or 1
        scale = PowerNorm(gamma=0.5, vmin=0, vmax=top)
        for axes, score in zip(panels, _MAPPED_SCORES, strict=True):
            mesh = axes.pcolormesh(
                grid.lon_edges, grid.lat_edges, fields[score], cmap="viridis_r", norm=scale, zorder=1
            )
            draw_base_map(axes, grid.lon_edges, grid.lat_edges, height_to_width)
            axes.set_title(f"{COORDINATE_NAMES[coordinate]}: {SCORE_NAMES[score]}")
            axes.tick_params(labelleft=coordinate == "lat", labelbottom=score == _MAPPED_SCORES[-1])
        figure.colorbar(
            mesh, ax=panels, label="degrees²", extend="max", location="bottom", shrink=0.7, pad=0.01
        )
    figure.suptitle(f"{shown.label(model)} at {sample.lead} h")
    caption = (
        f"The MSE and its parts within each {grid.degrees}° cell of the observed position that has "
        f"{_MIN_SAMPLES_IN_CELL} samples or more. A cell's observed values hardly vary, so more of its error counts "
        "as distribution than in the whole sample."
    )
    yield Drawing(name="mse-maps", caption=caption, figure=figure)


def _make_grid(positions: Floats) -> _CellGrid | None:
    """The grid for (starts, 2) latitudes and longitudes, or None if no cell has enough of them."""
    for degrees in _CELL_DEGREES:
        cells, cell_of_start, counts = np.unique(
            positions // degrees, axis=0, return_inverse=True, return_counts=True
        )
        mapped = np.flatnonzero(counts >= _MIN_SAMPLES_IN_CELL)
        if counts[mapped].sum() >= _MIN_SHARE_MAPPED * len(positions):
            break
    if not len(mapped):
        return None
    south, west = cells[mapped].min(axis=0)
    north, east = cells[mapped].max(axis=0) + 1
    starts_by_cell = {}
    for cell in mapped:
        row, column = cells[cell]
        starts_by_cell[int(row - south), int(column - west)] = np.flatnonzero(cell_of_start == cell)
    return _CellGrid(
        degrees=degrees,
        lat_edges=degrees * np.arange(south, north + 1),
        lon_edges=degrees * np.arange(west, east + 1),
        starts_by_cell=starts_by_cell,
    )


def _mse_by_cell(grid: _CellGrid, coordinate: Coordinate) -> dict[str, Floats]:
    """The MSE and its parts, each (rows, columns), with NaN in the cells that have too few samples."""
    shape = (len(grid.lat_edges) - 1, len(grid.lon_edges) - 1)
    fields: dict[str, Floats] = {score: np.full(shape, np.nan) for score in _MAPPED_SCORES}
    for cell, starts in grid.starts_by_cell.items():
        for score, value in mse_split(coordinate.forecast[starts, 0], coordinate.observed[starts, 0]).items():
            fields[score][cell] = value
    return fields
