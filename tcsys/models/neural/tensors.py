"""Arrays as a network's inputs. Cubes are held once, however many samples share them, and need not fit in memory."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tcsys.models.base import State, array

_SAMPLED_CUBES = 500
# The most of a GPU's free memory that one file of cubes may take.
_GPU_SHARE = 0.25


def tensor(values: np.ndarray, device: str) -> Tensor:
    return torch.as_tensor(values, dtype=torch.float32, device=device).contiguous()


def fit_cubes(file: Path, rows: NDArray[np.intp]) -> State:
    """The scaling of the cubes in `rows`: the mean pattern, and the size of each channel's departures from it."""
    used = np.unique(rows)
    cubes = np.load(file, mmap_mode="r")[used[:: -(-len(used) // _SAMPLED_CUBES)]].astype(float)
    pattern = cubes.mean(axis=0)
    level = (cubes - pattern).mean(axis=(2, 3), keepdims=True)
    slope = (cubes - pattern - level).std(axis=(0, 2, 3))[:, None, None]
    level_size = level.std(axis=0)
    return {
        "pattern": pattern,
        "slope_gain": 1 / np.where(slope > 1e-12, slope, np.inf),
        "level_gain": 1 / np.where(level_size > 1e-12, 2 * level_size, np.inf),
    }


class CubeInput:
    """Indexed by samples like a tensor of (n, time, channels, y, x), which is never built whole.

    A cube's level and its slopes are scaled apart, since the slopes steer the storm and the level would drown them.
    """

    def __init__(self, file: Path, rows: NDArray[np.intp], scaling: State, device: str) -> None:
        self._rows, self._stored = torch.as_tensor(rows, device=device), np.load(file, mmap_mode="r")
        self.shape, self.device = (*rows.shape, *self._stored.shape[1:]), self._rows.device
        self.on_disk = (
            device == "cpu" or self._stored.nbytes > _GPU_SHARE * torch.cuda.mem_get_info(device)[0]
        )
        self._pattern, self._slope_gain, self._level_gain = (
            tensor(array(scaling, name), device) for name in ("pattern", "slope_gain", "level_gain")
        )
        if not self.on_disk:
            self._held = torch.empty(self._stored.shape, device=device)
            for start in range(0, len(self._held), _SAMPLED_CUBES):
                some = slice(start, start + _SAMPLED_CUBES)
                self._held[some] = self._scaled(np.array(self._stored[some]))

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, samples: Tensor) -> Tensor:
        rows = self._rows[samples]
        return self._scaled(self._stored[rows.cpu().numpy()]) if self.on_disk else self._held[rows]

    def _scaled(self, values: NDArray[np.float32]) -> Tensor:
        cubes = torch.from_numpy(values).to(self.device).sub_(self._pattern)
        level = cubes.mean((-2, -1), keepdim=True)
        return cubes.mul_(self._slope_gain).add_(level * (self._level_gain - self._slope_gain))


Input = Tensor | CubeInput
