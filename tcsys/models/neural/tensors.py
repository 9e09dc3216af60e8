"""Arrays as a network's inputs. Cubes are held once, however many samples share them, and need not fit in memory."""

import math
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tcsys.models.base import State, get_array

# The most cubes that are read at once, to measure their scaling or to copy them to a GPU.
_MAX_CUBES_AT_ONCE = 500
# The most of a GPU's free memory that one file of cubes may take.
_GPU_SHARE = 0.25
# A channel with no more standard deviation than this is taken as constant, and scaled to 0.
_MIN_SPREAD = 1e-12


def to_tensor(values: np.ndarray, device: str) -> Tensor:
    return torch.as_tensor(values, dtype=torch.float32, device=device).contiguous()


def fit_cube_scaling(file: Path, rows: NDArray[np.intp]) -> State:
    """Measure the scaling that `CubeInput` applies, on an evenly spaced subset of the cubes in `rows`.

    "pattern" is the mean cube. A cube's anomaly from it is, in each channel, a *level*, which is the mean over the
    grid, plus *slopes*, which are the rest. "level_gain" and "slope_gain" scale the two, by channel.
    """
    used_rows = np.unique(rows)
    stride = math.ceil(len(used_rows) / _MAX_CUBES_AT_ONCE)
    cubes = np.load(file, mmap_mode="r")[used_rows[::stride]].astype(float)
    pattern = cubes.mean(axis=0)
    anomaly = cubes - pattern
    level = anomaly.mean(axis=(2, 3), keepdims=True)
    slope_spread = (anomaly - level).std(axis=(0, 2, 3))[:, None, None]
    level_spread = level.std(axis=0)
    return {
        "pattern": pattern,
        "slope_gain": 1 / np.where(slope_spread > _MIN_SPREAD, slope_spread, np.inf),
        "level_gain": 1 / np.where(level_spread > _MIN_SPREAD, 2 * level_spread, np.inf),
    }


class CubeInput:
    """Scaled cubes, indexed by samples like a tensor of (n, time, channels, y, x), which is never built whole.

    `rows`, (n, time), are the samples' rows in `file`. The cubes are copied to a GPU that has room for them, and
    are otherwise read from disk for each batch. A cube's level and its slopes are scaled apart, since the slopes
    steer the storm and are far smaller than the changes of level.
    """

    def __init__(self, file: Path, rows: NDArray[np.intp], scaling: State, device: str) -> None:
        self._rows = torch.as_tensor(rows, device=device)
        self._mapped_file = np.load(file, mmap_mode="r")
        self.shape = (*rows.shape, *self._mapped_file.shape[1:])
        self.device = self._rows.device
        self.on_disk = device == "cpu" or self._mapped_file.nbytes > _GPU_SHARE * _free_gpu_bytes(device)
        self._pattern = to_tensor(get_array(scaling, "pattern"), device)
        self._slope_gain = to_tensor(get_array(scaling, "slope_gain"), device)
        self._level_gain = to_tensor(get_array(scaling, "level_gain"), device)
        if not self.on_disk:
            self._gpu_cubes = torch.empty(self._mapped_file.shape, device=device)
            for start in range(0, len(self._gpu_cubes), _MAX_CUBES_AT_ONCE):
                chunk = slice(start, start + _MAX_CUBES_AT_ONCE)
                self._gpu_cubes[chunk] = self._scale(np.array(self._mapped_file[chunk]))

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, samples: Tensor) -> Tensor:
        rows = self._rows[samples]
        if self.on_disk:
            return self._scale(self._mapped_file[rows.cpu().numpy()])
        return self._gpu_cubes[rows]

    def _scale(self, values: NDArray[np.float32]) -> Tensor:
        """slopes * slope_gain + level * level_gain, computed in place, so `values` may be overwritten."""
        anomaly = torch.from_numpy(values).to(self.device).sub_(self._pattern)
        level = anomaly.mean((-2, -1), keepdim=True)
        return anomaly.mul_(self._slope_gain).add_(level * (self._level_gain - self._slope_gain))


NetworkInput = Tensor | CubeInput


def _free_gpu_bytes(device: str) -> int:
    free_bytes, _ = torch.cuda.mem_get_info(device)
    return free_bytes
