"""Cubes as the models take them. The training core imports this, so it must not need pydantic or a reader."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from tcsys.core.errors import NoCubes


class NotExtracted(NoCubes):
    """The cubes are not in the store yet, and the caller may not extract them."""

    def __init__(self) -> None:
        super().__init__("its cubes are still to be extracted")


class CubeLayout(TypedDict):
    """What other cubes must share with those that a model was trained on. A saved model stores it."""

    channels: list[str]
    size: int
    step_degrees: float


@dataclass(frozen=True)
class Cubes:
    """m cubes: stacks of square grids, each centred on a storm. Only complete cubes are listed, so there is no NaN.

    storm, time, lead: (m,) each. A cube of an analysis has lead 0 and is centred on the fix at `time`. A cube of
        WRF's fields belongs to the run that starts at `time`, and is centred on that run's storm at `lead` hours.
    file: a .npy of float32 (m, channels, south to north, west to east), which may be larger than memory. It is
        never changed, and its name holds a digest of its contents.
    channels: such as "z500". `step_degrees` is the grid's spacing.
    basis: a label that every forecast made from these must carry, such as "synthetic"; empty for real analyses.
    """

    storm: NDArray[np.str_]
    time: NDArray[np.datetime64]
    lead: NDArray[np.int64]
    file: Path
    channels: tuple[str, ...]
    step_degrees: float
    basis: str = ""

    @property
    def values(self) -> NDArray[np.float32]:
        """The array in `file`, mapped from disk and read-only."""
        return np.asarray(np.load(self.file, mmap_mode="r"))

    @property
    def layout(self) -> CubeLayout:
        return CubeLayout(
            channels=list(self.channels), size=self.values.shape[-1], step_degrees=self.step_degrees
        )
