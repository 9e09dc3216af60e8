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
from functools import partial
from pathlib import Path

import numpy as np
import torch
from plain_training import PlainTrainer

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
    """The parameters of each trial."""
    draw = random.Random(0)
    if spec.needs == "cubes":
        sizes = {"width": [8, 16, 32], "channels": [4, 8, 16], "batch_size": [32, 64, 128]}
    else:
        sizes = {"width": [24, 32, 48], "layers": [1, 2], "batch_size": [128, 256, 512]}
    trials = []
    for _ in range(count):
        parameters = {**spec.defaults, "epochs": EPOCHS}
        for name, choices in sizes.items():
            parameters[name] = draw.choice(choices)
        parameters["dropout"] = draw.choice([0.0, 0.05])
        parameters["learning_rate"] = 10 ** draw.uniform(-3.3, -2)
        trials.append(parameters)
    return trials


class Runners:
    """The two ways of training. Each takes a list of trials and returns their best validation errors."""

    def __init__(self, training_set, device):
        self._training_set = training_set
        self._plain_trainer = PlainTrainer(training_set, device)
        self._shared_device = SharedDevice(Compute(device, 1))

    def eager(self, trials):
        return [min(self._plain_trainer.epochs(parameters, loader=False)) for parameters in trials]

    def tcsys(self, trials):
        """All at once, as a sweep's TrialRunner trains them."""
        return asyncio.run(self._train_together(trials))

    async def _train_together(self, trials):
        trainings = [self._train(number, parameters) for number, parameters in enumerate(trials)]
        return await asyncio.gather(*trainings)

    async def _train(self, number, parameters):
        self._shared_device.start(number, self._training_set, parameters, seed=0)
        for _ in range(parameters["epochs"]):
            best_fit = await self._shared_device.run_epoch(number)
        self._shared_device.drop(number)
        return best_fit.validation_km_per_day


def start_process(training_set, device, all_ready):
    """Load the data and warm up in a process of the pool, before anything is timed."""
    global runners
    torch.set_num_threads(1)
    runners = Runners(training_set, device)
    warm_up = [{**training_set.spec.defaults, "epochs": 1, "batch_size": 4096}]
    runners.eager(warm_up)
    runners.tcsys(warm_up)
    all_ready.wait()


def run_trials(runner_name, trials):
    return getattr(runners, runner_name)(trials)


def time_runner(pool, runner_name, trials):
    """Returns the seconds taken, and the mean validation error. Eager trials go to the processes one by one."""
    batches = [trials] if runner_name == "tcsys" else [[trial] for trial in trials]
    began = time.perf_counter()
    errors = np.concatenate(pool.map(partial(run_trials, runner_name), batches, chunksize=1))
    return time.perf_counter() - began, errors.mean()


def read_inputs(spec, tracks_path, scratch):
    if spec.needs == "cubes":
        tracks, guidance, cubes = steered(scratch / "cubes.npy", 31, 4, per_season=340)
        return ModelInputs(tracks=tracks, guidance=guidance, aids=["unswept"], cubes={ANALYSES: cubes})
    return ModelInputs(tracks=in_seasons(read_tracks(tracks_path), "1951-2017"))


def main(options, scratch):
    spec = MODELS[options.model]
    inputs = read_inputs(spec, options.tracks, scratch)
    training_set = make_training_set(spec, inputs, spec.leads())
    trials = draw_trials(spec, options.trials)
    device_name = torch.cuda.get_device_name() if options.device == "cuda" else "the CPU"
    title = f"{spec.name} on {device_name}: {len(trials)} trials of {EPOCHS} epochs"
    print(f"{title}, SYNTHETIC" if inputs.cubes else title)
    print("runner,processes,seconds,trials_an_hour,ratio,mean_validation_km_per_day")
    spawn = multiprocessing.get_context("spawn")
    first_row_seconds = None
    for processes in options.processes:
        all_ready = spawn.Barrier(processes + 1)
        runner_names = ("eager", "tcsys") if processes == 1 else ("eager",)
        with spawn.Pool(processes, start_process, (training_set, options.device, all_ready)) as pool:
            all_ready.wait(timeout=300)
            for runner_name in runner_names:
                seconds, mean_error = time_runner(pool, runner_name, trials)
                if first_row_seconds is None:
                    first_row_seconds = seconds
                trials_an_hour = 3600 * len(trials) / seconds
                ratio = first_row_seconds / seconds
                print(
                    f"{runner_name},{processes},{seconds:.1f},{trials_an_hour:.0f},{ratio:.1f},{mean_error:.1f}",
                    flush=True,
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("model")
    parser.add_argument("--tracks")
    parser.add_argument("--trials", type=int, default=16)
    parser.add_argument("--processes", type=int, nargs="+", default=[1, 4, 8, 16])
    parser.add_argument("--device", default="cuda", help="cpu only checks that the script runs")
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args(), Path(scratch))
