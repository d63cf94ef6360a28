"""The cells of a text table as dates, times of day and durations."""

import re
from collections.abc import Sequence
from datetime import date
from functools import lru_cache

import numpy as np

from switchfit.data.formats.cells import BadCell, is_missing, tidy

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*\.?"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)"
    rf"|\d\d?[- ]{_MONTH}[- ](?:\d{{4}}|\d\d)|{_MONTH} \d\d?,? \d{{4}}"
)
_MOMENT = re.compile(
    rf"(?:(?P<date>{_DATE})(?:t|,? +|$)|(?P<days>\d+) days?,? )?"
    r"(?:(?P<hour>\d+):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?(?:[.,](?P<fraction>\d+))?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>z|utc|gmt|[+-]\d\d(?::?\d\d)?)?)?"
)
_ISO_COLUMN = re.compile(r"(?:(?:19|2[01])\d\d-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,9})?\n)++")
_SECOND = 10**9
_DAY = 86_400 * _SECOND
_NOT_A_TIME = np.iinfo(np.int64).min


def moment_kind(cell: str) -> str | None:
    """'date', 'clock' or 'datetime', or None for any other cell."""
    match = _MOMENT.fullmatch(tidy(cell))
    if match is None or not (match["date"] or match["hour"]):
        return None
    return "clock" if not match["date"] else "datetime" if match["hour"] else "date"


def parse_moments(cells: Sequence[str], dated: bool, zoned: bool, day_first: bool) -> np.ndarray:
    """Datetimes (in UTC if `zoned`) or, where the column has no dates, durations."""
    if dated and (moments := _parse_iso(cells, zoned)) is not None:
        return moments
    values = {}
    for cell in dict.fromkeys(cells):
        try:
            values[cell] = _nanoseconds(cell, dated, zoned, day_first)
        except ValueError as error:
            raise BadCell(cells, cell, f"{error}; write times like 2024-01-31T12:00:00") from None
    ticks = np.fromiter(map(values.__getitem__, cells), np.int64, len(cells))
    return ticks.view("M8[ns]" if dated else "m8[ns]")


def _parse_iso(cells: Sequence[str], zoned: bool) -> np.ndarray | None:
    """NumPy's quick parser, for a block of ISO times in one zone; None for any other block."""
    text, zone = "\n".join(cells) + "\n", re.search(r"(Z|[+-]\d\d:?\d\d)?$", cells[0])
    suffix = zone[0] if zone else ""
    if bool(suffix) != zoned or not text.count(suffix + "\n") == text.count("\n") == len(cells):
        return None
    if not _ISO_COLUMN.fullmatch(text := text.replace(suffix + "\n", "\n")):
        return None
    try:
        return np.array(text.splitlines(), "M8[ns]") - np.timedelta64(_offset(suffix), "m")
    except ValueError:  # such as 30 February
        return None


def has_zone(cell: str) -> bool:
    """Whether a time states its offset from UTC."""
    match = _MOMENT.fullmatch(tidy(cell))
    return bool(match and match["zone"])


def has_two_readings(cell: str) -> bool:
    """Whether a date is written like 01/02/2024, which puts the day or the month first."""
    return bool(re.match(r"\d\d?[-/]\d\d?[-/]", tidy(cell)))


def _nanoseconds(cell: str, dated: bool, zoned: bool, day_first: bool) -> int:
    match = _MOMENT.fullmatch(tidy(cell))
    if match is None or not match[0] or bool(match["date"]) != dated:
        if is_missing(cell):
            return _NOT_A_TIME
        raise ValueError("which is not a time like the others")
    day, days, hour, minute, second, fraction, half, zone = match.groups()
    if bool(zone) != zoned:
        raise ValueError("but only some of the times state their zone")
    if not dated and second is None:
        if fraction is None:
            raise ValueError("which could be hours and minutes, or minutes and seconds")
        hour, minute, second = 0, hour, minute
    hours = int(hour or 0)
    if hours > (12 if half else 24 if dated else 10**6) or int(days or 0) > 10**4:
        raise ValueError("which is no time of day")
    if half:
        hours = hours % 12 + 12 * (half == "pm")
    minutes = 60 * hours + int(minute or 0) - _offset(zone)
    ticks = (60 * minutes + int(second or 0)) * _SECOND + int((fraction or "").ljust(9, "0")[:9])
    return ticks + _DAY * (_days(day, day_first) if dated else int(days or 0))


def _offset(zone: str | None) -> int:
    if not zone or zone[0] not in "+-":
        return 0
    digits = zone[1:].replace(":", "")
    return int(zone[0] + "1") * (60 * int(digits[:2]) + int(digits[2:] or 0))


@lru_cache(maxsize=256)
def _days(text: str, day_first: bool) -> int:
    """Days since 1970."""
    first, second, third = re.findall(r"\w+", text)
    if len(first) == 4 and first.isdecimal():
        year, month, day = first, second, third
    elif first.isalpha() or (has_two_readings(text) and not day_first):
        month, day, year = first, second, third
    else:
        day, month, year = first, second, third
    try:
        number = _MONTHS.index(month[:3]) + 1 if month.isalpha() else int(month)
        moment = date(int(year) + 2000 * (len(year) == 2), number, int(day))
    except ValueError:
        raise ValueError("which is not in the calendar") from None
    if not 1700 <= moment.year <= 2200:
        raise ValueError("which is not between the years 1700 and 2200")
    return (moment - date(1970, 1, 1)).days
