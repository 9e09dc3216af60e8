"""Load a YAML file into typed, frozen settings, with errors that give the file, line and key."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from tcsys.core.errors import UserError, unknown

MAX_BYTES = 2**20
_MAX_VALUES = 100_000
_NULL = ("", "~", "null")
# Text copied from a web page has these in place of spaces.
_NO_BREAK_SPACE = "\u00a0".encode()
_HINTS = {
    "'\\t'": "indent with spaces, not tabs",
    "'`'": "remove the ``` lines that were copied with the text",
    "mapping values are not allowed": "check the indent, and quote a value that holds ': '",
    "alphabetic or numeric character": "quote a value that starts with * or &",
    "unknown escape character": "put text that has backslashes in single quotes",
}

_Key = tuple[str | int, ...]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key in given:
            if key not in cls.model_fields:
                raise KeyMistake(key, unknown("key", key, cls.model_fields))
        return {
            key: _as_keyword(value, cls.model_fields[key].annotation)
            for key, value in given.items()
            if value is not None
        }


def _as_keyword(value: Any, annotation: Any) -> Any:
    """People write SLURM and FNL in capitals."""
    choices = get_args(annotation) if get_origin(annotation) is Literal else ()
    return value.lower() if isinstance(value, str) and value.lower() in choices else value


class KeyMistake(ValueError):
    """Raised by a check of a whole section, to name the key at fault. Dots lead into subsections."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def resolve(path: str | Path, info: ValidationInfo) -> Path:
    """Expand `~` and variables, and take a relative path from the folder of the file being read."""
    if info.context is None:
        return Path(path)
    # An empty variable would turn $SCRATCH/runs into /runs.
    if unset := [name for name in re.findall(r"\$\{?(\w+)", str(path)) if not os.environ.get(name)]:
        raise ValueError(f"the environment variable {unset[0]} is not set")
    expanded = os.path.expanduser(os.path.expandvars(path))  # noqa: PTH111
    if unexpanded := re.search(r"^~[^/]*|\$\{[^/]*", expanded):
        raise ValueError(f"{unexpanded[0]} cannot be expanded; a path may hold ~, ~USER, $NAME and ${{NAME}}")
    return Path(os.path.normpath(info.context["folder"] / expanded))


LocalPath = Annotated[Path, AfterValidator(resolve)]
# A list of one may be written as its one item.
Several = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)

_Model = TypeVar("_Model", bound=BaseModel)


def load(path: Path, model: type[_Model]) -> _Model:
    """Every scalar reaches `model` as text, so YAML never turns 12:00:00, 0123 or `no` into something else."""
    lines: dict[_Key, int] = {}
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise UserError(f"{path}: larger than the limit of 1 MiB for a settings file")
        root = yaml.compose(data.replace(_NO_BREAK_SPACE, b" "), yaml.BaseLoader)
        given = _plain(root, (), lines) if root else None
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hints = [hint for sign, hint in _HINTS.items() if sign in str(error.problem)]
        raise UserError("; ".join([f"{path}{line}: {error.problem}", *hints])) from None
    except yaml.YAMLError:
        raise UserError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise UserError(f"{path}: nested too deeply") from None
    try:
        return model.model_validate(given or {}, context={"folder": path.absolute().parent})
    except ValidationError as error:
        raise UserError("\n".join(_explain(path, lines, mistake) for mistake in error.errors())) from None


def _plain(node: yaml.Node, at: _Key, lines: dict[_Key, int]) -> Any:
    lines.setdefault(at, node.start_mark.line + 1)
    if len(lines) > _MAX_VALUES:
        raise yaml.MarkedYAMLError(problem=f"more than {_MAX_VALUES} values", problem_mark=node.start_mark)
    if isinstance(node, yaml.ScalarNode):
        return None if not node.style and node.value in _NULL else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, (*at, index), lines) for index, item in enumerate(node.value)]
    mapping: dict[str, Any] = {}
    for key, value in node.value:
        name = str(key.value)
        if name in mapping:
            raise yaml.MarkedYAMLError(
                problem=f"the key {name!r} is given twice", problem_mark=key.start_mark
            )
        lines[*at, name] = key.start_mark.line + 1
        mapping[name] = _plain(value, (*at, name), lines)
    merged = mapping.pop("<<") if isinstance(mapping.get("<<"), dict) else {}
    return merged | mapping


def _explain(path: Path, lines: dict[_Key, int], mistake: Any) -> str:
    key: _Key = mistake["loc"]
    cause = mistake.get("ctx", {}).get("error")
    if isinstance(cause, KeyMistake):
        key = (*key, *cause.key.split("."))
    if mistake["type"] == "missing":
        problem = "this key is required"
    elif mistake["type"] in ("model_type", "dict_type"):
        problem = f"expected `key: value` lines, not {mistake['input']!r:.60}"
    else:
        problem = str(cause) if cause else f"{mistake['msg']}, not {mistake['input']!r:.60}"
    line = next((f", line {lines[key[:n]]}" for n in range(len(key), 0, -1) if key[:n] in lines), "")
    name = ".".join(part for part in key if isinstance(part, str))
    return f"{path}{line}: {name + ': ' if name else ''}{problem}"
