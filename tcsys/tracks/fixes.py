"""The fixes of the day: where each storm was said to be at the time, before its best track was made.

They are held as a forecast table of the model CARQ. A row's `init` is the cycle in which it was issued, and its `lead`
is 0 for that cycle's fix, or negative for a past position as it was then revised.
"""

import pandas as pd

from tcsys.tracks.tables import CARQ


def select_carq(forecasts: pd.DataFrame) -> pd.DataFrame:
    """The fixes of the day among the rows of a-decks."""
    return forecasts[(forecasts["model"] == CARQ) & (forecasts["lead"] <= 0)]


def as_issued(tracks: pd.DataFrame) -> pd.DataFrame:
    """A table of fixes that have a `time`, as fixes of the day that were each issued at that time."""
    return tracks.rename(columns={"time": "init"}).assign(lead=0, model=CARQ)
