"""CPU seconds of each command, start-up included, and of the API call behind it, at three sizes.

    python benchmarks/commands.py CMA_FOLDER

The usual size is CMA's whole archive, and the small one its last three seasons. The large one is ten copies of it
at other longitudes. The guidance is the track itself, with an error added.
"""

import resource
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, redirect_stderr
from io import StringIO
from pathlib import Path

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


def measure(tracks):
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
    return {line.split(" --")[0]: f"{command(line):.1f} / {call(job):.2f}" for line, job in jobs.items()}


def main(folder):
    cma = tcsys.read_tracks(folder)
    features = call(lambda: corrector_features(build_samples(tcsys.read_tracks(folder), (24, 48, 72))))
    print(f"--help {command('--help'):.2f}; reading all CMA tracks and building features {features:.2f}")
    copies = (cma.assign(storm=cma["storm"] + f"-{n}", lon=(cma["lon"] + 36 * n) % 360) for n in range(10))
    sizes = cma[cma["season"] >= 2020], cma, pd.concat(copies, ignore_index=True)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        print(
            "command / API",
            pd.DataFrame({f"{len(tracks)} fixes": measure(tracks) for tracks in sizes}),
            sep="\n",
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
