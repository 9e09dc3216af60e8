"""Trials an hour on one GPU: tcsys's graphed loop against a plain eager PyTorch loop.

    python benchmarks/gpu_trials.py CMA_FOLDER [MODEL]

Every runner trains the same trials for the same epochs, with the data already on the GPU, and validates after
each epoch. Set-up for each trial, graph capture included, is timed. Starting a process is not, since Ray Tune
reuses its actors. Ray itself is left out of both sides.
"""

import copy
import multiprocessing
import random
import sys
import time

import numpy as np
import torch
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from tcsys import read_tracks
from tcsys.models.base import Compute, Frame
from tcsys.models.networks import NETWORKS
from tcsys.models.registry import MODELS
from tcsys.tracks.tables import in_seasons
from tcsys.training.fitting import fit_epochs, make_task
from tcsys.training.loop import Trainer, distance_loss, evaluate, train_epoch, warm_cosine
from tcsys.training.neural import prepare
from tcsys.training.trained import build_model

TRIALS, EPOCHS = 16, 3


def draw_trials(spec):
    draw = random.Random(0)
    return [
        {
            **spec.defaults,
            "epochs": EPOCHS,
            "width": draw.choice([24, 32, 48]),
            "layers": draw.choice([1, 2]),
            "dropout": draw.choice([0.0, 0.05]),
            "batch_size": draw.choice([128, 256, 512]),
            "learning_rate": 10 ** draw.uniform(-3.3, -2),
        }
        for _ in range(TRIALS)
    ]


class Runners:
    """Each runner takes a list of trials and returns their best validation errors."""

    def __init__(self, task):
        self.task, self.model = task, build_model(task.spec, {})
        self.data = prepare(task.spec, task.data, "cuda")
        self.frame = Frame(task.data.validation.samples, task.spec.corrects)

    def network(self, given):
        torch.manual_seed(0)
        return NETWORKS[self.task.spec.name](self.data.shape, given).cuda()

    def error(self, network):
        residual = evaluate(network, self.data.validation).cpu().numpy() * self.data.scaling["scale"]
        return self.task.data.validation.error_km_per_day(self.frame.positions(residual))

    def eager(self, trials):
        return [self.eager_trial(given) for given in trials]

    def eager_trial(self, given):
        network, (inputs, target, weight), errors = self.network(given), self.data.train, []
        batch, steps = given["batch_size"], len(target) // given["batch_size"]
        average = AveragedModel(
            copy.deepcopy(network), "cuda", multi_avg_fn=get_ema_multi_avg_fn(1 - 2 / steps)
        ).eval()
        optimiser = torch.optim.AdamW(
            network.parameters(), given["learning_rate"], weight_decay=given["weight_decay"]
        )
        shares = [*warm_cosine(steps * given["epochs"]).tolist(), 0]
        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, shares.__getitem__)
        for _ in range(given["epochs"]):
            for rows in torch.randperm(len(target), device="cuda")[: steps * batch].split(batch):
                optimiser.zero_grad()
                distance_loss(network(*(x[rows] for x in inputs)), target[rows], weight[rows]).backward()
                torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
                optimiser.step()
                schedule.step()
                average.update_parameters(network)
            errors.append(self.error(average))
        return min(errors)

    def graph(self, trials):
        """What one of the sweep's actors does."""
        errors = []
        for self.model.parameters in trials:
            *_, best = fit_epochs(self.model, self.task, 0, Compute("cuda", 1))
            errors.append(best.validation_km_per_day)
        return errors

    def streams(self, trials):
        """All the trials at once in one process, each a graph on its own stream."""
        trainers = [Trainer(self.network(given), self.data.train, given, 0) for given in trials]
        errors = []
        for _ in range(trials[0]["epochs"]):
            train_epoch(trainers)
            torch.cuda.synchronize()
            errors.append([self.error(trainer.average) for trainer in trainers])
        return list(np.min(errors, axis=0))


def start(task, ready):
    global runners
    torch.set_num_threads(1)
    runners = Runners(task)
    warm_up = [{**draw_trials(task.spec)[0], "epochs": 1, "batch_size": 4096}]
    runners.eager(warm_up)
    runners.graph(warm_up)
    ready.wait()


def run(job):
    return getattr(runners, job[0])(job[1])


def main(folder, model="lfinformer"):
    spec = MODELS[model]
    task = make_task(spec, in_seasons(read_tracks(folder), "1951-2017"), None, spec.leads())
    trials, spawn, baseline = draw_trials(spec), multiprocessing.get_context("spawn"), None
    print(f"{model} on {torch.cuda.get_device_name()}: {TRIALS} trials of {EPOCHS} epochs")
    print("runner,processes,seconds,trials_an_hour,ratio,mean_validation_km_per_day")
    for processes, names in (
        (1, ("eager", "graph", "streams")),
        (4, ("eager", "graph")),
        (8, ("eager",)),
        (16, ("eager",)),
    ):
        ready = spawn.Barrier(processes + 1)
        with spawn.Pool(processes, start, (task, ready)) as pool:
            ready.wait(180)
            for name in names:
                jobs = [(name, trials)] if name == "streams" else [(name, [trial]) for trial in trials]
                began = time.perf_counter()
                errors = np.concatenate(pool.map(run, jobs, chunksize=1))
                seconds = time.perf_counter() - began
                baseline = baseline or seconds
                row = f"{seconds:.1f},{3600 * TRIALS / seconds:.0f},{baseline / seconds:.1f},{errors.mean():.1f}"
                print(f"{name},{processes},{row}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
