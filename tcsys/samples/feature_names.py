"""The name of each feature of `tcsys.samples.features`, in the features' order.

A name ends with its unit, except in degrees, and then with its time: `lat_6h_ago` is of an earlier fix, and
`guidance_lat_24h` of a lead. A name with no time is of the start. A change or a motion is that of the 6 h up to its
time. Where two sets have one name, it is the same feature.
"""

from collections.abc import Sequence

from tcsys.samples.features import PAPER_LEADS
from tcsys.samples.histories import REQUIRED_STEPS
from tcsys.tracks.tables import STEP_HOURS

_PLACE_AND_DATE = ["lat", "sin_lon", "cos_lon", "sin_time_of_year", "cos_time_of_year"]
_VELOCITY = ["east_km_h", "north_km_h"]
_STEPS_IN_LAST_DAY = REQUIRED_STEPS - 1


def at_each_fix(names: Sequence[str], fixes: int) -> list[str]:
    """All of `names` at each of the last `fixes` fixes, oldest first."""
    return [_ago(name, steps) for steps in reversed(range(fixes)) for name in names]


def at_each_lead(names: Sequence[str], leads: Sequence[int]) -> list[str]:
    return [f"{name}_{lead}h" for lead in leads for name in names]


def sequence_names(fixes: int) -> list[str]:
    """For the last `fixes` fixes of `sequence_features`, laid side by side."""
    names = [
        *_PLACE_AND_DATE,
        *("east_of_start_km", "north_of_start_km"),
        *_VELOCITY,
        *("east_change_km_h", "north_change_km_h"),
        *("wind_kt", "pressure_hpa", "wind_change_kt", "pressure_change_hpa"),
        *("no_fix", "no_wind", "no_pressure"),
    ]
    return at_each_fix(names, fixes)


def cliper_names() -> list[str]:
    intensity = ["wind_kt", "pressure_hpa", "wind_12h_change_kt", "pressure_12h_change_hpa", "no_wind"]
    return [*_PLACE_AND_DATE, *intensity, *at_each_fix(_VELOCITY, _STEPS_IN_LAST_DAY)]


def paper_names() -> list[str]:
    return [
        *_newest_first(["unwrapped_lon", "lat", "wind_kt"], REQUIRED_STEPS),
        "month",
        *_newest_first(["lat_change", "lon_change", "wind_change_kt"], _STEPS_IN_LAST_DAY),
        *("lat_change_sum_of_squares", "lon_change_sum_of_squares"),
        *("lat_change_root_sum_of_squares", "lon_change_root_sum_of_squares"),
        *("root_lat", "root_lon"),
        *_newest_first(
            ["acceleration_km_h2", "angle_from_equator", "angle_from_prime_meridian", "heading"],
            _STEPS_IN_LAST_DAY,
        ),
        *_newest_first(["turn"], _STEPS_IN_LAST_DAY - 1),
        *at_each_lead(["guidance_lat"], PAPER_LEADS),
        *at_each_lead(["guidance_unwrapped_lon"], PAPER_LEADS),
    ]


def corrector_names(leads: Sequence[int]) -> list[str]:
    return [
        *paper_names(),
        *at_each_lead(["guidance_east_km", "guidance_north_km"], [0]),
        *at_each_lead(["guidance_east_km_h", "guidance_north_km_h"], leads),
        *at_each_lead(["guidance_minus_storm_east_km_h", "guidance_minus_storm_north_km_h"], leads),
        *_VELOCITY,
        *at_each_lead(["guidance_spread_km"], leads),
        *at_each_lead(["no_guidance"], [0, *leads]),
    ]


def _newest_first(names: Sequence[str], fixes: int) -> list[str]:
    """Each of `names` in turn, at the last `fixes` fixes."""
    return [_ago(name, steps) for name in names for steps in range(fixes)]


def _ago(name: str, steps: int) -> str:
    return f"{name}_{STEP_HOURS * steps}h_ago" if steps else name
