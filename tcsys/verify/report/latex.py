"""Tables as LaTeX that pdflatex, XeLaTeX and LuaLaTeX all accept, whatever letters a user's words have.

Pandas's `to_latex` would leave Greek and Chinese letters as they are, and pdflatex stops at those.
"""

import textwrap
from unicodedata import category, normalize

from tcsys.verify.report.display import GAP_LETTERS, Cell, DisplayTable, Heading
from tcsys.verify.significance import BEST, TIED

# A table with more lines is split over pages.
_MAX_LINES_ON_PAGE = 44
# How many letters of 8 pt type fit in the 345 pt line of the article class. A wider table is set in parts.
_LINE_LETTERS = 83
_SMALL_TYPE = r"\footnotesize\setlength{\tabcolsep}{4pt}"
_EMPHASIS = {BEST: r"\textbf", TIED: r"\textit"}
_SHRINK_TO_LINE_WIDTH = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
_GREEK_NAMES = """
    alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho varsigma sigma tau upsilon phi chi
    psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega
"""
_GREEK = dict(zip("αβγδεζηθικλμνξπρςστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK_NAMES.split(), strict=True))
_SPELLINGS = {
    **{mark: "\\" + mark for mark in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a row's end, these would be read as its options.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
    "°": r"$^\circ$",
    "²": r"$^2$",
    "•": r"$\bullet$",
    # LuaLaTeX stops at the mark that stands for a wrongly encoded letter.
    "\ufffd": "?",
    "†": r"$\dagger$",
    **{letter: f"$\\{name}$" for letter, name in _GREEK.items()},
    # LaTeX has no names for the Greek letters that look like Latin ones.
    **dict(zip("οΑΒΕΖΗΙΚΜΝΟΡΤΧ", "oABEZHIKMNOPTX", strict=True)),  # noqa: RUF001
}
# Pdflatex knows these, but stops at them in its default font encoding.
_T1_LETTERS = "ÐðÞþĐđŊŋĄąĘęĮįǪǫŲų˛«»‹›‚„"  # noqa: RUF001
_LETTER_MACRO = r"\tcsysletter"
# Prints a letter where the engine reads Unicode, a CJK package is loaded, or pdflatex knows it; else its code.
_LETTER_DEFINITION = (
    rf"\providecommand{{{_LETTER_MACRO}}}[2]{{\ifdefined\Umathcode#1\else\ifdefined\CJKfamily#1\else"
    r"\ifcsname u8:\detokenize{#1}\endcsname#1\else{[U+#2]}\fi\fi\fi}"
)


def latex_table(table: DisplayTable) -> str:
    """A file for `\\input`. It needs the booktabs, graphicx and longtable packages."""
    parts = table.split(_LINE_LETTERS)
    note = [rf"\par\smallskip{{\footnotesize {_escape(table.note)}\par}}"] if table.note else []
    if sum(map(_count_lines, parts)) > _MAX_LINES_ON_PAGE:
        lines = ["{" + _SMALL_TYPE]
        for part in parts:
            lines += _longtable(part, is_first=part is parts[0])
        lines += [*note, "}"]
    else:
        lines = [r"\begin{table}", r"\centering" + _SMALL_TYPE, _caption(table), r"\smallskip"]
        for part in parts:
            lines += _tabular(part)
        lines += [*note, r"\end{table}"]
    if any(_LETTER_MACRO in line for line in lines):
        lines.insert(0, _LETTER_DEFINITION)
    return "\n".join([r"% Needs \usepackage{booktabs,graphicx,longtable}", *lines, ""])


def _tabular(table: DisplayTable) -> list[str]:
    # Only a line narrower than the article class's shrinks it.
    begin = [_SHRINK_TO_LINE_WIDTH, rf"\begin{{tabular}}{{{_alignment(table)}}}"]
    return [*begin, *_head(table), *_body(table), r"\end{tabular}}\par\medskip"]


def _longtable(table: DisplayTable, is_first: bool) -> list[str]:
    head = _head(table)
    # Every longtable takes a number, which a later part must give back.
    begin = [] if is_first else [r"\addtocounter{table}{-1}"]
    caption = _caption(table) if is_first else rf"\caption[]{{{_escape(table.title)}, continued.}}"
    begin += [rf"\begin{{longtable}}{{{_alignment(table)}}}", _row([caption])]
    return [*begin, *head, r"\endfirsthead", *head, r"\endhead", *_body(table), r"\end{longtable}"]


def _alignment(table: DisplayTable) -> str:
    return "".join("r" if is_numeric else "l" for is_numeric in table.numeric)


def _count_lines(table: DisplayTable) -> int:
    """About how many lines the table takes, with its headings and rules."""
    return 4 + sum(max(map(len, _cell_lines(table, row))) for row in table.cells)


def _caption(table: DisplayTable) -> str:
    # Only the title goes to a list of tables, where the macro for the caption's letters may not be defined yet.
    short = _escape(table.title)
    full = _escape(f"{table.title}. {table.caption}")
    return rf"\caption[{short}]{{{full}}}\label{{tab:{table.name}}}"


def _head(table: DisplayTable) -> list[str]:
    lines = [r"\toprule"]
    if spans := table.group_spans:
        lines.append(_row([rf"\multicolumn{{{width}}}{{c}}{{{_escape(group)}}}" for group, width in spans]))
    lines.append(_row(list(map(_heading, table.headings, table.widths, _alignment(table), strict=True))))
    lines.append(r"\midrule")
    return lines


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _body(table: DisplayTable) -> list[str]:
    rows = [_row(list(map(_cell, cells, _cell_lines(table, cells), strict=True))) for cells in table.cells]
    return [*rows, r"\bottomrule"]


def _cell_lines(table: DisplayTable, cells: list[Cell]) -> list[list[str]]:
    """The lines of each cell of a row."""
    lines = []
    for cell, width in zip(cells, table.widths, strict=True):
        lines.append(cell.stacked_lines if cell.is_number and table.stacked else _wrap(cell.text, width))
    return lines


def _heading(heading: Heading, width: int, alignment: str) -> str:
    return _stack(list(map(_escape, _wrap(heading.name, width))), "b", alignment)


def _cell(cell: Cell, lines: list[str]) -> str:
    lines = list(map(_escape, lines))
    if not cell.is_number:
        return _stack(lines, "t", "l")
    text = _stack([line.replace("-", "$-$") for line in lines], "t", "r")
    return f"{_EMPHASIS[cell.mark]}{{{text}}}" if cell.mark else text


def _wrap(text: str, width: int) -> list[str]:
    return textwrap.wrap(normalize("NFC", text), width - GAP_LETTERS, break_on_hyphens=False) or [""]


def _stack(lines: list[str], position: str, alignment: str) -> str:
    """The lines as one cell, whose top ("t") or bottom ("b") line is level with its row."""
    text = r"\\".join(lines)
    if len(lines) == 1:
        return text
    return rf"\begin{{tabular}}[{position}]{{@{{}}{alignment}@{{}}}}{text}\end{{tabular}}"


def _escape(text: str) -> str:
    one_line = " ".join(normalize("NFC", text).split())
    return "".join(map(_spell, one_line))


def _spell(letter: str) -> str:
    if letter in _SPELLINGS:
        return _SPELLINGS[letter]
    if category(letter) == "Cc":
        return ""
    if letter.isascii():
        return letter
    if letter in _T1_LETTERS:
        return rf"{{\ifdefined\Umathcode\else\fontencoding{{T1}}\selectfont\fi {letter}}}"
    return f"{_LETTER_MACRO}{{{letter}}}{{{ord(letter):04X}}}"
