"""Track errors on NHC's verification sample, from its decks in plain Python, as a check on `tcsys verify --tropical`.

    python benchmarks/agency_sample.py A_DECKS.tar.xz B_DECKS.tar.xz MODEL...

It uses nothing from tcsys. A forecast counts if the b-deck with the same number and season has the storm as a tropical
or subtropical cyclone at both the start and the valid time, and every named model has that forecast.
"""

import math
import sys
import tarfile
from collections import defaultdict
from datetime import datetime, timedelta
from functools import cache
from pathlib import PurePath

LEADS = (12, 24, 36, 48, 72, 96, 120)
CYCLONE_STAGES = {"TD", "TS", "HU", "SD", "SS"}
EARTH_RADIUS_KM = 6371


def deck_lines(archive, aids):
    """The storm, such as AL092016, and the fields of each line of these aids."""
    with tarfile.open(archive) as decks:
        for member in decks:
            if not member.isfile():
                continue
            storm = PurePath(member.name).stem[1:].upper()
            for line in decks.extractfile(member).read().decode().splitlines():
                fields = line.split(",", 11)
                if len(fields) > 7 and fields[4].strip() in aids:
                    yield storm, [field.strip() for field in fields]


@cache
def parse_time(text):
    return datetime.strptime(text, "%Y%m%d%H")


def parse_position(fields):
    return tuple(int(text[:-1]) / (-10 if text[-1] in "SW" else 10) for text in fields[6:8])


def haversine_km(position, other):
    lat, lon, other_lat, other_lon = map(math.radians, (*position, *other))
    north_term = math.sin((other_lat - lat) / 2) ** 2
    east_term = math.cos(lat) * math.cos(other_lat) * math.sin((other_lon - lon) / 2) ** 2
    return 2 * EARTH_RADIUS_KM * math.asin(math.sqrt(north_term + east_term))


def read_cyclone_fixes(b_decks):
    """The position at each storm and time at which it was a tropical or subtropical cyclone."""
    fixes = {}
    for storm, fields in deck_lines(b_decks, {"BEST"}):
        if fields[10] in CYCLONE_STAGES:
            time = parse_time(fields[2]) + timedelta(minutes=int(fields[3] or 0))
            fixes.setdefault((storm, time), parse_position(fields))
    return fixes


def sample_errors(a_decks, b_decks, models):
    """Each model's error in km, for each storm, start and lead of the sample."""
    fixes = read_cyclone_fixes(b_decks)
    errors = defaultdict(dict)
    for storm, fields in deck_lines(a_decks, set(models)):
        start = parse_time(fields[2])
        lead = int(fields[5])
        observed = fixes.get((storm, start + timedelta(hours=lead)))
        forecast = parse_position(fields)
        # An aid that forecasts only the wind gives 0N 0W.
        if lead in LEADS and observed and (storm, start) in fixes and forecast != (0, 0):
            errors[storm, start, lead].setdefault(fields[4], haversine_km(forecast, observed))
    return {sample: km for sample, km in errors.items() if len(km) == len(models)}


def mean_errors(errors):
    """The number of samples and the mean error in km, for each model and lead."""
    values = defaultdict(list)
    for (_, _, lead), km_by_model in errors.items():
        for model, km in km_by_model.items():
            values[model, lead].append(km)
    return {key: (len(km), sum(km) / len(km)) for key, km in sorted(values.items())}


if __name__ == "__main__":
    print("model,lead,n,tpe_km")
    for (model, lead), (count, km) in mean_errors(sample_errors(*sys.argv[1:3], sys.argv[3:])).items():
        print(f"{model},{lead},{count},{km:.4f}")
