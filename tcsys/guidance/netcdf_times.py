"""The start, valid time and member of each plane of a netCDF variable, in the layouts that forecasts come in.

cfgrib          time (the start), step, valid_time and number
WeatherBench    time or init_time (the start), and prediction_timedelta or lead_time
GraphCast       time (the lead), sample, and perhaps datetime (the valid time)
CF, wgrib2      time (the valid time), with the start in a coordinate or an attribute
analyses        time or valid_time alone
"""

from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import netCDF4
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tcsys.cubes import cf
from tcsys.cubes.cf import NetcdfVariable, UnusableVariable
from tcsys.tracks.formats.cycle_names import find_cycle
from tcsys.tracks.tables import TIME_TYPE

_START_NAMES = (
    "forecast_reference_time",
    "reference_time",
    "reftime",
    "init",
    "init_time",
    "initial_time",
    "initialization_time",
)
_VALID_NAMES = ("valid_time", "datetime")
_MEMBER_NAMES = ("number", "member", "realization", "sample", "ensemble", "ensemble_member", "ens")
_LEAD_UNITS = ("days", "hours", "minutes", "seconds", "milliseconds", "microseconds", "nanoseconds")
_LEAD_NAMES = ("step", "lead", "lead_time", "leadtime", "prediction_timedelta", "forecast_period")
# These leads need no unit.
_HOURS_NAMES = ("leadtime_hours", "lead_time_hours", "lead_hours", "forecast_hour", "fhr")
# wgrib2's `reference_time_type` for forecasts that share a start.
_WGRIB2_FORECASTS = "3"


class PlaneLabels(NamedTuple):
    """Arrays with an axis for each of a variable's dimensions but the grid's. An unknown time is NaT."""

    start: NDArray[np.datetime64[datetime]]
    time: NDArray[np.datetime64[datetime]]
    member: NDArray[np.str_]


def label_planes(
    file: netCDF4.Dataset, path: Path, dimensions: list[str], init_from_name: bool
) -> PlaneLabels:
    """Label the planes along `dimensions`. Raises UnusableVariable if they cannot be dated or told apart."""
    shape = [len(file.dimensions[name]) for name in dimensions]
    coordinates = [other for other in file.variables.values() if set(other.dimensions) <= set(dimensions)]
    used_dimensions: set[str] = set()

    def spread(values: Any, own_dimensions: tuple[str, ...]) -> NDArray[Any]:
        """A coordinate's values, with an axis for each of `dimensions`."""
        used_dimensions.update(own_dimensions)
        values = np.reshape(values, [len(file.dimensions[name]) for name in own_dimensions])
        values = values.transpose(np.argsort([dimensions.index(name) for name in own_dimensions]))
        return np.expand_dims(values, [i for i, name in enumerate(dimensions) if name not in own_dimensions])

    def read_dates(coordinate: NetcdfVariable) -> NDArray[np.datetime64]:
        return spread(
            np.array(cf.read_seconds(coordinate), np.int64).astype(TIME_TYPE), coordinate.dimensions
        )

    lead_coordinate = next(filter(_is_lead, coordinates), None)
    start_coordinate, valid_coordinate = _find_dates(coordinates, lead_coordinate)
    lead: Any = np.timedelta64(0, "s")
    if lead_coordinate is not None:
        lead = spread(_read_leads(lead_coordinate), lead_coordinate.dimensions)

    start: Any
    if start_coordinate is not None:
        start = read_dates(start_coordinate)
    elif valid_coordinate is not None and lead_coordinate is not None:
        start = read_dates(valid_coordinate) - lead
    else:
        start = _start_in_attributes(file, valid_coordinate)
        # Leads show a forecast. Valid times alone may be analyses, whose files have dates in their names too.
        if np.isnat(start) and (init_from_name or lead_coordinate is not None):
            start = _start_in_name(path)
    if valid_coordinate is None and np.isnat(start).all():
        raise UnusableVariable("has no time with units such as 'hours since 1900-01-01'")
    time = start + lead if valid_coordinate is None else read_dates(valid_coordinate)

    member: Any = ""
    for name in _MEMBER_NAMES:
        coordinate = next((other for other in coordinates if other.name == name), None)
        if coordinate is not None:
            member = spread(_read_members(coordinate), coordinate.dimensions)
        elif name in dimensions:
            member = spread(np.arange(len(file.dimensions[name])).astype(str), (name,))
    for name, length in zip(dimensions, shape, strict=True):
        if length > 1 and name not in used_dimensions:
            raise UnusableVariable(f"has the dimension {name!r}, which is not a time, a lead or a member")
    return PlaneLabels(*(np.broadcast_to(labels, shape) for labels in (start, time, member)))


