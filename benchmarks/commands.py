"""CPU seconds of each command, start-up included, and of the API call behind it, on small and large inputs.

    python benchmarks/commands.py DATA_FOLDER [tracks] [decks] [ai]

tracks: the last three seasons of CMA's archive, all of it, and ten copies of it at other longitudes. The guidance is
the track itself, with an error added.
decks: every tenth of NHC's a-decks, and all 308. These Python calls include the reading, as the commands do.
ai: 4 and 40 cycles of an AI ensemble in each format. They are one real cycle in other years, and the truth is
one of its members. These calls too include the reading.
"""

import gzip
import resource
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import chdir, redirect_stderr
from functools import partial
from io import StringIO
from pathlib import Path

import eccodes
import pandas as pd

import tcsys
from tcsys.samples.features import corrector_features
from tcsys.samples.samples import build_samples
from tcsys.tracks.tables import select_synoptic, to_csv

sys.path.append(str(Path(__file__).parents[1] / "tests" / "helpers"))
from support import biased_guidance

STUDY = "{tracks: tracks.csv, split: {train: 1949-2021, test: 2022}, guidance: {source: wrf}}"


def command(line):
    def used():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    subprocess.run([sys.executable, "-m", "tcsys", *line.split()], check=True, capture_output=True)
    return used() - before


def call(job):
    began = time.process_time()
    with redirect_stderr(StringIO()):
        job()
    return time.process_time() - began


def measure(jobs):
    """`jobs` has each row's command line and Python call, by the row's name."""
    return {name: f"{command(line):.1f} / {call(job):.2f}" for name, (line, job) in jobs.items()}


def measure_tracks(tracks):
    guidance = biased_guidance(select_synoptic(tracks).query("lat < 60"))
    for name, text in {
        "tracks.csv": to_csv(tracks),
        "aid.csv": to_csv(guidance),
        "study.yaml": STUDY,
    }.items():
        Path(name).write_text(text)
    jobs = {
        "tracks tracks.csv": lambda: tcsys.read_tracks("tracks.csv"),
        "cases study.yaml": lambda: tcsys.Study("study.yaml").cases(),
        "train cliper --tracks tracks.csv --seasons 1949-2022 --out m": lambda: tcsys.train(
            "cliper", tracks, "1949-2022"
        ),
        "predict m --tracks tracks.csv": lambda: tcsys.predict("m", tracks),
        "train correct-kalman --tracks tracks.csv --guidance aid.csv --seasons 1949-2022 --out k": lambda: (
            tcsys.train("correct-kalman", tracks, "1949-2022", guidance)
        ),
        "verify aid.csv --tracks tracks.csv": lambda: tcsys.score(guidance, tracks),
    }
    return measure({line.split(" --")[0]: (line, job) for line, job in jobs.items()})


def tracks_part(data):
    folder = data / "best_track" / "cma"
    cma = tcsys.read_tracks(folder)
    features = call(lambda: corrector_features(build_samples(tcsys.read_tracks(folder), (24, 48, 72))))
    print(f"--help {command('--help'):.2f}; reading all CMA tracks and building features {features:.2f}")
    copies = (cma.assign(storm=cma["storm"] + f"-{n}", lon=(cma["lon"] + 36 * n) % 360) for n in range(10))
    sizes = cma[cma["season"] >= 2020], cma, pd.concat(copies, ignore_index=True)
    return {f"{len(tracks)} fixes": measure_tracks(tracks) for tracks in sizes}


def measure_decks(decks):
    """`decks` is a folder with the a-decks in a/, their b-decks in b/, and their storms' TCVitals in vitals."""
    seasons = "2005-2016"

    def tracks():
        return tcsys.read_tracks("b")

    def aids():
        return tcsys.read_forecasts("a")

    def fixes():
        return tcsys.read_fixes("vitals")

    jobs = {
        "train cliper --fixes": (
            f"train cliper --tracks b --fixes vitals --seasons {seasons} --out m",
            lambda: tcsys.train("cliper", tracks(), seasons, fixes=fixes()),
        ),
        "predict --fixes TCVitals": (
            "predict m --tracks b --fixes vitals",
            lambda: tcsys.predict("m", tracks(), fixes=fixes()),
        ),
        "predict --fixes a-decks": (
            "predict m --tracks b --fixes a",
            lambda: tcsys.predict("m", tracks(), fixes=tcsys.read_fixes("a")),
        ),
        "train correct-blend": (
            f"train correct-blend --tracks b --guidance a --seasons {seasons} --out blend",
            lambda: tcsys.train("correct-blend", tracks(), seasons, aids()),
        ),
        "predict with the blend": (
            "predict blend --tracks b --guidance a",
            lambda: tcsys.predict("blend", tracks(), guidance=aids()),
        ),
        "verify": ("verify a --tracks b", lambda: tcsys.score(aids(), tracks())),
        "verify --tropical": (
            "verify a --tracks b --tropical",
            lambda: tcsys.score(aids(), tracks(), tropical=True),
        ),
        "verify --report": (
            "verify a --tracks b --report command",
            lambda: tcsys.write_report(aids(), tracks(), "call"),
        ),
    }
    with chdir(decks):
        return measure(jobs)


