"""Trials an hour on one GPU: a sweep's trial runner against a plain eager PyTorch loop.

    python benchmarks/gpu_trials.py lfinformer --tracks CMA_FOLDER
    python benchmarks/gpu_trials.py correct-convlstm-wdl

A model that reads cubes gets synthetic ones of the usual size. Every runner trains the same trials for the same
epochs, with the data already on the GPU, and validates after each epoch. Set-up for each trial, graph capture
included, is timed. Starting a process is not, since actors can be reused. Ray is left out of both sides, so this
needs only PyTorch and what reads the tracks.
"""

import argparse
import asyncio
import multiprocessing
import random
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from plain_training import Plain

from tcsys import read_tracks
from tcsys.models.base import Compute
from tcsys.models.inputs import ModelInputs, make_training_set
from tcsys.models.registry import MODELS
from tcsys.samples.extras import ANALYSES
from tcsys.sweep.sharing import SharedDevice
from tcsys.tracks.tables import in_seasons

sys.path.append(str(Path(__file__).parents[1] / "tests" / "helpers"))
from support import steered

EPOCHS = 3


def draw_trials(spec, count):
    draw = random.Random(0)
    sizes = {"width": [24, 32, 48], "layers": [1, 2], "batch_size": [128, 256, 512]}
    if spec.needs == "cubes":
        sizes = {"width": [8, 16, 32], "channels": [4, 8, 16], "batch_size": [32, 64, 128]}
    return [
        {
            **spec.defaults,
            **{name: draw.choice(choices) for name, choices in sizes.items()},
            "epochs": EPOCHS,
            "dropout": draw.choice([0.0, 0.05]),
            "learning_rate": 10 ** draw.uniform(-3.3, -2),
        }
        for _ in range(count)
    ]


class Runners:
    """Each runner takes a list of trials and returns their best validation errors."""

    def __init__(self, task, device):
        self.task, self.plain, self.shared = task, Plain(task, device), SharedDevice(Compute(device, 1))

    def eager(self, trials):
        return [min(self.plain.epochs(given, loader=False)) for given in trials]

    def tcsys(self, trials):
        """All at once, as a sweep's host runs them."""

        async def trial(number, given):
            self.shared.start(number, self.task, given, 0)
            *_, best = [await self.shared.epoch(number) for _ in range(given["epochs"])]
            self.shared.drop(number)
            return best.validation_km_per_day

        async def together():
            return await asyncio.gather(*(trial(*each) for each in enumerate(trials)))

        return asyncio.run(together())


def start(task, device, ready):
    global runners
    torch.set_num_threads(1)
    runners = Runners(task, device)
    warm_up = [{**task.spec.defaults, "epochs": 1, "batch_size": 4096}]
    runners.eager(warm_up)
    runners.tcsys(warm_up)
    ready.wait()


def run(job):
    return getattr(runners, job[0])(job[1])


def main(options, folder):
    spec = MODELS[options.model]
    if spec.needs == "cubes":
        tracks, guidance, cubes = steered(folder / "cubes.npy", 31, 4, per_season=340)
        evidence = ModelInputs(tracks, guidance, ["unswept"], {ANALYSES: cubes})
    else:
        evidence = ModelInputs(in_seasons(read_tracks(options.tracks), "1951-2017"))
    task, trials = make_training_set(spec, evidence, spec.leads()), draw_trials(spec, options.trials)
    spawn, baseline = multiprocessing.get_context("spawn"), None
    where = torch.cuda.get_device_name() if options.device == "cuda" else "the CPU"
    print(
        f"{spec.name} on {where}: {len(trials)} trials of {EPOCHS} epochs"
        + ", SYNTHETIC" * bool(evidence.cubes)
    )
    print("runner,processes,seconds,trials_an_hour,ratio,mean_validation_km_per_day")
    for processes in options.processes:
        ready = spawn.Barrier(processes + 1)
        with spawn.Pool(processes, start, (task, options.device, ready)) as pool:
            ready.wait(300)
            for name in ("eager", "tcsys") if processes == 1 else ("eager",):
                jobs = [(name, trials)] if name == "tcsys" else [(name, [trial]) for trial in trials]
                began = time.perf_counter()
                errors = np.concatenate(pool.map(run, jobs, chunksize=1))
                seconds = time.perf_counter() - began
                baseline = baseline or seconds
                row = f"{seconds:.1f},{3600 * len(trials) / seconds:.0f},{baseline / seconds:.1f},{errors.mean():.1f}"
                print(f"{name},{processes},{row}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("model")
    parser.add_argument("--tracks")
    parser.add_argument("--trials", type=int, default=16)
    parser.add_argument("--processes", type=int, nargs="+", default=[1, 4, 8, 16])
    parser.add_argument("--device", default="cuda", help="cpu only checks that the script runs")
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args(), Path(scratch))
