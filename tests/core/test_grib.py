"""GRIB headers, on messages that ecCodes wrote."""

from datetime import datetime
from pathlib import Path

import eccodes
import pytest

from tcsys.core import grib
from tcsys.core.errors import CaseFailure


def encode(edition, **keys):
    handle = eccodes.codes_grib_new_from_samples(f"regular_ll_pl_grib{edition}")
    eccodes.codes_set_key_vals(handle, {"dataDate": 20000801, "dataTime": 630, **keys})
    return eccodes.codes_get_message(handle)


def headers_in(content):
    path = Path("fields")
    path.write_bytes(content)
    with path.open("rb") as file:
        read = grib.byte_reader(file.fileno())
        return [
            header for _, message in grib.scan_messages(path) for header in grib.read_headers(read, message)
        ]


@pytest.mark.parametrize(("edition", "parameter"), [(1, (131,)), (2, (0, 2, 2))])
def test_a_header_gives_what_was_encoded(edition, parameter):
    (header,) = headers_in(encode(edition, shortName="u", level=850, step=12))
    assert header.centre == grib.ECMWF
    assert header.parameter == parameter
    assert (header.level_type, header.level, header.is_layer) == (grib.ISOBARIC, 85_000, False)
    assert (header.minute, header.lead_minutes) == (30, 720)


@pytest.mark.parametrize(
    ("edition", "keys", "member"),
    [
        (1, {"number": 3}, 3),
        (1, {"number": 0, "marsType": "es"}, 1),
        (2, {}, None),
        (2, {"productDefinitionTemplateNumber": 1, "perturbationNumber": 0}, 0),
    ],
)
def test_ensemble_members_and_spread_are_told_from_the_control(edition, keys, member):
    (header,) = headers_in(encode(edition, **keys))
    assert header.member == member


def test_messages_of_both_editions_are_found_across_padding():
    first = encode(1)
    second = encode(2)
    path = Path("fields")
    path.write_bytes(first + bytes(7) + second + first)
    times, pieces = zip(*grib.scan_messages(path), strict=True)
    assert set(times) == {datetime(2000, 8, 1, 6)}
    assert list(grib.read_blocks(grib.join_adjacent(pieces))) == [first, second + first]


@pytest.mark.parametrize("edition", [1, 2])
def test_a_message_that_is_cut_short_is_reported_with_its_place(edition):
    message = encode(edition)
    with pytest.raises(CaseFailure, match=f"cut short or damaged at byte {len(message)}"):
        headers_in(message + message[:-1])


@pytest.mark.parametrize("edition", [1, 2])
def test_the_grid_step(edition):
    path = Path("fields")
    path.write_bytes(encode(edition, iDirectionIncrementInDegrees=0.25))
    _, message = next(grib.scan_messages(path))
    with path.open("rb") as file:
        assert grib.grid_step(grib.byte_reader(file.fileno()), message) == 0.25


def test_grib_is_told_from_a_text_that_mentions_it():
    assert grib.is_grib(b"HTXA50 KWBC 010000\r\r\n" + encode(2))
    assert not grib.is_grib(b"GRIB files are in this folder")
