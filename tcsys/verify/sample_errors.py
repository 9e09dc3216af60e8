"""The table of single errors, from which every mean can be worked out again."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from tcsys.tracks.index import ABSENT
from tcsys.verify.common_sample import Comparison

# Finer digits would only lengthen a file that may have millions of rows.
_ERROR_DECIMALS = 2


def error_table(comparisons: Iterable[Comparison]) -> pd.DataFrame:
    """A row for each forecast that is verified at each comparison's lead, in order of storm, start and lead.

    Errors are forecast minus observed. `common` says whether the row is in the common sample.
    """
    table = pd.concat(map(_errors_at_lead, comparisons), ignore_index=True)
    return table.sort_values("start", kind="stable", ignore_index=True).drop(columns="start")


def _errors_at_lead(comparison: Comparison) -> pd.DataFrame:
    errors = comparison.errors.of_models(comparison.scored)
    start, model = np.nonzero(errors.verified)
    fixes = errors.best_tracks.fixes
    fix = fixes.iloc[errors.fix_rows[start]].reset_index(drop=True)
    start_fix = errors.best_tracks.index.find(errors.start_keys)[start]
    is_compared = np.isin(errors.models, comparison.compared)
    along_km, cross_km = errors.along_and_cross_km
    differences = {
        "tpe_km": errors.km,
        "along_km": along_km,
        "cross_km": cross_km,
        "wind_error_kt": errors.intensity_error("wind_kt"),
        "pressure_error_hpa": errors.intensity_error("pressure_hpa"),
    }
    # Adding 0.0 turns the -0.0 that rounding leaves into 0.0.
    return pd.DataFrame(
        {
            "start": errors.start_rows[start],
            "storm": fix["storm"],
            "name": fix["name"].astype("str"),
            "init": fix["time"] - np.timedelta64(errors.lead, "h"),
            "lead": errors.lead,
            "model": pd.array(errors.models, dtype="str").take(model),
            "lat": errors.forecast("lat")[start, model],
            "lon": errors.forecast("lon")[start, model],
            "observed_lat": fix["lat"],
            "observed_lon": fix["lon"],
            **{
                name: values[start, model].round(_ERROR_DECIMALS) + 0.0
                for name, values in differences.items()
            },
            "start_stage": fixes["stage"].iloc[start_fix].reset_index(drop=True).mask(start_fix == ABSENT),
            "stage": fix["stage"],
            "common": comparison.in_common_sample[start] & is_compared[model],
        }
    )
