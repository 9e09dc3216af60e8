"""How WPS and WRF write times, and name the files of one time.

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


def met_em_name(time: datetime) -> str:
    return f"met_em.d01.{format_time(time)}.nc"


def wrfout_name(time: datetime) -> str:
    return f"wrfout_d01_{format_time(time)}"


def restart_name(time: datetime) -> str:
    return f"wrfrst_d01_{format_time(time)}"
