"""The columns of a text table, each gathered block by block according to what it holds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import filterfalse

import numpy as np

from switchfit.data.cache import Spool
from switchfit.data.formats import moments
from switchfit.data.formats.cells import (
    BadCell,
    decimal_mark,
    is_missing,
    is_number,
    parse_numbers,
    starts_as_number,
)
from switchfit.data.lazy import Joined, Rows, load
from switchfit.data.run_ids import MAX_RUNS

_EXACT_DIGITS = 15


@dataclass
class Notation:
    """What is known of the file's decimal mark."""

    mark: str | None
    stated: bool
    usual: str


class Column:
    """Numbers. `fault` is the first cell that could not be read: line, text and problem."""

    dtype: type = np.float64  # what NumPy's parser should make of the cells

    def __init__(self, spool: Spool, notation: Notation) -> None:
        self.spool, self.notation = spool, notation
        self.parts: list[Rows] = []
        self.fault: tuple[int, str, str] | None = None
        self.has_values = False

    def add_parsed(self, values: np.ndarray) -> None:
        """Take a block that is numbers already."""
        self.has_values = self.has_values or not np.isnan(values).all()
        self.parts.append(self.spool.keep(values))

    def add(self, cells: Sequence[str], lines: Sequence[int]) -> None:
        """Take a block of cells. A fault is raised only if the column comes to be used."""
        try:
            self.add_parsed(self.parse(cells))
        except BadCell as bad:
            self.fault = self.fault or (lines[bad.row], bad.cell, bad.problem)
            self.has_values = self.has_values or any(map(starts_as_number, cells))
            self.parts.append(np.broadcast_to(self.parse([""]), len(cells)))

    def parse(self, cells: Sequence[str]) -> np.ndarray:
        """The values of a block."""
        known = self.notation
        if known.mark and not re.search("[_.]" if known.mark == "," else "_", "".join(cells)):
            try:
                return np.array([cell.replace(known.mark, ".") or "nan" for cell in cells], float)
            except ValueError:
                pass  # some cell needs the careful parser, which also names a bad one
        known.mark = known.mark or decimal_mark(dict.fromkeys(cells))
        return parse_numbers(cells, known.mark, known.stated, known.usual)

    def finish(self) -> Rows:
        """All the blocks."""
        return Joined(self.parts)

    def remark(self) -> str | None:
        """Why the column is no state unless it is asked for."""
        return "it holds text" if self.fault and not self.has_values else None


class LongIntegers(Column):
    """Whole numbers that float64 would round, such as nanoseconds since 1970."""

    dtype = np.int64

    def parse(self, cells: Sequence[str]) -> np.ndarray:
        try:
            return np.array(cells, np.int64)
        except (ValueError, OverflowError):
            return super().parse(cells)


class Words(Column):
    """Text, as codes into `labels`. It can tell runs apart, and has no other use."""

    dtype = object

    def __init__(self, spool: Spool, notation: Notation) -> None:
        super().__init__(spool, notation)
        self.labels: dict[str, int] = {}
        self.has_values = True
        self.balance = 0  # the cells that look like quantities, less those that do not

    def add(self, cells: Sequence[str], lines: Sequence[int]) -> None:
        labels = self.labels
        if len(labels) > MAX_RUNS:  # too many to name runs, so spend no memory on them
            self.parts.append(np.broadcast_to(np.int32(0), len(cells)))
            return
        code = {cell: labels.setdefault(cell.strip(), len(labels)) for cell in dict.fromkeys(cells)}
        codes = np.fromiter(map(code.__getitem__, cells), np.int32, len(cells))
        counts = np.bincount(codes)
        for cell in filterfalse(is_missing, code):
            self.balance += counts[code[cell]] * (1 if starts_as_number(cell) else -1)
            if self.fault is None and not is_number(cell):
                problem = "which is not a plain number; correct it, or leave the column out"
                self.fault = (lines[list(cells).index(cell)], cell.strip(), problem)
        self.parts.append(self.spool.keep(codes))

    def remark(self) -> str | None:
        return "it holds text" if self.balance < 0 else None


class Moments(Column):
    """Dates and times. Where the day or the month may come first, both readings are kept."""

    dtype = object

    def __init__(self, spool: Spool, notation: Notation, example: str, day_first: bool) -> None:
        super().__init__(spool, notation)
        self.example, self.day_first = example, day_first
        self.dated, self.zoned = moments.moment_kind(example) != "clock", moments.has_zone(example)
        self.rival: Moments | None = None
        if day_first and moments.has_two_readings(example):
            self.rival = Moments(spool, notation, example, day_first=False)
        self.first_line = 0

    def parse(self, cells: Sequence[str]) -> np.ndarray:
        return moments.parse_moments(cells, self.dated, self.zoned, self.day_first)

    def add(self, cells: Sequence[str], lines: Sequence[int]) -> None:
        self.first_line = self.first_line or lines[0]
        super().add(cells, lines)
        if self.rival is not None:
            self.rival.add(cells, lines)

    def finish(self) -> Rows:
        rival = self.rival
        if rival is None or (rival.fault and not self.fault):
            return Joined(self.parts)
        if self.fault:
            self.fault = rival.fault and max(self.fault, rival.fault)
            return Joined(rival.parts)
        # Only differences of times matter, so readings that are a constant apart agree.
        pairs = zip(self.parts, rival.parts, strict=True)
        shifts = {shift for a, b in pairs for shift in np.unique(load(a) - load(b)).tolist()}
        if len(shifts - {None}) > 1:
            problem = "and the day or the month could come first; write dates like 2024-01-31"
            self.fault = (self.first_line, self.example, problem)
        return Joined(self.parts)

    def remark(self) -> str | None:
        return ""


def column_for(kind: str, sample: Sequence[str], spool: Spool, notation: Notation) -> Column:
    """The right gatherer for a column that begins with `sample`."""
    if kind == "text":
        return Words(spool, notation)
    if kind in ("date", "clock", "datetime"):
        example = next(cell for cell in sample if moments.moment_kind(cell) == kind)
        return Moments(spool, notation, example, day_first=True)
    long = all(cell.isdecimal() and len(cell) > _EXACT_DIGITS for cell in sample)
    return (LongIntegers if long else Column)(spool, notation)
