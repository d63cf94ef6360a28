"""Recorded runs, as the rest of the package reads them: a chunk of rows at a time."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from switchfit.data.clock import elapsed
from switchfit.data.lazy import Rows, load, portable
from switchfit.errors import InputError


class Chunk(NamedTuple):
    """Consecutive samples as read-only, C-ordered float64 arrays. NaN marks a missing value."""

    x: np.ndarray  # (samples, states)
    u: np.ndarray  # (samples, inputs)
    t: np.ndarray | None  # (samples,), counted from Run.start_time; None if Run.step is set


class Place(NamedTuple):
    """How messages name a run and its rows."""

    name: str
    lines: Rows | None = None  # for a text file, the line number of each row
    first: int = 0  # the row that `lines` begins with

    def row(self, row: int) -> str:
        """Such as 'run 2, row 17' or 'log.csv, line 19'."""
        if self.lines is None:
            return f"{self.name}, row {row}"
        return f"{self.name}, line {load(self.lines[row - self.first : row - self.first + 1])[0]}"


@dataclass(slots=True, eq=False, repr=False)
class Run:
    """One recording, in memory or on disk. Several threads may read it at once.

    Attributes
    ----------
    n_samples : int
    start_time : float
        The first time: seconds since 1970 for datetimes, and 0 where only a step was given.
    step : float or None
        Set where the times were given as a step.
    time_resolution : float
        The rounding error of the given times.
    """

    n_samples: int
    start_time: float
    step: float | None
    time_resolution: float
    place: Place
    _names: tuple[tuple[str, ...], tuple[str, ...]]
    _x: Rows
    _u: Rows | None
    _t: Rows | None
    _origin: Any  # the first time in its own type, which subtracts without rounding
    _first: int = 0  # the row that _x begins with

    def __repr__(self) -> str:
        return f"<Run of {self.n_samples} samples: {self.place.name}>"

    def read(self, start: int, stop: int) -> Chunk:
        """Rows `start` to `stop`, without a copy where the source allows.

        Raises
        ------
        InputError
            If these rows hold an infinity, or their times do not increase.
        """
        rows = self._rows(start, stop)
        x = self._values(self._x[rows], start, self._names[0])
        u = x[:, :0] if self._u is None else self._values(self._u[rows], start, self._names[1])
        return Chunk(x, u, None if self._t is None else self._times(load(self._t[rows]), start))

    def times(self, chunk: Chunk, start: int, rows: np.ndarray) -> np.ndarray:
        """The times since `start_time` of some rows of the chunk that begins at row `start`."""
        return (start + rows) * (self.step or 0.0) if chunk.t is None else chunk.t[rows]

    def piece(self, start: int, stop: int) -> "Run":
        """A run that pickles small and reads just these rows, under the same row numbers."""
        rows = self._rows(start, stop)
        u, t, lines = (
            None if held is None else portable(held[rows])
            for held in (self._u, self._t, self.place.lines)
        )
        place = Place(self.place.name, lines, start)
        return replace(self, place=place, _x=portable(self._x[rows]), _u=u, _t=t, _first=start)

    def _rows(self, start: int, stop: int) -> slice:
        first, last = start - self._first, min(stop, self.n_samples) - self._first
        if not 0 <= first <= last <= len(self._x):
            raise IndexError(f"rows {start} to {stop} lie outside this part of {self.place.name}")
        return slice(first, last)

    def _values(self, rows: Rows, start: int, names: tuple[str, ...]) -> np.ndarray:
        values = np.ascontiguousarray(load(rows), np.float64)
        values = values.view() if values.flags.aligned else values.copy()
        values.flags.writeable = False
        infinite = np.isinf(values)
        if infinite.any():
            row, column = divmod(int(infinite.argmax()), len(names))
            raise InputError(
                f"{self.place.row(start + row)}: {names[column]!r} is infinite; "
                "write NaN where a value is missing"
            )
        return values

    def _times(self, given: np.ndarray, start: int) -> np.ndarray:
        t = elapsed(given, self._origin)
        t.flags.writeable = False
        if len(t) and not ((t[1:] > t[:-1]).all() and np.isfinite(t[0] + t[-1])):
            raise self._time_error(given, t, start)
        return t

    def _time_error(self, given: np.ndarray, t: np.ndarray, start: int) -> InputError:
        if not np.isfinite(t).all():
            row = int(np.isfinite(t).argmin())
            return InputError(
                f"{self.place.row(start + row)}: the time is missing or infinite; remove the row"
            )
        row = int((t[1:] > t[:-1]).argmin()) + 1
        if t[row] < t[row - 1]:
            remedy = "sort the rows by time or, if a new run starts here, separate the runs"
        else:
            remedy = "remove repeated rows or, if the times are rounded too coarsely, give the step"
        return InputError(
            f"{self.place.row(start + row)}: times must increase, but {given[row]} follows "
            f"{given[row - 1]}; {remedy}"
        )


@dataclass(frozen=True)
class Trajectories:
    """Runs of one system, ready to fit. `switchfit.read` returns them, and `fit` takes them as X.

    Attributes
    ----------
    runs : tuple of Run
    states, inputs : tuple of str
        The names of the columns, in the order in which the runs give them.
    single : bool
        Whether the data were one run rather than a list of runs.
    time : str or None
        The name of the column that the times came from.
    units : mapping of str to str
        The units that the files give, by column. Dates and durations count in "s".
    """

    runs: tuple[Run, ...]
    states: tuple[str, ...]
    inputs: tuple[str, ...]
    single: bool
    time: str | None = None
    units: Mapping[str, str] = field(default_factory=dict)

    @property
    def n_samples(self) -> int:
        """The samples in all runs together."""
        return sum(run.n_samples for run in self.runs)

    def heading(self, name: str) -> str:
        """A column's name, with the unit that its file gave."""
        return f"{name} [{self.units[name]}]" if name in self.units else name
