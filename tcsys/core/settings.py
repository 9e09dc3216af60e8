"""Load a YAML file into typed, frozen settings, with errors that give the file, line and key."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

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
from pydantic_core import ErrorDetails

from tcsys.core.errors import UserError, describe_unknown

_MAX_FILE_BYTES = 2**20
# YAML's aliases can make a small file into billions of values.
_MAX_VALUES = 100_000
_NULL_SPELLINGS = ("", "~", "null")
_MERGE_KEY = "<<"
# Text copied from a web page has these in place of spaces.
_NO_BREAK_SPACE = "\u00a0".encode()
# What to do about a syntax error, by a piece of PyYAML's message.
_SYNTAX_HINTS = {
    "'\\t'": "indent with spaces, not tabs",
    "'`'": "remove the ``` lines that were copied with the text",
    "mapping values are not allowed": "check the indent, and quote a value that holds ': '",
    "alphabetic or numeric character": "quote a value that starts with * or &",
    "unknown escape character": "put text that has backslashes in single quotes",
}

# The keys and list indices that lead to a value, such as ("wrf", "members", 0, "name").
_KeyPath = tuple[str | int, ...]
_LineNumbers = dict[_KeyPath, int]


class KeyMistake(ValueError):
    """Raised by a check of a whole section, to name the key at fault. Dots in `key` lead into subsections."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class Settings(BaseModel):
    """A section of a settings file. An unknown key is refused, and a key with no value keeps its default."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        values = {}
        for key, value in given.items():
            if key not in cls.model_fields:
                raise KeyMistake(key, describe_unknown("key", key, cls.model_fields))
            if value is not None:
                values[key] = _lower_case_if_choice(value, cls.model_fields[key].annotation)
        return values


def _lower_case_if_choice(value: Any, annotation: Any) -> Any:
    """Accept a Literal's choices in any case, since people write SLURM and FNL in capitals."""
    choices = get_args(annotation) if get_origin(annotation) is Literal else ()
    if isinstance(value, str) and value.lower() in choices:
        return value.lower()
    return value


def resolve_path(path: str | Path, info: ValidationInfo) -> Path:
    """Expand `~` and variables, and take a relative path from the folder of the file being read.

    A path that does not come from a file is left as it is.
    """
    if info.context is None:
        return Path(path)
    for variable in re.findall(r"\$\{?(\w+)", str(path)):
        # An empty variable is refused too, since it would turn $SCRATCH/runs into /runs.
        if not os.environ.get(variable):
            raise ValueError(f"the environment variable {variable} is not set")
    expanded = os.path.expanduser(os.path.expandvars(path))  # noqa: PTH111
    if unexpanded := re.search(r"^~[^/]*|\$\{[^/]*", expanded):
        raise ValueError(f"{unexpanded[0]} cannot be expanded; a path may hold ~, ~USER, $NAME and ${{NAME}}")
    return Path(os.path.normpath(info.context["folder"] / expanded))


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


LocalPath = Annotated[Path, AfterValidator(resolve_path)]
# Annotates a list, so that a list of one may be written as its one item.
OneOrMany = BeforeValidator(_as_list)


def load_settings[Schema: BaseModel](path: Path, schema: type[Schema]) -> Schema:
    """Read a YAML file as an instance of `schema`. Raises UserError, with a line for each mistake.

    Every scalar reaches `schema` as text, so YAML never turns 12:00:00, 0123 or `no` into something else.
    """
    given, line_numbers = _read_yaml(path)
    try:
        return schema.model_validate(given or {}, context={"folder": path.absolute().parent})
    except ValidationError as error:
        messages = [_explain_mistake(path, line_numbers, mistake) for mistake in error.errors()]
        raise UserError("\n".join(messages)) from None


def _read_yaml(path: Path) -> tuple[Any, _LineNumbers]:
    """The file as dicts, lists, text and None, and the line of each value."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    if len(data) > _MAX_FILE_BYTES:
        raise UserError(f"{path}: larger than the limit of 1 MiB for a settings file")
    line_numbers: _LineNumbers = {}
    try:
        root = yaml.compose(data.replace(_NO_BREAK_SPACE, b" "), yaml.BaseLoader)
        given = _convert_node(root, (), line_numbers) if root else None
    except yaml.MarkedYAMLError as error:
        raise UserError(_explain_syntax_error(path, error)) from None
    except yaml.YAMLError:
        raise UserError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise UserError(f"{path}: nested too deeply") from None
    return given, line_numbers


def _convert_node(node: yaml.Node, key_path: _KeyPath, line_numbers: _LineNumbers) -> Any:
    """The node as dicts, lists, text and None. The line of each value in it is added to `line_numbers`."""
    line_numbers.setdefault(key_path, node.start_mark.line + 1)
    if len(line_numbers) > _MAX_VALUES:
        raise yaml.MarkedYAMLError(problem=f"more than {_MAX_VALUES} values", problem_mark=node.start_mark)
    if isinstance(node, yaml.ScalarNode):
        is_null = not node.style and node.value in _NULL_SPELLINGS
        return None if is_null else node.value
    if isinstance(node, yaml.SequenceNode):
        return [
            _convert_node(item, (*key_path, index), line_numbers) for index, item in enumerate(node.value)
        ]
    mapping: dict[str, Any] = {}
    for key_node, value_node in node.value:
        key = str(key_node.value)
        if key in mapping:
            raise yaml.MarkedYAMLError(
                problem=f"the key {key!r} is given twice", problem_mark=key_node.start_mark
            )
        child_path = (*key_path, key)
        line_numbers[child_path] = key_node.start_mark.line + 1
        mapping[key] = _convert_node(value_node, child_path, line_numbers)
    if isinstance(mapping.get(_MERGE_KEY), dict):
        inherited = mapping.pop(_MERGE_KEY)
        return inherited | mapping
    return mapping


def _explain_syntax_error(path: Path, error: yaml.MarkedYAMLError) -> str:
    where = f"{path}, line {error.problem_mark.line + 1}" if error.problem_mark else str(path)
    hints = [hint for fragment, hint in _SYNTAX_HINTS.items() if fragment in str(error.problem)]
    return "; ".join([f"{where}: {error.problem}", *hints])


def _explain_mistake(path: Path, line_numbers: _LineNumbers, mistake: ErrorDetails) -> str:
    """One of pydantic's errors, as "FILE, line N: SECTION.KEY: PROBLEM"."""
    key_path = mistake["loc"]
    cause = mistake.get("ctx", {}).get("error")
    if isinstance(cause, KeyMistake):
        key_path = (*key_path, *cause.key.split("."))
    if mistake["type"] == "missing":
        problem = "this key is required"
    elif mistake["type"] in ("model_type", "dict_type"):
        problem = f"expected `key: value` lines, not {mistake['input']!r:.60}"
    elif cause:
        problem = str(cause)
    else:
        problem = f"{mistake['msg']}, not {mistake['input']!r:.60}"
    line = _nearest_line(key_path, line_numbers)
    where = f"{path}, line {line}" if line else str(path)
    dotted_key = ".".join(part for part in key_path if isinstance(part, str))
    return f"{where}: {dotted_key}: {problem}" if dotted_key else f"{where}: {problem}"


def _nearest_line(key_path: _KeyPath, line_numbers: _LineNumbers) -> int | None:
    """The line of this key or, if the file lacks it, of the innermost section that should hold it."""
    while key_path:
        if key_path in line_numbers:
            return line_numbers[key_path]
        key_path = key_path[:-1]
    return None
