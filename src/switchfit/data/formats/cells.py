"""The cells of a text table as numbers: missing values, decimal marks and grouped digits."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

MISSING = frozenset(
    {"", "-", "--", "?", "na", "n/a", "n.a.", "nan", "-nan", "nat", "<na>", "null", "none"}
    | {"#n/a", "#nv", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
_WORDS = {"true": 1.0, "false": 0.0, "inf": math.inf, "infinity": math.inf, "∞": math.inf}
_EXPONENT = r"(?:[ed][+-]?\d+)?"
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other} ']\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        + _EXPONENT
    )
    for mark, other in (".,", ",.")
}
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_SPELLINGS = str.maketrans({"\N{MINUS SIGN}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'"})
_STARTS_AS_NUMBER = re.compile(r"[^\w]{0,3}\d")


class BadCell(Exception):
    """A cell that cannot be read: its position in the column, and what is wrong with it."""

    def __init__(self, cells: Sequence[str], cell: str, problem: str) -> None:
        self.row = list(cells).index(cell)
        self.cell, self.problem = cell.strip(), problem


def tidy(cell: str) -> str:
    """Lower case, with the plain forms of digits, spaces and signs."""
    if not cell.isascii() and not any(unicodedata.category(c) == "No" for c in cell):
        cell = unicodedata.normalize("NFKC", cell).translate(_SPELLINGS)
    return cell.strip().lower()


def is_missing(cell: str) -> bool:
    """Whether a cell is empty, or says that it has no value."""
    return tidy(cell) in MISSING


def is_number(cell: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    text = tidy(cell)
    return text.lstrip("+-") in _WORDS or any(form.fullmatch(text) for form in _NUMBER.values())


def starts_as_number(cell: str) -> bool:
    """Whether a cell such as '12 V' or '(3.5)' was meant as a quantity."""
    return bool(_STARTS_AS_NUMBER.match(cell.strip()))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark of the first cell that is a number under only one, and not a whole number."""
    for text in map(tidy, cells):
        marks = [mark for mark, form in _NUMBER.items() if form.fullmatch(text)]
        if len(marks) == 1:
            return marks[0]
    return None


def parse_numbers(cells: Sequence[str], mark: str | None, stated: bool, usual: str) -> np.ndarray:
    """Floats, with NaN for missing values.

    `mark` is None while no cell has settled it; `usual` is then the mark, if any, that files with
    this delimiter have. Unless the user `stated` the mark, a cell such as 1,234 is read as
    thousands only where its column groups digits beyond doubt.
    """
    distinct = {cell: tidy(cell) for cell in cells}
    doubtful = [cell for cell, text in distinct.items() if _EITHER.fullmatch(text)]
    if mark is None and doubtful:
        mark = "," if "," in doubtful[0] else "."
        small = any(text.lstrip("+-").isdecimal() for text in distinct.values())
        if mark not in usual or (small and mark == "." and "," in usual):
            raise BadCell(cells, doubtful[0], _AMBIGUOUS)
    mark = mark or "."
    other = "," if mark == "." else "."
    grouped = [cell for cell in doubtful if other in distinct[cell]]
    if grouped and not stated:
        texts = distinct.values()
        if not any(other in text and (mark in text or text.count(other) > 1) for text in texts):
            raise BadCell(cells, grouped[0], _AMBIGUOUS)
    plain = str.maketrans({other: None, " ": None, "'": None, mark: ".", "d": "e"})
    values = {}
    for cell, text in distinct.items():
        if _NUMBER[mark].fullmatch(text):
            values[cell] = float(text.translate(plain))
        elif text in MISSING or text.lstrip("+-") in _WORDS:
            values[cell] = _WORDS.get(text.lstrip("+-"), math.nan)
        elif _NUMBER[other].fullmatch(text):
            raise BadCell(cells, cell, f"but the file's decimal mark is {mark!r}; use one mark")
        else:
            raise BadCell(cells, cell, "which is not a plain number; correct or empty the cell")
    return np.fromiter(map(values.__getitem__, cells), np.float64, len(cells))


_AMBIGUOUS = "which could be decimals or thousands; state the decimal mark (decimal, or --decimal)"
