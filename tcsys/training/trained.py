"""A trained model, its folder on disk, and its forecasts. Loading one runs no code from the folder."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.numpy

from tcsys.errors import UserError
from tcsys.models.base import Model, State
from tcsys.models.registry import ModelSpec, Parameters, model_spec
from tcsys.samples.samples import Samples
from tcsys.storage import checksum, read_record, replacing, write_record, write_text

RECORD = "model.json"
_ARRAYS = "weights.safetensors"


def build_model(spec: ModelSpec, parameters: Parameters) -> Model:
    """Only the library that the model needs is imported."""
    if spec.engine == "network":
        from tcsys.training.neural import Neural

        return Neural(spec, parameters)
    if spec.engine == "lightgbm":
        from tcsys.models.trees import BoostedTrees

        return BoostedTrees(spec, parameters)
    from tcsys.models.baselines import Cliper, Persistence

    return {"cliper": Cliper, "persistence": Persistence}[spec.engine](spec, parameters)


@dataclass(frozen=True)
class TrainedModel:
    """`epoch` is the one that validation chose; 0 is untrained. `about` says what it was trained on."""

    name: str
    parameters: Parameters
    leads: tuple[int, ...]
    state: State
    epoch: int
    validation_km_per_day: float
    about: Mapping[str, Any]

    def forecast(self, samples: Samples) -> pd.DataFrame:
        """The forecast table, with the `basis` of the guidance that it learned from, if that had one."""
        positions = build_model(model_spec(self.name), self.parameters).predict(self.state, samples)
        row, column = np.nonzero(~np.isnan(positions[..., 0]))
        table = pd.DataFrame(
            {
                "storm": samples.storm[row],
                "init": samples.init[row],
                "lead": samples.leads[column],
                "model": self.name,
                "lat": positions[row, column, 0],
                "lon": positions[row, column, 1],
            }
        )
        return table.assign(basis=self.about["basis"]) if self.about.get("basis") else table

    def save(self, folder: str | Path) -> None:
        """The record goes last and holds the other files' checksums, so a mix of two saves cannot be loaded."""
        folder = Path(folder)
        texts = {f"{name}.txt": text for name, text in self.state.items() if isinstance(text, str)}
        arrays = {name: np.ascontiguousarray(x) for name, x in self.state.items() if not isinstance(x, str)}
        with replacing(folder / _ARRAYS) as aside:
            aside.write_bytes(safetensors.numpy.save(arrays))
        for name, text in texts.items():
            write_text(folder / name, text)
        record = {key: value for key, value in vars(self).items() if key != "state"}
        write_record(
            folder / RECORD, record | {"files": {name: checksum(folder / name) for name in (_ARRAYS, *texts)}}
        )

    @classmethod
    def load(cls, folder: str | Path) -> "TrainedModel":
        folder = Path(folder)
        record = read_record(folder / RECORD)
        if record is None:
            raise UserError(f"{folder} is not a trained model: it has no {RECORD}")
        state: State = {}
        for name, expected in record.pop("files").items():
            path = folder / Path(name).name
            if not path.is_file() or checksum(path) != expected:
                raise UserError(f"{path} is missing or is not the file that was saved")
            state |= safetensors.numpy.load_file(path) if name == _ARRAYS else {path.stem: path.read_text()}
        return cls(leads=tuple(record.pop("leads")), state=state, **record)
