"""The version of tcsys, and those of the libraries that a model was trained with."""

import sys

VERSION = "0.2.0.dev0"

# Each learning library's name as it is installed, by the name under which it is imported.
LEARNING_LIBRARIES = {
    "torch": "torch",
    "sklearn": "scikit-learn",
    "lightgbm": "lightgbm",
    "xgboost": "xgboost-cpu",
}


def loaded_versions() -> dict[str, str]:
    """The versions of tcsys, NumPy and each learning library that this process has imported."""
    versions = {"tcsys": VERSION}
    for module, library in ({"numpy": "numpy"} | LEARNING_LIBRARIES).items():
        if module in sys.modules:
            versions[library] = str(sys.modules[module].__version__)
    return versions