def read_archive(path):
    """The text of each file in a tar archive, by its name."""
    with tarfile.open(path) as archive:
        return {Path(file.name).name: archive.extractfile(file).read() for file in archive if file.isfile()}


def decks_part(data):
    a_decks = read_archive(data / "realtime" / "nhc_adecks_2005_2016.tar.xz")
    b_decks = read_archive(data / "realtime" / "nhc_bdecks_2005_2016.tar.xz")
    vitals = b"".join(read_archive(data / "realtime" / "tcvitals_2005_2022.tar.xz").values()).splitlines(True)
    results = {}
    for stride in (10, 1):
        folder = Path(f"every-{stride}")
        names = [name for name in sorted(a_decks) if f"b{name[1:]}" in b_decks][::stride]
        for kind, decks in (("a", a_decks), ("b", b_decks)):
            (folder / kind).mkdir(parents=True)
            for name in names:
                (folder / kind / (kind + name[1:])).write_bytes(decks[kind + name[1:]])
        # aal092008.dat is the storm 09L of 2008.
        storms = {
            (name[3:5] + {"al": "L", "ep": "E", "cp": "C"}[name[1:3]] + name[5:9]).encode() for name in names
        }
        (folder / "vitals").write_bytes(
            b"".join(line for line in vitals if line[5:8] + line[19:23] in storms)
        )
        results[f"{len(names)} a-decks"] = measure_decks(folder)
    return results


def write_weatherlab(data, year):
    text = gzip.decompress((data / "formats" / "FNV3_2025_09_27T18_00_paired.csv.gz").read_bytes())
    Path(f"FNV3_{year}_09_27T18_00_paired.csv").write_bytes(text.replace(b"2025-", b"%d-" % year))


def write_tcbench(data, year):
    """WeatherLab's cycle under TCBench's headings."""
    cycle = pd.read_csv(data / "formats" / "FNV3_2025_09_27T18_00_paired.csv.gz", comment="#")
    headings = {
        "track_id": "SID",
        "init_time": "Initial Time",
        "valid_time": "Valid Time",
        "sample": "ensemble_idx",
        "maximum_sustained_wind_speed_knots": "wind max",
        "minimum_sea_level_pressure_hpa": "pressure min",
    }
    text = cycle[[*headings, "lat", "lon"]].rename(columns=headings).to_csv(index=False)
    Path(f"{year}_FNV3.csv").write_text(text.replace("2025-", f"{year}-"))


def write_bufr(data, year):
    """ECMWF's cycle. The storms that form in the forecast keep their date, since tcsys passes over them."""
    with tempfile.TemporaryFile() as source, Path(f"{year}.bufr").open("wb") as copy:
        source.write(gzip.decompress((data / "formats" / "aifs-2026-08-16-00Z.bufr.gz").read_bytes()))
        source.seek(0)
        while handle := eccodes.codes_bufr_new_from_file(source):
            eccodes.codes_set(handle, "skipExtraKeyAttributes", 1)
            eccodes.codes_set(handle, "unpack", 1)
            if eccodes.codes_get(handle, "#1#stormIdentifier") < "70":
                eccodes.codes_set(handle, "#1#year", year)
                eccodes.codes_set(handle, "pack", 1)
            eccodes.codes_write(handle, copy)
            eccodes.codes_release(handle)


def verify_folder(folder):
    tcsys.score(tcsys.read_forecasts(folder), tcsys.read_tracks(f"{folder}.csv"))


def measure_ai(data, cycles):
    jobs = {}
    for name, write in {"WeatherLab": write_weatherlab, "TCBench": write_tcbench, "BUFR": write_bufr}.items():
        folder = f"{name}-{cycles}"
        Path(folder).mkdir()
        with chdir(folder):
            for year in range(2025 - cycles, 2025):
                write(data, year)
        forecasts = tcsys.read_forecasts(folder)
        member = forecasts[forecasts["model"] == forecasts["model"][0]]
        truth = member.assign(time=member["init"] + pd.to_timedelta(member["lead"], unit="h"))
        Path(f"{folder}.csv").write_text(to_csv(truth[["storm", "time", "lat", "lon"]]))
        jobs[f"verify {name}"] = (f"verify {folder} --tracks {folder}.csv", partial(verify_folder, folder))
    return measure(jobs)


def ai_part(data):
    return {f"{cycles} cycles": measure_ai(data, cycles) for cycles in (4, 40)}


def main(folder, *names):
    data = Path(folder).resolve()
    parts = {"tracks": tracks_part, "decks": decks_part, "ai": ai_part}
    for name in names or parts:
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            print(f"{name}: command / API", pd.DataFrame(parts[name](data)), sep="\n", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
