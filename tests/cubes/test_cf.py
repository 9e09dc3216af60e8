"""Decoding netCDF's packed values and times."""

import netCDF4
import numpy as np
import pandas as pd
import pytest

from tcsys.cubes import cf

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def write_variable():
    with netCDF4.Dataset("a.nc", "w") as file:

        def write(dtype, stored, fill_value=None, **attributes):
            file.createDimension("n", len(stored))
            variable = file.createVariable("v", dtype, ("n",), fill_value=fill_value)
            variable.set_auto_maskandscale(False)
            variable.setncatts(attributes)
            variable[:] = stored
            return variable

        yield write


def test_packing_in_single_precision_is_undone_in_double(write_variable):
    """Single precision would round 2**24 + 0.5, and so change the digest of stored cubes."""
    variable = write_variable("i2", [1, 2], scale_factor=np.float32(0.5), add_offset=np.float32(2**24))
    assert cf.read_coordinate(variable).tolist() == [16_777_216.5, 16_777_217.0]


def test_single_precision_with_nan_for_its_fill_is_decoded_in_double(write_variable):
    """The new CDS layout stores its fields so."""
    variable = write_variable("f4", [0.5], fill_value=np.nan)
    assert cf.read_coordinate(variable).dtype == np.float64


@pytest.mark.parametrize(
    ("dtype", "stored", "attributes"),
    [
        ("i2", [7, -9, 32766], {"fill_value": -9, "missing_value": np.int16(32766)}),
        ("i2", [7, -1, -2], {"missing_value": np.array([-1, -2], "i2")}),
        # The mark is in double precision, and the last value was never written.
        ("f4", [7, -9.99e8 + 0.1, netCDF4.default_fillvals["f4"]], {"missing_value": -9.99e8 + 0.1}),
    ],
)
def test_every_mark_of_a_missing_value_gives_nan(write_variable, dtype, stored, attributes):
    values = cf.read_coordinate(write_variable(dtype, stored, **attributes))
    assert np.array_equal(values, [7, np.nan, np.nan], equal_nan=True)


@pytest.mark.parametrize(
    ("units", "number"),
    [
        # NCEP/NCAR's first time, 1948-01-01, is hour 17067072.
        ("hours since 1-1-1 00:00:0.0", 17_067_078),
        ("days since 1948-01-01", 0.2499999),
        ("hours since 1948-01-01 08:00 +08:00", 6),
    ],
)
def test_times_are_read_to_the_minute(write_variable, units, number):
    seconds = cf.read_seconds(write_variable("f8", [number, np.nan], units=units))
    assert seconds == [pd.Timestamp("1948-01-01 06:00").timestamp(), cf.NO_TIME]


def test_a_time_axis_may_be_all_missing(write_variable):
    assert cf.read_seconds(write_variable("f8", [np.nan], units="days since 2000-01-01")) == [cf.NO_TIME]


def test_times_in_months_are_refused(write_variable):
    with pytest.raises(cf.UnusableVariable, match=r"not real dates.*months since"):
        cf.read_seconds(write_variable("i4", [1], units="months since 2000-01-01"))
