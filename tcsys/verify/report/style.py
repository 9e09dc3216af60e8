"""The look that all figures share, and their bytes as PNG or PDF."""

import io
import math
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
FAINT_GREY = "#C4C4C4"
DARK_GREY = "#444444"
# At this width, 10 pt type is still 7 pt in the 345 pt line of LaTeX's article class.
_WIDTH_INCHES = 6.8
_MARKERS = "os^DvPX<>*"
_DASHES = ("-", "--", ":", "-.")
_DPI = 200
_LINE_INCHES = 0.2
_FOOTNOTE_COLOUR = "#8A3B00"
_FOOTNOTE_LETTERS_PER_INCH = 16
# The width of a legend's entry: its line and margins, and each letter of its label.
_LEGEND_HANDLE_INCHES = 0.5
_LEGEND_LETTER_INCHES = 0.06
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
    "legend.columnspacing": 0.8,
    "legend.handletextpad": 0.2,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    # Publishers refuse Type 3 fonts.
    "pdf.fonttype": 42,
    # A dollar sign in a user's name is not mathematics.
    "text.parse_math": False,
    "text.usetex": False,
}


class Drawing(NamedTuple):
    """A figure that is not yet rendered. `name` is the stem of its files."""

    name: str
    caption: str
    figure: Figure


@contextmanager
def styled() -> Iterator[None]:
    """Apply the report's Matplotlib settings. Figures must be both drawn and rendered within this."""
    with mpl.rc_context(_SETTINGS), warnings.catch_warnings():
        # A letter that the fonts lack is drawn as a box, which is warning enough.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def line_style(index: int) -> dict[str, Any]:
    """The `plot` arguments of the model with this number. Markers differ too, so that a figure can be read in grey."""
    return {
        "color": COLOURS[index % len(COLOURS)],
        "marker": _MARKERS[index % len(_MARKERS)],
        "linestyle": _DASHES[index // len(COLOURS) % len(_DASHES)],
    }


def new_figure(height: float) -> Figure:
    # The compressed kind of constrained layout allows for maps, whose aspect is fixed.
    return Figure(figsize=(_WIDTH_INCHES, height), layout="compressed")


def legend_label(text: str) -> str:
    """Matplotlib leaves out of a legend any label that begins with an underscore, so each begins with a space."""
    return f" {text}"


def add_legend(figure: Figure, panels: Sequence[Axes]) -> None:
    """Add one legend above the panels, with each label once."""
    handle_by_label: dict[str, Any] = {}
    for axes in panels:
        handles, labels = axes.get_legend_handles_labels()
        handle_by_label |= dict(zip(labels, handles, strict=True))
    longest_label = max(map(len, handle_by_label), default=0)
    entry_inches = _LEGEND_HANDLE_INCHES + _LEGEND_LETTER_INCHES * longest_label
    columns = max(1, int(figure.get_figwidth() / entry_inches))
    figure.legend(handle_by_label.values(), handle_by_label.keys(), loc="outside upper center", ncols=columns)
    _make_taller(figure, math.ceil(len(handle_by_label) / columns))


def add_footnote(figure: Figure, text: str) -> None:
    if text:
        line_length = int(_FOOTNOTE_LETTERS_PER_INCH * figure.get_figwidth())
        lines = textwrap.wrap(text, line_length)
        figure.supxlabel("\n".join(lines), fontsize="medium", color=_FOOTNOTE_COLOUR)
        _make_taller(figure, len(lines))


def _make_taller(figure: Figure, lines: int) -> None:
    """Make room for lines of text, so that they do not squeeze the panels."""
    figure.set_figheight(figure.get_figheight() + _LINE_INCHES * lines)


def render(figure: Figure, file_format: str) -> bytes:
    """The figure as a "png" or "pdf" file. The same figure gives the same bytes."""
    file = io.BytesIO()
    metadata = {"CreationDate": None} if file_format == "pdf" else None
    figure.savefig(file, format=file_format, dpi=_DPI, metadata=metadata)
    # The layout is half the cost, and holds for the next format.
    figure.set_layout_engine(None)
    return file.getvalue()
