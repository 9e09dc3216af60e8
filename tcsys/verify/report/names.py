"""The models' names as a paper would print them. Commands and CSV files keep the names that a user types."""

from collections import Counter
from collections.abc import Iterable, Mapping

from tcsys.verify.basis import BasisLabels
from tcsys.verify.rules import NO_FALLBACK_SUFFIX, STUDY_SEPARATOR

_WHOLE_NAMES = {"wrf": "WRF", "wrf-mean": "WRF mean", "mean-of-aids": "Mean of aids"}
# The parts of the built-in models' names, as they are printed.
_PRINTED_PARTS = """
    Persistence CLIPER RNN GRU LSTM BiLSTM FECAM Transformer Informer LFInformer Linear ConvLSTM ConvGRU WDL NFM
    xDeepFM SVM XGBoost LightGBM Kalman Blend
"""
_PARTS = {part.lower(): part for part in _PRINTED_PARTS.split()}


def display_name(model: str) -> str:
    """Such as "ConvLSTM + WDL corrector" for correct-convlstm-wdl. Any name but a built-in one is left as it is."""
    study, separator, name = model.rpartition(STUDY_SEPARATOR)
    stem = name.removesuffix(NO_FALLBACK_SUFFIX)
    return study + separator + _display_stem(stem) + name.removeprefix(stem)


def _display_stem(name: str) -> str:
    parts = name.removeprefix("correct-").removesuffix("-no-tn").split("-")
    if not all(part in _PARTS for part in parts):
        return _WHOLE_NAMES.get(name, name)
    text = " + ".join(_PARTS[part] for part in parts)
    if name.startswith("correct-"):
        text += " corrector"
    if name.endswith("-no-tn"):
        text += ", no TN"
    return text


class ModelLabels(BasisLabels):
    """The names and tags of the models that are shown together."""

    def __init__(self, basis: Mapping[str, str], models: Iterable[str]) -> None:
        models = list(dict.fromkeys(models))
        super().__init__(basis, models)
        self._name_counts = Counter(map(display_name, models))

    def name(self, model: str) -> str:
        """The display name, unless another model would have it too."""
        name = display_name(model)
        return name if self._name_counts[name] < 2 else model

    def tagged(self, model: str) -> str:
        """Such as "WRF [hindcast]"."""
        tag = self.tag(model)
        return f"{self.name(model)} [{tag}]" if tag else self.name(model)
