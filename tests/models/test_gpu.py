"""The CUDA graph must train as the eager step does. The tracks are synthetic."""

import asyncio
from contextlib import nullcontext
from functools import partial
from itertools import zip_longest

import numpy as np
import pytest
import stand_in_gpu
import torch
from support import steered, synthetic_tracks

from tcsys.models.api import fit_epochs, fit_seeds
from tcsys.models.base import Compute
from tcsys.models.inputs import ModelInputs, make_training_set
from tcsys.models.neural import tensors
from tcsys.models.neural.loop import Trainer, evaluate
from tcsys.models.neural.streams import TrialStream, stream_for_fit
from tcsys.models.registry import MODELS
from tcsys.models.trained import build_model
from tcsys.samples.extras import ANALYSES
from tcsys.sweep.sharing import SharedDevice

NETWORKS = [name for name, spec in MODELS.items() if spec.is_network]
# Two networks take each test that they can without a GPU, so that the tests are kept working.
STAND_IN = stand_in_gpu.DEVICE
ON_CPU = [("gru", "cpu"), pytest.param("correct-convgru-wdl", "cpu", marks=pytest.mark.slow)]
ON_STAND_IN = [("gru", STAND_IN), pytest.param("correct-convgru-wdl", STAND_IN, marks=pytest.mark.slow)]
ON_GPU = [pytest.param(name, "cuda", marks=pytest.mark.needs("gpu")) for name in NETWORKS]


@pytest.fixture
def device(request):
    with stand_in_gpu.StandInGpu().installed() if request.param == STAND_IN else nullcontext():
        yield request.param


def synthetic_training_set(name):
    spec = MODELS[name]
    if spec.corrects:
        tracks, guidance, cubes = steered("cubes.npy", size=7)
        inputs = ModelInputs(tracks, guidance, ["unswept"], {ANALYSES: cubes})
    else:
        inputs = ModelInputs(synthetic_tracks(per_season=4))
    return make_training_set(spec, inputs, spec.leads())


def prepare_network(name, device):
    """What builds a network with dropout, its data on the device, and its settings."""
    spec = MODELS[name]
    model = build_model(spec, {**spec.defaults, "dropout": 0.2})
    data = synthetic_training_set(name).data
    prepared = model.prepare(data, device)
    return partial(model.build_network, prepared.train.inputs, data.train.samples), prepared, model.parameters


@pytest.mark.parametrize(("name", "device"), [*ON_STAND_IN, *ON_GPU], indirect=["device"])
def test_graphs_on_streams_train_like_the_eager_step(name, device):
    build_network, data, parameters = prepare_network(name, device)
    streams = [TrialStream(device, graphs) for graphs in (False, True, True)]
    trainers = [Trainer(build_network, data.train, parameters, 0, stream) for stream in streams]
    for _ in range(2):
        # The trainers take their steps in turn.
        list(zip_longest(*(trainer.epoch() for trainer in trainers)))
    eager_output, *graph_outputs = (evaluate(trainer.average, data.validation) for trainer in trainers)
    for stream in streams:
        stream.close()
    output_size = eager_output.abs().mean()
    assert output_size > 0.005
    for output in graph_outputs:
        tolerance = 0.02 if device == "cuda" else 0
        assert (output - eager_output).abs().mean() <= tolerance * output_size


@pytest.mark.parametrize(("name", "device"), [*ON_CPU, *ON_GPU])
def test_trials_that_share_a_device_end_as_they_do_alone(name, device):
    compute = Compute(device, threads=1)
    shared_device = SharedDevice(compute)
    training_set = synthetic_training_set(name)
    defaults = {**training_set.spec.defaults, "dropout": 0.2, "epochs": 2}
    trials = [defaults | {"batch_size": 8}, defaults | {"batch_size": 64}]
    finishing_order = []

    async def run_shared(number):
        shared_device.start(number, training_set, trials[number], number)
        await shared_device.run_epoch(number)
        best = await shared_device.run_epoch(number)
        finishing_order.append(number)
        shared_device.drop(number)
        return best

    async def run_both():
        return await asyncio.gather(run_shared(0), run_shared(1))

    for number, shared in enumerate(asyncio.run(run_both())):
        *_, alone = fit_epochs(training_set, trials[number], number, compute)
        assert shared.validation_km_per_day == pytest.approx(alone.validation_km_per_day, rel=0.02)
        # A GPU's sums vary in their order, but on the CPU every weight is the same to the last bit.
        if device == "cpu":
            np.testing.assert_equal(shared.state, alone.state)
    # The one with fewer steps started second, and did not wait for the first.
    assert finishing_order == [1, 0]


@pytest.mark.parametrize(
    "device", [STAND_IN, pytest.param("cuda", marks=pytest.mark.needs("gpu"))], indirect=True
)
def test_cubes_too_large_for_the_gpu_stay_on_disk(device, monkeypatch):
    monkeypatch.setattr(tensors, "_GPU_SHARE", 0)
    build_network, data, parameters = prepare_network("correct-convlstm-wdl", device)
    assert data.train.inputs[-1].on_disk
    with stream_for_fit(device) as stream:
        trainer = Trainer(build_network, data.train, parameters, 0, stream)
        list(trainer.epoch())
    assert evaluate(trainer.average, data.validation).abs().mean() > 0


@pytest.mark.needs("gpu")
@pytest.mark.parametrize("name", NETWORKS)
def test_a_step_never_waits_for_the_host(name):
    build_network, data, parameters = prepare_network(name, "cuda")
    stream = TrialStream("cuda", graphs=False)
    steps = Trainer(build_network, data.train, parameters, 0, stream).epoch()
    next(steps)
    torch.cuda.set_sync_debug_mode("error")
    try:
        next(steps)
        with pytest.raises(RuntimeError, match="synchroniz"):
            data.train.target.sum().item()
    finally:
        torch.cuda.set_sync_debug_mode("default")
        stream.close()


@pytest.mark.needs("gpu")
@pytest.mark.parametrize("name", NETWORKS)
def test_a_model_trained_on_the_gpu_forecasts_on_the_cpu(name):
    training_set = synthetic_training_set(name)
    model = fit_seeds(training_set, seeds=1, device="cuda")
    validation = training_set.data.validation
    error = validation.error_km_per_day(model.by_seed(validation.samples)[0])
    assert error == pytest.approx(model.fits[0].validation_km_per_day, rel=0.01)
