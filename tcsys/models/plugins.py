"""Plug-ins: Python files that add a user's models by calling `tcsys.register`."""

import re
import runpy
import traceback
from dataclasses import replace
from pathlib import Path

from tcsys.core.errors import UserError
from tcsys.models.base import Model
from tcsys.models.registry import MODELS, NETWORK_DEFAULTS
from tcsys.models.spec import ModelSpec, Value

_CORRECTOR_PREFIX = "correct-"


def register(name: str, model: type, **defaults: Value) -> None:
    """Add a model, which can then be trained, swept and scored like any of tcsys's.

    Args:
        name: Lower-case letters, digits and hyphens. A name that begins with "correct-" makes it a corrector,
            and any other a forecaster. It replaces an earlier plug-in of that name.
        model: A subclass of `tcsys.Model` or of `torch.nn.Module`. A module is built as `model(shape, settings)`
            and called as `network(sequence, wide)`, on scaled features of (batch, shape.steps, shape.features)
            and (batch, shape.wide). It gives scaled residuals, (batch, shape.leads, shape.outputs), so an output
            of 0 is persistence or the guidance.
        **defaults: Its settings, which NAME.yaml in a study's `sweep.spaces` can vary. A module also has
            `epochs`, `batch_size`, `learning_rate` and `weight_decay`, whose defaults these may replace.

    Raises:
        UserError: If the name is malformed or belongs to a built-in model, or `model` is neither kind of class.
    """
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name):
        raise UserError(f"a model's name is lower-case letters, digits and hyphens, not {name!r}")
    if name in MODELS and not MODELS[name].is_plugin:
        raise UserError(f"tcsys already has a model called {name}")
    # A network is known by its `forward`, so that registering a `Model` does not import PyTorch.
    if not isinstance(model, type) or not (issubclass(model, Model) or hasattr(model, "forward")):
        raise UserError(f"{name} must be a subclass of tcsys.Model or torch.nn.Module, not {model!r}")
    is_network = not issubclass(model, Model)
    MODELS[name] = ModelSpec(
        name=name,
        load_class=lambda: model,
        corrects=name.startswith(_CORRECTOR_PREFIX),
        defaults=NETWORK_DEFAULTS | defaults if is_network else defaults,
        space=name,
        is_network=is_network,
        is_plugin=True,
    )


def load_plugin(path: Path) -> None:
    """Run a plug-in, and record it as the source of the models that it registers.

    Only a study or an option names a plug-in. A saved model never does, so loading one runs no code.
    """
    if not path.is_file():
        raise UserError(f"{path}: there is no such file")
    specs_before = dict(MODELS)
    try:
        runpy.run_path(str(path))
    except Exception as error:
        raise UserError(f"{_locate_error(error, path)}: {type(error).__name__}: {error}") from None
    new_specs = [spec for name, spec in MODELS.items() if spec is not specs_before.get(name)]
    if not new_specs:
        raise UserError(f"{path} does not call tcsys.register")
    for spec in new_specs:
        MODELS[spec.name] = replace(spec, plugin_file=path)


def _locate_error(error: Exception, plugin: Path) -> str:
    """The plug-in's path, with its innermost line in the traceback if there is one."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename == str(plugin):
            return f"{plugin}, line {frame.lineno}"
    return str(plugin)
