"""What keeps apart the trials that share a process: a CUDA stream for each, and random numbers for each network."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from contextvars import ContextVar

import torch

# PyTorch has this many streams on a GPU, and `torch.cuda.Stream` hands them out in rotation, in use or not.
_POOL_SIZE = 32
_STREAMS_IN_USE: set[torch.cuda.Stream] = set()
_CURRENT_TRIAL: ContextVar["TrialStream"] = ContextVar("trial_stream")


class TrialStream:
    """A CUDA stream that one trial has to itself until `close`, and the graphs of that trial's networks.

    Destroying a graph frees the cuBLAS workspace of its stream, which any other graph there still uses. So a
    stream's graphs all live until it is closed. `captures` says whether graphs may be made on it: they may not if
    none were wanted, or if no stream was free and this is the default one.
    """

    def __init__(self, device: str, graphs: bool = True) -> None:
        self.device = device
        pool = (torch.cuda.Stream(device) for _ in range(_POOL_SIZE))
        free_stream = next((stream for stream in pool if stream not in _STREAMS_IN_USE), None)
        self.captures = graphs and free_stream is not None
        self.cuda_stream = torch.cuda.default_stream(device) if free_stream is None else free_stream
        self._graphs: list[torch.cuda.CUDAGraph] = []
        _STREAMS_IN_USE.add(self.cuda_stream)

    @contextmanager
    def as_current_trial(self) -> Iterator[None]:
        """Within the block, `stream_for_fit` gives this stream."""
        token = _CURRENT_TRIAL.set(self)
        try:
            yield
        finally:
            _CURRENT_TRIAL.reset(token)

    def capture(self, work: Callable[[], None]) -> torch.cuda.CUDAGraph:
        """Record the GPU's part of `work` without doing it."""
        graph = torch.cuda.CUDAGraph()
        self._graphs.append(graph)
        with torch.cuda.graph(graph, stream=self.cuda_stream):
            work()
        return graph

    def close(self) -> None:
        """Wait for the stream's work, destroy its graphs, and let another trial have it."""
        self.cuda_stream.synchronize()
        while self._graphs:
            self._graphs.pop().reset()
        _STREAMS_IN_USE.discard(self.cuda_stream)


def stream_for_fit(device: str) -> AbstractContextManager[TrialStream | None]:
    """The stream on which to train a network: its trial's, or outside a trial one for the block. A CPU has none."""
    if device == "cpu":
        return nullcontext()
    if trial_stream := _CURRENT_TRIAL.get(None):
        return nullcontext(trial_stream)
    return closing(TrialStream(device))


class RandomStream:
    """The random numbers that follow `torch.manual_seed(seed)`, whatever else the process draws in between.

    Dropout and the layers' initial weights take no generator, so `active` swaps the states of the global ones.
    """

    def __init__(self, seed: int, gpu: str | None) -> None:
        self._cpu_state = torch.Generator().manual_seed(seed).get_state()
        self._gpu_generator = torch.Generator(gpu).manual_seed(seed) if gpu else None

    @contextmanager
    def active(self) -> Iterator[None]:
        with ExitStack() as restore:
            restore.callback(torch.set_rng_state, torch.get_rng_state())
            torch.set_rng_state(self._cpu_state)
            if self._gpu_generator is not None:
                # This swaps the state itself and not its value, so a graph goes on drawing from the one that it was
                # captured with. In older PyTorch, graphs of one state would also race for its offset.
                index = torch.cuda.current_device()
                default = torch.cuda.default_generators[index]
                restore.callback(default.graphsafe_set_state, default.graphsafe_get_state())
                default.graphsafe_set_state(self._gpu_generator)
            yield
            self._cpu_state = torch.get_rng_state()
