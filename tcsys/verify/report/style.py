"""The look that all figures share, and their bytes as PNG or PDF."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colour-blind-safe set, less black, which is the best track's, and yellow, which is faint.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7F7F7F")
FAINT = "#C4C4C4"
WIDTH_INCHES = 9.0
_MARKERS = "os^DvPX<>*"
_DASHES = ("-", "--", ":", "-.")
_DPI = 170
_SETTINGS: dict[Any, Any] = {
    # Both come with Matplotlib. The first matches a journal's Times, and is three times as quick to embed.
    "font.family": ["STIXGeneral", "DejaVu Sans"],
    "font.size": 10,
    "axes.titlesize": 10.5,
    "figure.titlesize": 12,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    # A fixed place for titles spares a search through every tick label.
    "axes.titley": 1.0,
    "grid.color": "#E4E4E4",
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    # Publishers refuse Type 3 fonts.
    "pdf.fonttype": 42,
    # A dollar sign in a user's name is not mathematics.
    "text.parse_math": False,
    "text.usetex": False,
}


class Drawing(NamedTuple):
    """`name` names its files."""

    name: str
    caption: str
    figure: Figure


@contextmanager
def styled() -> Iterator[None]:
    """Draw and render within this."""
    with mpl.rc_context(_SETTINGS), warnings.catch_warnings():
        # A letter that the fonts lack is drawn as a box, which says as much.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def line_style(index: int) -> dict[str, Any]:
    """Markers differ too, so that a figure can be read in grey."""
    return {
        "color": COLOURS[index % len(COLOURS)],
        "marker": _MARKERS[index % len(_MARKERS)],
        "linestyle": _DASHES[index // len(COLOURS) % len(_DASHES)],
    }


def new_figure(height: float, width: float = WIDTH_INCHES) -> Figure:
    # The compressed kind of constrained layout allows for maps, whose aspect is fixed.
    return Figure(figsize=(width, height), layout="compressed")


def add_legend(figure: Figure, axes: Sequence[Axes]) -> None:
    """One legend above the panels, with each label once."""
    found: dict[str, Any] = {}
    for each in axes:
        handles, labels = each.get_legend_handles_labels()
        found |= dict(zip(labels, handles, strict=True))
    longest = max(map(len, found), default=0)
    columns = max(1, int(figure.get_figwidth() / (0.65 + 0.052 * longest)))
    figure.legend(found.values(), found.keys(), loc="outside upper center", ncols=columns)


def add_footnote(figure: Figure, text: str) -> None:
    if text:
        figure.supxlabel(textwrap.fill(text, int(15 * figure.get_figwidth())), fontsize=9.5, color="#8A3B00")


def rendered(figure: Figure, kind: str) -> bytes:
    """`kind` is "png" or "pdf". The same figure gives the same bytes."""
    file = io.BytesIO()
    figure.savefig(file, format=kind, dpi=_DPI, metadata={"CreationDate": None} if kind == "pdf" else None)
    # The layout is half the cost, and holds for the next format.
    figure.set_layout_engine(None)
    return file.getvalue()