def _is_called(coordinate: NetcdfVariable, names: tuple[str, ...]) -> bool:
    return coordinate.name.lower() in names or cf.text_attribute(coordinate, "standard_name") in names


def _is_lead(coordinate: NetcdfVariable) -> bool:
    unit = cf.text_attribute(coordinate, "units")
    if coordinate.name == "time":
        return unit in _LEAD_UNITS
    return " since " not in unit and _is_called(coordinate, _LEAD_NAMES + _HOURS_NAMES)


def _read_leads(coordinate: NetcdfVariable) -> NDArray[np.timedelta64]:
    unit = cf.text_attribute(coordinate, "units", "hours" if coordinate.name in _HOURS_NAMES else "")
    if unit.lower() not in (*_LEAD_UNITS, "hour", "h"):
        raise UnusableVariable(f"has leads in {coordinate.name!r} with no known unit; give it the unit hours")
    leads = pd.to_timedelta(cf.read_coordinate(coordinate).ravel(), unit=unit.lower())  # type: ignore[call-overload]
    return np.asarray(leads.round("min"), "timedelta64[s]")


def _find_dates(
    coordinates: list[NetcdfVariable], lead: NetcdfVariable | None
) -> tuple[NetcdfVariable | None, NetcdfVariable | None]:
    """The coordinates of the start and of the valid time, where there are such."""
    dates = [coordinate for coordinate in coordinates if " since " in cf.text_attribute(coordinate, "units")]
    start = next((date for date in dates if _is_called(date, _START_NAMES)), None)
    valid = next((date for date in dates if date.name in _VALID_NAMES), None)
    others = [date for date in dates if date is not start and date is not valid]
    if not others:
        return start, valid
    time = cf.find_time(others)
    # By CF, the time beside a `forecast_period` is the valid time.
    has_own_leads = (
        lead is not None
        and lead.name != "forecast_period"
        and set(lead.dimensions).isdisjoint(time.dimensions)
    )
    if start is None and (valid is not None or has_own_leads):
        return time, valid
    return start, time if valid is None else valid


def _start_in_attributes(file: netCDF4.Dataset, valid: NetcdfVariable | None) -> np.datetime64:
    texts = [cf.text_attribute(file, name) for name in _START_NAMES]
    if valid is not None and cf.text_attribute(valid, "reference_time_type") == _WGRIB2_FORECASTS:
        texts.append(cf.text_attribute(valid, "reference_date"))
    for text in filter(None, texts):
        start = pd.to_datetime(text, format="%Y%m%d%H" if text.isdigit() else None, utc=True, errors="coerce")
        if pd.isna(start):
            raise UnusableVariable(f"starts at {text!r}, which is not a time such as 2018-09-15T06:00")
        return np.datetime64(start.tz_localize(None), "s")
    return np.datetime64("NaT", "s")


def _start_in_name(path: Path) -> np.datetime64:
    start = find_cycle(path)
    if start is None:
        raise UnusableVariable("has no start; put it in the file's name, as in pangu_2018091506.nc")
    return np.datetime64(start, "s")


def _read_members(coordinate: NetcdfVariable) -> NDArray[np.str_]:
    members = np.asarray(coordinate[...])
    return members.astype(int).astype(str) if members.dtype.kind == "f" else members.astype(str)
