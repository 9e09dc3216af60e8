"""What several test modules share. Every track made here is synthetic."""

import io
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import yaml

from tcsys.cubes.cubes import Cubes
from tcsys.tracks.tables import to_csv

TESTS = Path(__file__).parents[1]
DATA = Path(os.environ.get("TCSYS_DATA", TESTS.parents[1] / "shared" / "data"))
TCSYS = [sys.executable, "-m", "tcsys"]
# SLURM puts these in every job from version 23.11.2.
HYDRA_IN_A_JOB = {
    "HYDRA_BOOTSTRAP": "slurm",
    "HYDRA_LAUNCHER_EXTRA_ARGS": "--external-launcher",
    "I_MPI_HYDRA_BOOTSTRAP": "slurm",
    "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS": "--external-launcher",
}


def synthetic_tracks(per_season=12, seasons=range(2010, 2020)):
    """Storms that drift west, then curve north-east by a rule that a model can learn."""
    random, rows = np.random.default_rng(0), []
    for season in seasons:
        for number in range(per_season):
            lat, lon, noise = random.uniform(10, 20), random.uniform(130, 185), np.zeros(2)
            start = pd.Timestamp(season, 6, 1) + pd.Timedelta(days=10 * number)
            for step in range(28):
                wind = 25 + 60 * np.sin(np.pi * step / 28)
                when = start + pd.Timedelta(hours=6 * step)
                rows.append((f"S{season}{number:02}", "synthetic", when, lat, lon, wind, 1010 - wind, season))
                noise = 0.7 * noise + random.normal(0, 0.05, 2)
                lat, lon = lat + 0.5 + noise[0], lon + 0.13 * (lat - 22) + noise[1]
    table = pd.DataFrame(
        rows, columns=["storm", "name", "time", "lat", "lon", "wind_kt", "pressure_hpa", "season"]
    )
    return table.astype({"time": "datetime64[s]"}).round(
        {"lat": 2, "lon": 2, "wind_kt": 0, "pressure_hpa": 0}
    )


def biased_guidance(tracks, east_degrees_a_day=1.0):
    """The truth with a known eastward drift and a little noise."""
    random, parts = np.random.default_rng(1), []
    for lead in (0, 24, 48, 72):
        noise = random.normal(0, 0.1, len(tracks))
        part = tracks.assign(init=tracks["time"] - pd.Timedelta(hours=lead), lead=lead, model="drifting")
        parts.append(part.assign(lon=part["lon"] + east_degrees_a_day * lead / 24 + noise))
    return pd.concat(parts, ignore_index=True)[["storm", "init", "lead", "model", "lat", "lon"]]


def synthetic_deck(tracks):
    """A centre's a-deck as a forecast table. TVCN is the mean of AVNI and HWFI, of which HWFI drifts east.

    The official forecasts and the late AVNO are nearly the truth, so that using them would show.
    """
    random, parts = np.random.default_rng(2), []

    def add(model, lead, error_degrees, east_degrees=0, wind_share=1):
        part = tracks.assign(init=tracks["time"] - pd.Timedelta(hours=lead), lead=lead, model=model)
        part["lat"] += random.normal(0, error_degrees, len(part))
        part["lon"] += random.normal(east_degrees, error_degrees, len(part))
        part["wind_kt"] = (wind_share * part["wind_kt"] + random.normal(0, 5, len(part))).clip(lower=1)
        parts.append(part.merge(tracks[["storm", "time"]].rename(columns={"time": "init"})))
        return parts[-1]

    for lead in range(-24, 1, 6):
        add("CARQ", lead, 0.1)
    for lead in (0, 24, 30, 48, 54, 72, 78):
        for model in ("OFCL", "OFCI", "AVNO"):
            add(model, lead, lead / 500, wind_share=0.7)
        members = [add("AVNI", lead, lead / 72, 0, 0.7), add("HWFI", lead, lead / 72, lead / 24, 0.7)]
        mean = {column: (members[0][column] + members[1][column]) / 2 for column in ("lat", "lon")}
        parts.append(members[0].assign(model="TVCN", wind_kt=np.nan, **mean))
    return pd.concat(parts, ignore_index=True)[["storm", "init", "lead", "model", "lat", "lon", "wind_kt"]]


