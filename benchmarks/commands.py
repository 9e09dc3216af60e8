"""Wall time of the commands, start-up included, and of the API calls behind them. The best of three runs.

python benchmarks/commands.py CMA_FOLDER A_DECKS B_DECKS
"""

import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import tcsys
from tcsys import shipped


def best(job):
    return min(timeit.repeat(job, number=1, repeat=3))


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "tcsys", *map(str, arguments)], check=True, capture_output=True
    )


def main(cma, a_decks, b_decks):
    season, study = max(Path(cma).iterdir()), shipped.ROOT / "studies/track-correction.yaml"
    with tempfile.TemporaryDirectory() as model:
        command("train", "cliper", "--tracks", cma, "--seasons", "1951-2017", "--out", model)
        jobs = {
            "help": (["--help"], None),
            "tracks, one season": (["tracks", season], lambda: tcsys.read_tracks(season)),
            "tracks, all seasons": (["tracks", cma], lambda: tcsys.read_tracks(cma)),
            "cases, 453": (
                ["cases", study, "--tracks", cma],
                lambda: tcsys.Study(study, tracks=[cma]).cases(),
            ),
            "predict, all seasons": (
                ["predict", model, "--tracks", cma],
                lambda: tcsys.predict(model, tcsys.read_tracks(cma)),
            ),
            "verify, all a-decks": (
                ["verify", a_decks, "--tracks", b_decks],
                lambda: tcsys.score(tcsys.read_forecasts(a_decks), tcsys.read_tracks(b_decks)),
            ),
        }
        print("job;command_s;api_s")
        for name, (arguments, call) in jobs.items():
            seconds = best(lambda arguments=arguments: command(*arguments))
            print(f"{name};{seconds:.2f};{f'{best(call):.2f}' if call else ''}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
