"""A stand-in for a GPU, which does its arithmetic on the CPU. It shows that tcsys keeps CUDA's rules, and no more.

The rules are those of PyTorch's source:

- `torch.cuda.Stream` hands out 32 streams in rotation (c10/cuda/CUDAStream.h).
- A capture does no work, and cannot read a value back. A replay runs the same kernels on the same memory.
- Destroying a graph frees its stream's cuBLAS workspace, so another graph there then meets an illegal address.
- Graphs that share a generator's state share its offset (CUDAGeneratorImpl.cpp).
- After an illegal address, every call fails.
"""

import os
from contextlib import ExitStack, contextmanager, nullcontext
from itertools import cycle
from pathlib import Path
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from tcsys.sweep import gpu_faults

# tcsys takes any device but "cpu" for a GPU.
DEVICE = "cpu:0"
SITECUSTOMIZE = """
import sys

def install(event, arguments):
    if event == "import" and arguments[0] == "tcsys.sweep.sharing":
        import stand_in_gpu

        stand_in_gpu.install_for_good()

sys.addaudithook(install)
"""


class _Recorder(TorchDispatchMode):
    """Runs operations to learn their results' memory, and keeps what is needed to undo their writes."""

    def __init__(self):
        super().__init__()
        self.kernels = []
        self.overwritten = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if operation is torch.ops.aten._local_scalar_dense.default:
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
        if operation.namespace != "aten" or operation.is_view or torch.Tag.inplace_view in operation.tags:
            return operation(*args, **kwargs)
        # A tensor's shape may be changed later, in place, so the record holds its own views.
        own_args, own_kwargs = tree_map_only(torch.Tensor, torch.detach, (args, kwargs))
        for parameter, value in zip(operation._schema.arguments, own_args, strict=False):
            if parameter.is_write:
                self.overwritten += [(tensor, tensor.clone()) for tensor in tree_leaves(value)]
        result = operation(*args, **kwargs)
        outputs = tree_leaves(tree_map_only(torch.Tensor, torch.detach, result))
        self.kernels.append((operation, own_args, own_kwargs, outputs))
        return result


class _Stream:
    def __init__(self, gpu):
        self.synchronize = gpu.synchronize
        self.graphs = []

    def wait_stream(self, other):
        pass

    def query(self):
        self.synchronize()
        return True


class _Graph:
    def __init__(self, gpu):
        self._gpu = gpu
        self.kernels = []
        self.stream = None
        self.random_state = None
        self.has_workspace = True

    @torch.no_grad()
    def replay(self):
        if not self.has_workspace:
            self._gpu.is_lost = True
        self._gpu.synchronize()
        self._gpu.replays += 1
        for operation, args, kwargs, outputs in self.kernels if self._gpu.graphs_work else ():
            for output, result in zip(outputs, tree_leaves(operation(*args, **kwargs)), strict=True):
                if output is not None and output.data_ptr() != result.data_ptr():
                    output.copy_(result)

    def reset(self):
        for graph in self.stream.graphs:
            graph.has_workspace = False
        self.stream.graphs.remove(self)


class StandInGpu:
    """Set `is_lost` for an illegal address. Without `graphs_work`, a replay silently does nothing."""

    def __init__(self, graphs_work=True):
        self.graphs_work = graphs_work
        self.is_lost = False
        self.replays = 0
        self.streams = [_Stream(self) for _ in range(32)]
        self._default_stream = _Stream(self)
        self._random_state = object()

    def synchronize(self):
        if self.is_lost:
            raise RuntimeError("CUDA error: an illegal memory access was encountered")

    def graphsafe_get_state(self):
        return self._random_state

    def graphsafe_set_state(self, state):
        self._random_state = state

    def live_graphs(self):
        return [graph for stream in self.streams for graph in stream.graphs]

    @contextmanager
    def installed(self):
        rotation = cycle(self.streams)
        with (
            patch.object(gpu_faults, "DEVICE", DEVICE),
            # oneDNN's LSTM keeps its own memory, which a replay cannot reach.
            torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
            patch("torch.set_float32_matmul_precision"),
            patch.multiple(
                torch.cuda,
                Stream=lambda device: next(rotation),
                CUDAGraph=lambda: _Graph(self),
                graph=self._capture,
                stream=nullcontext,
                current_stream=lambda device: self._default_stream,
                default_stream=lambda device: self._default_stream,
                synchronize=self.synchronize,
                current_device=lambda: 0,
                default_generators=[self],
                mem_get_info=lambda device: (2**33, 2**33),
                get_device_name=lambda: "a stand-in",
            ),
        ):
            yield self

    @contextmanager
    def _capture(self, graph, stream):
        assert stream is not self._default_stream
        assert all(other.random_state is not self._random_state for other in self.live_graphs())
        graph.stream = stream
        graph.random_state = self._random_state
        stream.graphs.append(graph)
        with torch.random.fork_rng(devices=[]), _Recorder() as recorder:
            yield
        for tensor, values in reversed(recorder.overwritten):
            tensor.copy_(values)
        graph.kernels = recorder.kernels


_FOR_GOOD = ExitStack()
INSTALLED = []


def install_for_good():
    gpu = StandInGpu(graphs_work=False)
    INSTALLED.append(_FOR_GOOD.enter_context(gpu.installed()))


def use_in_child_processes(monkeypatch):
    """Give a stand-in whose graphs do not work to each process of this test that comes to train trials."""
    folder = Path("stand-in").absolute()
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(SITECUSTOMIZE)
    paths = os.pathsep.join([str(folder), str(Path(__file__).parent)])
    monkeypatch.setenv("PYTHONPATH", paths, prepend=os.pathsep)
