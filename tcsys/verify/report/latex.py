"""A user's words as LaTeX that pdflatex, XeLaTeX and LuaLaTeX all accept."""

from unicodedata import normalize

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
    **{letter: f"$\\{name}$" for letter, name in _GREEK.items()},
    # LaTeX has no names for the Greek letters that look like Latin ones.
    **dict(zip("οΑΒΕΖΗΙΚΜΝΟΡΤΧ", "oABEZHIKMNOPTX", strict=True)),  # noqa: RUF001
}
LETTER = r"\tcsysletter"
# Prints a letter where the engine reads Unicode, a CJK package is loaded, or pdflatex knows it; else its code.
LETTER_DEFINITION = (
    rf"\providecommand{{{LETTER}}}[2]{{\ifdefined\Umathcode#1\else\ifdefined\CJKfamily#1\else"
    r"\ifcsname u8:\detokenize{#1}\endcsname#1\else{[U+#2]}\fi\fi\fi}"
)


def latex_text(text: str) -> str:
    """Text that has LETTER in it needs LETTER_DEFINITION before it."""
    return "".join(map(_spelled, " ".join(normalize("NFC", text).split())))


def _spelled(letter: str) -> str:
    if letter in _SPELLINGS:
        return _SPELLINGS[letter]
    return letter if letter.isascii() else f"{LETTER}{{{letter}}}{{{ord(letter):04X}}}"
