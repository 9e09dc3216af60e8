"""A user's own models, from a Python file that calls `tcsys.register`."""

import re
import runpy
import traceback
from dataclasses import replace
from pathlib import Path

from tcsys.core.errors import UserError
from tcsys.models.base import Model
from tcsys.models.registry import MODELS, NETWORK_DEFAULTS, NEURAL, ModelSpec, Value


def register(name: str, model: type, **defaults: Value) -> None:
    """Add a `tcsys.Model` class, or a PyTorch module built as `model(shape, settings)`, under `name`.

    A name that begins with "correct-" makes it a corrector. `defaults` are the settings that a sweep can vary.
    """
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name):
        raise UserError(f"a model's name is lower-case letters, digits and hyphens, not {name!r}")
    if name in MODELS and not MODELS[name].own:
        raise UserError(f"tcsys already has a model called {name}")
    if not (isinstance(model, type) and (issubclass(model, Model) or hasattr(model, "forward"))):
        raise UserError(f"{name} must be a subclass of tcsys.Model or torch.nn.Module, not {model!r}")
    if issubclass(model, Model):
        MODELS[name] = ModelSpec(name, "", name, defaults, own=model)
    else:
        MODELS[name] = ModelSpec(name, NEURAL, name, NETWORK_DEFAULTS | defaults, own=model)


def load_plugin(path: Path) -> None:
    """Run the file. Only a study or an option names one: a saved model never does."""
    if not path.is_file():
        raise UserError(f"{path}: there is no such file")
    before = dict(MODELS)
    try:
        runpy.run_path(str(path))
    except Exception as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        raise UserError(
            f"{path}{f', line {lines[-1]}' if lines else ''}: {type(error).__name__}: {error}"
        ) from None
    if not (added := [spec for name, spec in MODELS.items() if spec is not before.get(name)]):
        raise UserError(f"{path} does not call tcsys.register")
    MODELS.update({spec.name: replace(spec, source=path) for spec in added})
