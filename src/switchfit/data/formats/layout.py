"""Where the table lies in a text file, judged from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from switchfit.data.columns import names_and_units
from switchfit.data.formats.cells import is_missing, is_number
from switchfit.data.formats.moments import moment_kind
from switchfit.errors import InputError

HEAD_LINES = 300
_DELIMITERS = "\t;|, "  # a tie goes to the first: 0,5;1,5 splits as well at commas
_SAMPLE_ROWS = 30
_UNIT = re.compile(
    r"[\[(].*[\])]|[-1]|.*[°%/^²³·*].*|(?i:sec|seconds?|min|volts?|amp(?:ere)?s?|deg\w*|rpm|psi)"
    r"|[pnuµμmckMG]?(?:s|m|g|A|V|W|N|Nm|J|K|C|F|Hz|Pa|bar|rad|[lL]|Ohm|Ω|h|Wh|Ah)"
)


class Layout(NamedTuple):
    """The shape of a text table."""

    delimiter: str
    skip: int  # the lines above the first sample
    names: tuple[str, ...] | None  # '' for a column without a heading
    units: tuple[str, ...] | None
    kinds: tuple[str, ...]  # 'number', 'text', 'empty', 'date', 'clock' or 'datetime'
    sample: list[list[str]]  # the first rows, by column


def split(lines: Iterable[str], delimiter: str, strict: bool = False) -> Any:
    """A csv reader. A space as the delimiter stands for any run of white space."""
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def is_aside(row: list[str]) -> bool:
    """Whether a row is blank, a comment, or the fence of a code block."""
    if not "".join(row).strip("\x1a \t\xa0"):
        return True
    return row[0].startswith(("#", "%", "//", "```")) and not is_missing(row[0])


@lru_cache(maxsize=4096)
def _kind(cell: str) -> str:
    if is_missing(cell):
        return "empty"
    return "number" if is_number(cell) else moment_kind(cell) or "text"


def _is_value(cell: str) -> bool:
    return _kind(cell) not in ("empty", "text")


def find_layout(head: list[str], name: str) -> Layout:
    """Tell the delimiter, the header and the first sample from titles, comments and units."""
    last = [line for line in head if not is_aside([line.strip(_DELIMITERS + '"\r\n')])]
    last = last[-_SAMPLE_ROWS:]
    delimiter = max(_DELIMITERS, key=lambda each: _count_values(last, each))
    # Line by line, so that a stray quote in a title cannot swallow the table.
    rows = [[cell.strip() for cell in next(split([line], delimiter), [])] for line in head]
    body = [row for row in rows if not is_aside(row) and any(map(_is_value, row))][-_SAMPLE_ROWS:]
    if not body:
        where = f" in its first {HEAD_LINES} lines" if len(head) == HEAD_LINES else ""
        raise InputError(f"{name} has no rows of numbers{where}; give a CSV table of samples")
    width = Counter(map(len, reversed(body))).most_common(1)[0][0]
    valued = [j for j, cells in enumerate(_by_column(body, width)) if _is_valued(cells)]
    start = _first_sample(rows, valued)
    header = _header(rows, start, width, valued, name)
    if header is not None:
        width = max(width, len(header[0]))
    sample = _by_column([row for row in rows[start:] if not is_aside(row)], width)
    kinds = tuple(map(_column_kind, sample))
    if header is None:
        return Layout(delimiter, start, None, None, kinds, sample)
    headings, unit_row = (_padded(row, width) for row in header)
    names, units = names_and_units(headings)
    units = tuple(own or below.strip("[]()- ") for own, below in zip(units, unit_row, strict=True))
    return Layout(delimiter, start, names, units, kinds, sample)


def _count_values(lines: list[str], delimiter: str) -> float:
    cells = [cell for line in lines for cell in next(split([line], delimiter), [])]
    values = sum(map(_is_value, cells))
    # Spaces also occur inside cells, so they win only where they leave few fragments.
    return values if delimiter != " " else values - (len(cells) - values) * 0.9


def _padded(row: list[str], width: int) -> list[str]:
    return row[:width] + [""] * (width - len(row))


def _by_column(rows: list[list[str]], width: int) -> list[list[str]]:
    return [list(cells) for cells in zip(*(_padded(row, width) for row in rows), strict=True)]


def _column_kind(cells: list[str]) -> str:
    spread = cells[:: max(len(cells) // _SAMPLE_ROWS, 1)]
    counts = Counter(kind for cell in spread if (kind := _kind(cell)) != "empty")
    counts = counts or Counter(kind for cell in cells if (kind := _kind(cell)) != "empty")
    return max(counts, key=lambda kind: (counts[kind], kind != "text"), default="empty")


def _is_valued(cells: list[str]) -> bool:
    return _column_kind(cells) not in ("empty", "text")


def _first_sample(rows: list[list[str]], valued: list[int]) -> int:
    def kinds(row: list[str]) -> list[str]:
        return [] if is_aside(row) else [_kind(row[j]) for j in valued if j < len(row)]

    def values(row: list[str]) -> int:
        return sum(kind not in ("empty", "text") for kind in kinds(row))

    clean = (k for k, row in enumerate(rows) if "text" not in kinds(row))
    full = next((k for k in clean if 2 * values(rows[k]) > len(valued)), None)
    start = next((k for k, row in enumerate(rows) if values(row)), 0) if full is None else full
    # Damaged and partly empty rows just above belong to the table too, and are judged there.
    for k in reversed(range(start)):
        if is_aside(rows[k]):
            continue
        if (values(rows[k]) or "text" not in kinds(rows[k])) and not _is_header(rows, k, valued):
            start = k
        else:
            break
    return start + (rows[start][:3] == ["", "0", "1"] and start == 0)


def _is_header(rows: list[list[str]], k: int, valued: list[int]) -> bool:
    """Whether a row with few words names the columns after all: 'time,1,2', or 's,1,-'."""
    cells = [rows[k][j] for j in valued if j < len(rows[k])]
    if _are_units(rows[k]) and any(cell == "-" or _kind(cell) == "text" for cell in cells):
        return True
    numbers = [cell for cell in cells if _is_value(cell)]
    above = next((row for row in reversed(rows[:k]) if not is_aside(row)), [])
    named_above = sum(_kind(cell) == "text" for cell in above) >= len(valued)
    worded = any(_kind(cell) == "text" for cell in cells)
    return worded and all(map(str.isdecimal, numbers)) and not named_above


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _are_units(row: list[str]) -> bool:
    return 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in row) > _filled(row)


def _header(
    rows: list[list[str]], start: int, width: int, valued: list[int], name: str
) -> tuple[list[str], list[str]] | None:
    """The headings and the row of units, or None where the columns have no names."""
    above = [k for k in range(start) if _filled(rows[k]) and not rows[k][0].startswith("```")]
    above = [k for k in above if not re.fullmatch("sep=.?", rows[k][0])]
    # A bare # heads a column of row numbers, unless the row is one cell too long for that.
    plain = [
        k for k in above if not is_aside(rows[k]) or (rows[k][0], len(rows[k])) == ("#", width)
    ]
    if not above:
        _refuse_numbered_header(rows[start:], name)
        return None
    comment = _uncommented(rows[above[-1]])
    if not plain or (plain[-1] < above[-1] and _filled(rows[plain[-1]]) < len(valued)):
        return (comment, []) if len(comment) == width else None
    k = plain[-1]
    headings, upper = rows[k], rows[k - 1] if k - 1 in plain else []
    if _are_units(headings) and _filled(upper) >= max(_filled(headings), len(valued) - 1):
        return upper, headings
    if len(headings) <= max(valued, default=0):
        raise InputError(
            f"{name}, line {k + 1}: the header has {len(headings)} cells but the rows have "
            f"{width}; name every column, and with decimal commas separate columns by semicolons"
        )
    if _filled(upper) > 1:  # a heading that spans two rows
        pairs = zip(headings, _padded(upper, len(headings)), strict=True)
        headings = [own or over for own, over in pairs]
    return headings, []


def _uncommented(row: list[str]) -> list[str]:
    first = row[0].lstrip("#%/ ")
    return [first, *row[1:]] if first else row[1:]


def _refuse_numbered_header(rows: list[list[str]], name: str) -> None:
    numbered = len(rows[0]) > 1 and rows[0] == [str(j) for j in range(len(rows[0]))]
    if numbered and len(rows) > 1 and not any(map(str.isdecimal, rows[1])):
        raise InputError(
            f"{name}, line 1 could be the columns' numbers or a sample; give the columns names"
        )
