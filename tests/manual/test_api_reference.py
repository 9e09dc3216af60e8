"""docs/api.md has every public name, with the parameters and defaults that it really has."""

import inspect
import re
from pathlib import Path

import pytest

import tcsys

REFERENCE = (Path(__file__).parents[2] / "docs" / "api.md").read_text()
# A name's section is headed by the name and, if users call it, its parameters.
SECTION = re.compile(r"^### `([\w.]+)(\(.*?\))?`\n(.*?)(?=^##|\Z)", re.M | re.S)
SIGNATURES = {name: signature for name, signature, _ in SECTION.findall(REFERENCE)}
DESCRIPTIONS = {name: text for name, _, text in SECTION.findall(REFERENCE)}

PUBLIC_NAMES = [name for name in dir(tcsys) if not name.startswith("_")]
BUILT_BY_TCSYS = {"Model", "TrainedModel", "UserError"}
# TrainedModel's other methods serve tcsys's own packages, and take types that are not public.
TRAINED_MODEL_METHODS = ["TrainedModel.save", "TrainedModel.load"]


def public_methods(class_name):
    methods = inspect.getmembers(getattr(tcsys, class_name), callable)
    return [f"{class_name}.{name}" for name, _ in methods if not name.startswith("_")]


def look_up(name):
    found = tcsys
    for part in name.split("."):
        found = getattr(found, part)
    return found


def true_signature(name):
    """The signature as a caller writes it: without `self` or annotations."""
    parameters = inspect.signature(look_up(name)).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return inspect.Signature(bare)


def test_the_reference_has_every_public_name_and_no_other():
    methods = [*public_methods("Study"), *public_methods("Model"), *TRAINED_MODEL_METHODS]
    assert set(SIGNATURES) == {*PUBLIC_NAMES, *methods}


@pytest.mark.parametrize("name", sorted(set(SIGNATURES) - BUILT_BY_TCSYS))
def test_each_parameter_is_shown_and_explained(name):
    signature = true_signature(name)
    assert SIGNATURES[name] == str(signature)
    for parameter in signature.parameters:
        assert f"`{parameter}`" in DESCRIPTIONS[name]


def test_a_trained_model_has_the_attributes_that_are_listed():
    first_cells = re.findall(r"^\| (`.*?`) \|", DESCRIPTIONS["TrainedModel"], re.M)
    listed = set(re.findall(r"\w+", " ".join(first_cells)))
    assert "leads" in listed
    assert listed <= set(inspect.get_annotations(tcsys.TrainedModel))