def steered(file, size=15, levels=2, per_season=90, shuffled=False):
    """Tracks, guidance and cubes. After its first day each storm is swept off its guidance by a random flow.

    The slope of the top level's height is the only sign of that flow.
    """
    random, count, steps = np.random.default_rng(2), 10 * per_season, np.arange(17)
    storm, step = np.repeat(np.arange(count), len(steps)), np.tile(steps, count)
    season, flow = 2010 + storm // per_season, random.normal(0, 1, (count, 2))[storm]
    days = 365 * (season - 2010) + 5 + storm % per_season * 350 // per_season + step / 4
    start, heading = (
        random.uniform([10, 130], [25, 170], (count, 2)),
        random.normal([0.3, -0.5], 0.2, (count, 2)),
    )
    lat, lon = (start[storm] + heading[storm] * step[:, None]).T
    time = np.datetime64("2010-01-01", "s") + (86_400 * days).astype("timedelta64[s]")
    table = pd.DataFrame(
        {"storm": np.char.mod("S%04d", storm), "time": time, "lat": lat, "lon": lon, "season": season}
    )
    lead = 6 * (step - 4)
    guidance = table.assign(init=time - lead.astype("timedelta64[h]"), lead=lead, model="unswept")
    guidance = guidance[(lead >= 0) & (lead % 24 == 0)][["storm", "init", "lead", "model", "lat", "lon"]]
    swept = flow * lead.clip(0)[:, None] / 24
    tracks = table.assign(
        lon=lon + swept[:, 0], lat=lat + swept[:, 1], name="synthetic", wind_kt=50.0, pressure_hpa=985.0
    )

    first_day = lead <= 0
    north, east = np.meshgrid(*[np.linspace(-1, 1, size)] * 2, indexing="ij")
    shape = first_day.sum(), levels
    values = random.normal(0, 10, (*shape, size, size)) + random.normal(0, 50, (*shape, 1, 1))
    values += np.array([100, 3100, 5800, 10900])[-levels:, None, None] - 60 * np.exp(
        -8 * (east**2 + north**2)
    )
    # In geostrophic balance, the wind has the greater heights on its right.
    values[:, -1] += 20 * (flow[first_day, 1, None, None] * east - flow[first_day, 0, None, None] * north)
    if shuffled:
        values = random.permutation(values.reshape(count, 5, *values.shape[1:])).reshape(values.shape)
    np.save(file, values.astype(np.float32))
    keys = table["storm"].to_numpy(str)[first_day], time[first_day], 0 * lead[first_day]
    channels = tuple(f"z{hpa}" for hpa in (1000, 700, 500, 250)[-levels:])
    return tracks, guidance, Cubes(*keys, Path(file), channels, 30 / (size - 1), "synthetic")


def tcsys(*arguments, fails=False, prefix=()):
    done = subprocess.run(
        [*prefix, *TCSYS, *map(str, arguments)], capture_output=True, text=True, timeout=900
    )
    assert bool(done.returncode) == fails, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def table(done):
    return pd.read_csv(io.StringIO(done.stdout))


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return found


def processes_in(folder):
    """The live processes that work in `folder` or name it."""
    found = []
    for process in psutil.process_iter(["name", "cwd", "cmdline", "status"]):
        words = [process.info["cwd"] or "", *(process.info["cmdline"] or ())]
        if process.info["status"] != psutil.STATUS_ZOMBIE and any(str(folder) in word for word in words):
            found.append(process)
    return found


class Project:
    """A folder with a site, a study and its tracks. Its name has a space and a quote, which must stay text."""

    def __init__(self, folder, tracks):
        folder.mkdir()
        self.folder, self.study_file, self.out = folder, folder / "study.yaml", folder / "runs" / "study"
        self.storms = list(tracks["storm"].unique())
        (folder / "tracks.csv").write_text(to_csv(tracks))
        self.site(rehearsal={"seconds_per_day": 0})

    def site(self, **settings):
        (self.folder / "site.yaml").write_text(yaml.safe_dump(settings))

    def study(self, **settings):
        usual = {"tracks": "tracks.csv", "split": {"train": "2010-2017", "test": "2018-2019"}}
        self.study_file.write_text(yaml.safe_dump(usual | settings))

    def campaign_study(self, cases, hours=24, every_hours=None, **wrf):
        """The last `cases` storms, on small coarse grids."""
        small = {
            "analyses": "idealised",
            "hours": hours,
            "dx_km": 60,
            "domain": {"margin_km": 400, "spread": 0.2},
        }
        chosen = {"only": self.storms[-cases:], "every_hours": every_hours}
        self.study(guidance={"source": "wrf"}, leads=[hours], cases=chosen, wrf=small | wrf)

    def fast_storm(self, for_hours=1000):
        """Make the last storm move west at about 30 km/h, as fast as an idealised one can, and then stand still."""
        tracks = pd.read_csv(self.folder / "tracks.csv", parse_dates=["time"])
        storm = tracks[tracks["storm"] == self.storms[-1]]
        hours = (storm["time"] - storm["time"].min()) / pd.Timedelta(hours=1)
        tracks.update(storm.assign(lat=16.0, lon=160 - 0.28 * hours.clip(upper=for_hours)))
        (self.folder / "tracks.csv").write_text(to_csv(tracks))

    def open(self):
        from tcsys import Study

        return Study(self.study_file)

    def start(self, *arguments):
        return subprocess.Popen(
            [*TCSYS, *arguments, self.study_file],
            stderr=subprocess.PIPE,
            text=True,
            # A shell's background jobs ignore Ctrl-C, and pass that on.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )


class Slurm:
    def jobs(self, name="", states="PENDING,RUNNING,COMPLETING"):
        rows = subprocess.check_output(["squeue", "-h", "-t", states, "-o", "%A %j"], text=True).splitlines()
        return [row.split()[0] for row in rows if name in row]

    def clear(self):
        if jobs := self.jobs():
            subprocess.run(["scancel", *jobs], check=True)
            wait_for(lambda: not self.jobs())
