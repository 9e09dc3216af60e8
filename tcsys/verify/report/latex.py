"""Tables as LaTeX that pdflatex, XeLaTeX and LuaLaTeX all accept, whatever letters a user's words have.

Pandas's `to_latex` would leave Greek and Chinese letters as they are, and pdflatex stops at those.
"""

from unicodedata import normalize

from tcsys.verify.report.display import Cell, DisplayTable
from tcsys.verify.significance import BEST, TIED

# A table with more rows is split over pages.
_MAX_ROWS_ON_PAGE = 44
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
    "†": r"$\dagger$",
    **{letter: f"$\\{name}$" for letter, name in _GREEK.items()},
    # LaTeX has no names for the Greek letters that look like Latin ones.
    **dict(zip("οΑΒΕΖΗΙΚΜΝΟΡΤΧ", "oABEZHIKMNOPTX", strict=True)),  # noqa: RUF001
}
_LETTER_MACRO = r"\tcsysletter"
# Prints a letter where the engine reads Unicode, a CJK package is loaded, or pdflatex knows it; else its code.
_LETTER_DEFINITION = (
    rf"\providecommand{{{_LETTER_MACRO}}}[2]{{\ifdefined\Umathcode#1\else\ifdefined\CJKfamily#1\else"
    r"\ifcsname u8:\detokenize{#1}\endcsname#1\else{[U+#2]}\fi\fi\fi}"
)


def latex_table(table: DisplayTable) -> str:
    """A file for `\\input`. It needs the booktabs, graphicx and longtable packages."""
    alignment = "".join("r" if is_numeric else "l" for is_numeric in table.numeric)
    head = _head(table)
    body = [_row(list(map(_cell, cells))) for cells in table.cells]
    note = [rf"\par\smallskip{{\footnotesize {_escape(table.note)}\par}}"] if table.note else []
    if len(body) > _MAX_ROWS_ON_PAGE:
        lines = [
            rf"{{\footnotesize\begin{{longtable}}{{{alignment}}}",
            _row([_caption(table)]),
            *head,
            r"\endfirsthead",
            *head,
            r"\endhead",
            *body,
            r"\bottomrule",
            r"\end{longtable}}",
            *note,
        ]
    else:
        lines = [
            r"\begin{table}",
            r"\centering\small",
            _caption(table),
            _SHRINK_TO_LINE_WIDTH,
            rf"\begin{{tabular}}{{{alignment}}}",
            *head,
            *body,
            r"\bottomrule",
            r"\end{tabular}}",
            *note,
            r"\end{table}",
        ]
    if any(_LETTER_MACRO in line for line in lines):
        lines.insert(0, _LETTER_DEFINITION)
    return "\n".join([r"% Needs \usepackage{booktabs,graphicx,longtable}", *lines, ""])


def _caption(table: DisplayTable) -> str:
    # Only the title goes to a list of tables, where the macro for the caption's letters may not be defined yet.
    short = _escape(table.title)
    full = _escape(f"{table.title}. {table.caption}")
    return rf"\caption[{short}]{{{full}}}\label{{tab:{table.name}}}"


def _head(table: DisplayTable) -> list[str]:
    lines = [r"\toprule"]
    if spans := table.group_spans:
        lines.append(_row([rf"\multicolumn{{{width}}}{{c}}{{{_escape(group)}}}" for group, width in spans]))
    lines.append(_row([_escape(heading.name) for heading in table.headings]))
    lines.append(r"\midrule")
    return lines


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _cell(cell: Cell) -> str:
    text = _escape(cell.text)
    if cell.is_number:
        text = text.replace("-", "$-$")
    return f"{_EMPHASIS[cell.mark]}{{{text}}}" if cell.mark else text


def _escape(text: str) -> str:
    one_line = " ".join(normalize("NFC", text).split())
    return "".join(map(_spell, one_line))


def _spell(letter: str) -> str:
    if letter in _SPELLINGS:
        return _SPELLINGS[letter]
    if letter.isascii():
        return letter
    return f"{_LETTER_MACRO}{{{letter}}}{{{ord(letter):04X}}}"
