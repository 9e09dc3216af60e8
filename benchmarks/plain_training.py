"""The baseline of the sweep benchmarks: tcsys's networks, loss and schedule in an ordinary PyTorch loop."""

import torch
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader, TensorDataset

from tcsys.models.neural.loop import distance_loss, evaluate, learning_rate_schedule
from tcsys.models.targets import TargetTransform
from tcsys.models.trained import build_model

# As in tcsys's loop.
MIN_STEPS_PER_EPOCH = 10
MAX_GRADIENT_NORM = 1.0


class PlainTrainer:
    """Trains on a training set that it has turned into whole tensors, once for all trials."""

    def __init__(self, training_set, device):
        self.spec = training_set.spec
        self.data = training_set.data
        prepared = build_model(self.spec, self.spec.defaults).prepare(self.data, device)
        self.inputs = whole_tensors(prepared.train.inputs, device)
        self.validation_inputs = whole_tensors(prepared.validation, device)
        self.target = prepared.train.target
        self.weight = prepared.train.weight
        self.transform = TargetTransform(self.data.validation.samples, self.spec.corrects, prepared.state)

    def epochs(self, parameters, loader):
        """Yield the validation error after each epoch. With `loader`, the batches come from a DataLoader."""
        torch.manual_seed(0)
        device = self.target.device
        model = build_model(self.spec, parameters)
        network = model.build_network(self.inputs, self.data.train.samples).to(device)
        batch_size = min(parameters["batch_size"], len(self.target) // MIN_STEPS_PER_EPOCH)
        steps_per_epoch = len(self.target) // batch_size
        update_average = get_ema_multi_avg_fn(decay=1 - 2 / steps_per_epoch)
        average = AveragedModel(network, device, multi_avg_fn=update_average).eval()
        optimiser = torch.optim.AdamW(
            network.parameters(), parameters["learning_rate"], weight_decay=parameters["weight_decay"]
        )
        # The scheduler asks for one more value after the last step.
        rate_factors = [*learning_rate_schedule(steps_per_epoch * parameters["epochs"]).tolist(), 0]
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: rate_factors[step])
        for _ in range(parameters["epochs"]):
            for *inputs, target, weight in self._batches(batch_size, loader):
                optimiser.zero_grad()
                distance_loss(network(*inputs), target, weight).backward()
                torch.nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM)
                optimiser.step()
                scheduler.step()
                average.update_parameters(network)
            outputs = evaluate(average, self.validation_inputs).cpu().numpy()
            yield self.data.validation.error_km_per_day(self.transform.to_forecast(outputs))

    def _batches(self, batch_size, loader):
        """One epoch's full batches in a random order, from a DataLoader or by indexing on the device."""
        tensors = (*self.inputs, self.target, self.weight)
        if loader:
            yield from DataLoader(TensorDataset(*tensors), batch_size, shuffle=True, drop_last=True)
            return
        order = torch.randperm(len(self.target), device=self.target.device)
        for rows in order.split(batch_size):
            if len(rows) == batch_size:
                yield [tensor[rows] for tensor in tensors]


def whole_tensors(inputs, device):
    """A `CubeInput` becomes a tensor when it is indexed."""
    return [x[torch.arange(len(x), device=device)] for x in inputs]
