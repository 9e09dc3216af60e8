"""The CUDA graph must train exactly as the eager step does. The tracks are synthetic."""

import copy

import pytest
import torch
from support import biased_guidance, synthetic_tracks

from tcsys.models.networks import NETWORKS
from tcsys.models.registry import MODELS
from tcsys.training.fitting import fit, make_task
from tcsys.training.loop import Trainer, evaluate, train_epoch
from tcsys.training.neural import prepare
from tcsys.training.trained import build_model

pytestmark = [pytest.mark.needs("gpu"), pytest.mark.parametrize("name", NETWORKS)]


def task(name):
    tracks = synthetic_tracks()
    return make_task(MODELS[name], tracks, biased_guidance(tracks), MODELS[name].leads())


def test_graphs_on_streams_train_like_the_eager_step(name):
    spec = MODELS[name]
    data, given = prepare(spec, task(name).data, "cuda"), {**spec.defaults, "dropout": 0.0}
    torch.manual_seed(0)
    network = NETWORKS[name](data.shape, given)
    trainers = [Trainer(copy.deepcopy(network), data.train, given, 0, graph) for graph in (False, True, True)]
    for _ in range(2):
        train_epoch(trainers)
    torch.cuda.synchronize()
    eager, *graphed = (evaluate(trainer.average, data.validation) for trainer in trainers)
    assert eager.abs().mean() > 0.05
    # The graph multiplies in TF32.
    assert all((each - eager).abs().mean() < 0.02 * eager.abs().mean() for each in graphed)


def test_a_step_never_waits_for_the_host(name):
    spec = MODELS[name]
    data = prepare(spec, task(name).data, "cuda")
    trainer = Trainer(NETWORKS[name](data.shape, spec.defaults), data.train, spec.defaults, 0, graph=False)
    trainer.shuffle()
    trainer.step()
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.step()
        with pytest.raises(RuntimeError, match="synchroniz"):
            data.train.target.sum().item()
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_a_model_trained_on_the_gpu_forecasts_on_the_cpu(name):
    data = task(name)
    model = fit(data, device="cuda")
    positions = build_model(MODELS[name], model.parameters).predict(model.state, data.data.validation.samples)
    assert model.epoch > 0
    assert data.data.validation.error_km_per_day(positions) == pytest.approx(
        model.validation_km_per_day, rel=0.01
    )
