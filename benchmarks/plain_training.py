"""The baseline of the sweep benchmarks: tcsys's networks, loss and schedule in an ordinary PyTorch loop."""

import torch
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader, TensorDataset

from tcsys.models.neural.loop import distance_loss, evaluate, warm_cosine
from tcsys.models.targets import TargetTransform
from tcsys.models.trained import build_model


class Plain:
    """A task's samples as whole tensors, made once."""

    def __init__(self, task, device):
        model = build_model(task.spec, task.spec.defaults)
        (inputs, target, weight), held, state = model.prepare(task.data, device)
        self.inputs, self.held = (
            [x[torch.arange(len(x), device=device)] for x in part] for part in (inputs, held)
        )
        self.spec, self.data, self.target, self.weight = task.spec, task.data, target, weight
        self.frame = TargetTransform(task.data.validation.samples, task.spec.corrects, state)

    def epochs(self, given, loader):
        """Yield the validation error after each epoch. Batches come from a DataLoader, or by indexing on the device."""
        torch.manual_seed(0)
        device, count, tensors = (
            self.target.device,
            len(self.target),
            (*self.inputs, self.target, self.weight),
        )
        network = build_model(self.spec, given).network(self.inputs, self.data.train.samples).to(device)
        batch = min(given["batch_size"], count // 10)
        steps = count // batch
        average = AveragedModel(network, device, multi_avg_fn=get_ema_multi_avg_fn(1 - 2 / steps)).eval()
        optimiser = torch.optim.AdamW(
            network.parameters(), given["learning_rate"], weight_decay=given["weight_decay"]
        )
        shares = [*warm_cosine(steps * given["epochs"]).tolist(), 0]
        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, shares.__getitem__)
        for _ in range(given["epochs"]):
            if loader:
                batches = DataLoader(TensorDataset(*tensors), batch, shuffle=True, drop_last=True)
            else:
                order = torch.randperm(count, device=device)[: steps * batch].split(batch)
                batches = ([x[rows] for x in tensors] for rows in order)
            for *inputs, target, weight in batches:
                optimiser.zero_grad()
                distance_loss(network(*inputs), target, weight).backward()
                torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
                optimiser.step()
                schedule.step()
                average.update_parameters(network)
            forecast = self.frame.forecast(evaluate(average, self.held).cpu().numpy())
            yield self.data.validation.error_km_per_day(forecast)
