"""The CUDA graph must train exactly as the eager step does. The tracks are synthetic."""

import asyncio
import copy
from itertools import zip_longest

import pytest
import torch
from support import steered, synthetic_tracks

from tcsys.models.api import fit, fit_epochs
from tcsys.models.base import Compute
from tcsys.models.inputs import ModelInputs, make_training_set
from tcsys.models.neural import tensors
from tcsys.models.neural.loop import Trainer, evaluate
from tcsys.models.neural.variants import NETWORKS
from tcsys.models.registry import MODELS
from tcsys.models.trained import build_model
from tcsys.samples.extras import ANALYSES
from tcsys.sweep.sharing import SharedDevice

# The CPU takes two networks through each test that it can, so that these do not rot where there is no GPU.
ON_GPU = [pytest.param(name, "cuda", marks=pytest.mark.needs("gpu")) for name in NETWORKS]
CASES = [("gru", "cpu"), ("correct-convgru-wdl", "cpu"), *ON_GPU]


def task(name):
    spec = MODELS[name]
    if not spec.corrects:
        return make_training_set(spec, ModelInputs(synthetic_tracks(per_season=4)), spec.leads())
    tracks, guidance, cubes = steered("cubes.npy", size=7)
    return make_training_set(
        spec, ModelInputs(tracks, guidance, ["unswept"], {ANALYSES: cubes}), spec.leads()
    )


def built(name, device):
    model, data = build_model(MODELS[name], {**MODELS[name].defaults, "dropout": 0.0}), task(name).data
    prepared = model.prepare(data, device)
    torch.manual_seed(0)
    return model.network(prepared.train.inputs, data.train.samples), prepared, model.parameters


@pytest.mark.parametrize(("name", "device"), CASES)
def test_graphs_on_streams_train_like_the_eager_step(name, device):
    network, data, given = built(name, device)
    trainers = [Trainer(copy.deepcopy(network), data.train, given, 0, graph) for graph in (False, True, True)]
    for _ in range(2):
        list(zip_longest(*(trainer.epoch() for trainer in trainers)))
    eager, *graphed = (evaluate(trainer.average, data.validation) for trainer in trainers)
    assert eager.abs().mean() > 0.005
    # The graph multiplies in TF32.
    assert all((each - eager).abs().mean() < 0.02 * eager.abs().mean() for each in graphed)


@pytest.mark.parametrize(("name", "device"), CASES)
def test_trials_that_share_a_device_end_as_they_do_alone(name, device):
    shared, own, order = SharedDevice(Compute(device, 1)), task(name), []
    trials = [{**own.spec.defaults, "dropout": 0.0, "epochs": 2, "batch_size": size} for size in (8, 64)]

    async def run(number):
        shared.start(number, own, trials[number], number)
        *_, best = [await shared.epoch(number) for _ in range(2)]
        order.append(number)
        return best.validation_km_per_day

    async def both():
        return await asyncio.gather(run(0), run(1))

    alone = [list(fit_epochs(own, given, seed, shared.compute))[-1] for seed, given in enumerate(trials)]
    assert asyncio.run(both()) == pytest.approx([best.validation_km_per_day for best in alone], rel=0.02)
    # The one with fewer steps started second, and did not wait for the first.
    assert order == [1, 0]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.needs("gpu"))])
def test_cubes_too_large_for_the_gpu_stay_on_disk(device, monkeypatch):
    monkeypatch.setattr(tensors, "_GPU_SHARE", 0)
    network, data, given = built("correct-convlstm-wdl", device)
    assert data.train.inputs[-1].on_disk
    trainer = Trainer(network, data.train, given, 0)
    list(trainer.epoch())
    assert evaluate(trainer.average, data.validation).abs().mean() > 0


@pytest.mark.needs("gpu")
@pytest.mark.parametrize("name", NETWORKS)
def test_a_step_never_waits_for_the_host(name):
    network, data, given = built(name, "cuda")
    steps = Trainer(network, data.train, given, 0, graph=False).epoch()
    next(steps)
    torch.cuda.set_sync_debug_mode("error")
    try:
        next(steps)
        with pytest.raises(RuntimeError, match="synchroniz"):
            data.train.target.sum().item()
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.needs("gpu")
@pytest.mark.parametrize("name", NETWORKS)
def test_a_model_trained_on_the_gpu_forecasts_on_the_cpu(name):
    own = task(name)
    model, held = fit(own, seeds=1, device="cuda"), own.data.validation
    error = held.error_km_per_day(model.by_seed(held.samples)[0])
    assert error == pytest.approx(model.fits[0].validation_km_per_day, rel=0.01)
