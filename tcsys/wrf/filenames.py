"""How WPS and WRF write times, and name the files of one time and grid.

This module stands alone because the stand-in programs import it, and they must start quickly.
"""

from datetime import datetime

TIME_FORMAT = "%Y-%m-%d_%H:%M:%S"


def format_time(time: datetime) -> str:
    return time.strftime(TIME_FORMAT)


def parse_time(text: str) -> datetime:
    return datetime.strptime(text, TIME_FORMAT)


def analysis_name(time: datetime) -> str:
    """The intermediate file that ungrib writes."""
    return f"FILE:{time:%Y-%m-%d_%H}"


def geo_em_name(grid: int = 1) -> str:
    return f"geo_em.d{grid:02}.nc"


def wrfinput_name(grid: int = 1) -> str:
    return f"wrfinput_d{grid:02}"


def met_em_name(time: datetime, grid: int = 1) -> str:
    return f"met_em.d{grid:02}.{format_time(time)}.nc"


def wrfout_name(time: datetime, grid: int = 1) -> str:
    return f"wrfout_d{grid:02}_{format_time(time)}"


def restart_name(time: datetime, grid: int = 1) -> str:
    return f"wrfrst_d{grid:02}_{format_time(time)}"
