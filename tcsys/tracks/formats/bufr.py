"""ECMWF's tropical cyclone tracks in BUFR, from IFS and AIFS: a message for each storm, and a subset for each member.

ecCodes numbers each repeat of an element, as in `#2#latitude`. A message's positions are the observed centre, and
then for the start and for each later step, the model's centre and the place of its strongest wind.
"""

from collections.abc import Iterator
from datetime import datetime

import numpy as np
import pandas as pd

from tcsys.core.errors import UserError
from tcsys.core.files import SourceFile
from tcsys.core.sphere import Floats
from tcsys.tracks.tables import KNOTS_PER_M_S

_START_MARK = b"BUFR"
_END_MARK = b"7777"
# A bulletin's heading may come before the first message.
_MAX_HEADING_BYTES = 256
# From this number on, a storm is one that forms in the forecast. It is not the same storm in each member or cycle.
_FIRST_GENESIS_NUMBER = 70
# ECMWF adds its single high-resolution forecast to an ensemble, with this type and a number above the members'.
_HIGH_RESOLUTION_TYPE = 0
_PERTURBED_MEMBERS = 50


def is_bufr(source: SourceFile) -> bool:
    mark = source.data.find(_START_MARK, 0, _MAX_HEADING_BYTES)
    edition = source.data[mark + 7 : mark + 8]
    return mark >= 0 and edition in (b"\x03", b"\x04")


def read_bufr(source: SourceFile) -> pd.DataFrame:
    """Read the storms that exist at the start, under ECMWF's numbers, such as 16W. `line` is the message's number.

    The members are the models `NAME-1`, `NAME-2` and so on. The high-resolution forecast, `NAME_HRES`, is no member.
    """
    import eccodes

    tables = []
    for number, message in enumerate(_split_messages(source), 1):
        try:
            handle = eccodes.codes_new_from_message(message)
            try:
                table = _read_storm(handle)
            finally:
                eccodes.codes_release(handle)
        except (eccodes.CodesInternalError, ValueError) as error:
            raise UserError(
                f"{source.name}: message {number} cannot be read as a tropical cyclone's track ({error})"
            ) from None
        if table is not None:
            tables.append(table.assign(line=number))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def _split_messages(source: SourceFile) -> Iterator[bytes]:
    data = source.data
    start = data.find(_START_MARK)
    while start >= 0:
        length = int.from_bytes(data[start + 4 : start + 7])
        message = data[start : start + length]
        if len(message) < length or not message.endswith(_END_MARK):
            raise UserError(f"{source.name}: cut short or damaged at byte {start}; get it again")
        yield message
        start = data.find(_START_MARK, start + length)


def _read_storm(handle: int) -> pd.DataFrame | None:
    """A row for each member and lead that has a position, or None for a storm that forms in the forecast."""
    import eccodes

    # The elements' units and widths are not needed, and take much of the time.
    eccodes.codes_set(handle, "skipExtraKeyAttributes", 1)
    eccodes.codes_set(handle, "unpack", 1)
    storm = eccodes.codes_get(handle, "#1#stormIdentifier").strip()
    if int(storm[:2]) >= _FIRST_GENESIS_NUMBER:
        return None
    member_count = eccodes.codes_get(handle, "numberOfSubsets")
    if member_count > 1 and not eccodes.codes_get(handle, "compressedData"):
        raise ValueError("its members are not compressed together, as ECMWF's are")

    def read(element: str, repeats: range) -> Floats:
        """The element's values (repeat, member), with NaN for the missing."""
        values = np.empty((len(repeats), member_count))
        for row, repeat in enumerate(repeats):
            # A value that all members share is stored once.
            values[row] = eccodes.codes_get_double_array(handle, f"#{repeat}#{element}")
        return np.where(values == eccodes.CODES_MISSING_DOUBLE, np.nan, values)

    later_steps = eccodes.codes_get(handle, "#1#delayedDescriptorReplicationFactor")
    steps = range(1, later_steps + 2)
    centres = range(2, 2 * len(steps) + 1, 2)
    leads = np.vstack([np.zeros(member_count), read("timePeriod", steps[:-1])])
    models = _name_members(
        handle, read("ensembleMemberNumber", steps[:1])[0], read("ensembleForecastType", steps[:1])[0]
    )
    start = [eccodes.codes_get(handle, f"#1#{key}") for key in ("year", "month", "day", "hour", "minute")]
    table = pd.DataFrame(
        {
            "storm": storm,
            "init": datetime(*start),
            "lead": leads.ravel(),
            "model": models * len(steps),
            "lat": read("latitude", centres).ravel(),
            "lon": read("longitude", centres).ravel(),
            "wind_kt": read("windSpeedAt10M", steps).ravel() * KNOTS_PER_M_S,
            "pressure_hpa": read("pressureReducedToMeanSeaLevel", steps).ravel() / 100,
        }
    )
    # Decoding leaves a tenth of a degree a little off, as in 18.400000000000002.
    return table.dropna(subset=["lead", "lat", "lon"]).astype({"lead": int}).round({"lat": 5})


def _name_members(handle: int, numbers: Floats, types: Floats) -> list[str]:
    import eccodes

    name = ""
    if eccodes.codes_is_defined(handle, "#1#numericalModelIdentifier"):
        name = "_".join(eccodes.codes_get(handle, "#1#numericalModelIdentifier").split())
    name = name or "ECMWF"
    is_member = (types != _HIGH_RESOLUTION_TYPE) | ((numbers >= 1) & (numbers <= _PERTURBED_MEMBERS))
    return [
        f"{name}-{number:.0f}" if member else f"{name}_HRES"
        for number, member in zip(numbers, is_member, strict=True)
    ]
