"""Whatever a caller passes as X, t and u, checked and turned into runs."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from switchfit.data import columns
from switchfit.data.clock import as_step, is_step, start_and_resolution
from switchfit.data.lazy import Rows, load
from switchfit.data.run import Chunk, Place, Run, Trajectories
from switchfit.data.table import Table, as_table
from switchfit.errors import InputError

__all__ = ["Chunk", "Run", "Trajectories", "as_trajectories"]

MIN_SAMPLES = 2
MAX_COLUMNS = 1000
# Many vectors shorter than this are the samples of one run, since none could be fitted alone.
_SHORTEST_VECTOR_RUN = 10


def as_trajectories(
    X: Any, t: Any = None, u: Any = None, *, states: Sequence[str] | None = None
) -> Trajectories:
    """Check shapes and types, and wrap the data without copying it.

    Values are checked later, as `Run.read` hands them out.

    Parameters
    ----------
    X : array, frame or path, a list of them, or Trajectories
        Runs of shape (samples, states). The columns of later runs are matched by name.
    t : number, timedelta, array, str or a list of them, optional
        A step, the times, or the name of a column of X. By default, a datetime index or a
        column that is evidently the time.
    u : shaped like X, or names of columns of X, optional
        The inputs.
    states : sequence of str, optional
        The columns of X that are states. By default, all that are neither time nor input.
    """
    if isinstance(X, Trajectories):
        if t is not None or u is not None or states is not None:
            raise InputError("X already holds its times and inputs; pass neither t nor u with it")
        return X
    parts, single = _split_runs(X)
    if not parts:
        raise InputError("X is empty; give at least one run of shape (samples, states)")
    tables = _tables(parts, "X" if single else "run {}")
    times = _per_run_times(t, tables, single)
    input_names = _as_names(u)
    given = None if u is None or input_names is not None else _input_tables(u, tables, single)
    layout = _Layout(tables[0], times[0], _as_names(states), input_names, given and given[0])
    runs = map(layout.run, tables, times, given or [None] * len(tables))
    return Trajectories(tuple(runs), layout.states, layout.inputs, single)


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _depth(value: Any) -> int:
    """The dimensions of an array or nested list, judged by first entries; a table has two."""
    depth = 0
    while isinstance(value, list | tuple) and depth < 4:
        depth, value = depth + 1, value[0] if value else 0.0
    if isinstance(value, Table | Mapping) or _is_path(value) or hasattr(value, "collect"):
        return depth + 2
    return depth + len(getattr(value, "shape", ()))


def _split_runs(X: Any) -> tuple[list[Any], bool]:
    if isinstance(X, Iterator):
        X = list(X)
    if not isinstance(X, list | tuple):
        boxed = isinstance(X, np.ndarray) and X.dtype.kind == "O" and X.ndim == 1 and len(X)
        many = _depth(X) == 3 or (boxed and _depth(X[0]) > 0)
        return (list(X), False) if many else ([X], True)
    if not X:
        return [], False
    first = X[0]
    if isinstance(first, list | tuple):
        single = not first or isinstance(first[0], str) or _depth(first[0]) == 0
    elif _depth(first) == 1:
        short = len(first) < min(len(X), _SHORTEST_VECTOR_RUN)
        single = short and all(getattr(row, "shape", None) == first.shape for row in X)
    else:
        single = _depth(first) == 0
    return ([X] if single else list(X)), single


def _tables(parts: list[Any], name: str) -> list[Table]:
    if any(map(_is_path, parts)):
        from switchfit.data.formats import open_files

        parts = open_files(parts)
    return [as_table(part, Place(name.format(index))) for index, part in enumerate(parts)]


def _as_names(value: Any) -> tuple[str, ...] | None:
    if isinstance(value, str):
        return (value,)
    if isinstance(value, list | tuple) and all(isinstance(name, str) for name in value):
        return tuple(value)
    return None


def _input_tables(u: Any, tables: list[Table], single: bool) -> list[Table]:
    parts, shared = _split_runs(u)
    if shared and len(tables) > 1 and hasattr(u, "__len__") and len(u) == len(tables):
        parts, shared = (parts, True) if len(u) == tables[0].n_rows else (list(u), False)
    if not shared and len(parts) != len(tables):
        raise InputError(
            f"u has {len(parts)} runs but X has {len(tables)}; give one array of shape "
            "(samples, inputs) for each run"
        )
    given = _tables(parts, "u" if shared or single else "u of run {}")
    return given * len(tables) if shared else given


def _per_run_times(t: Any, tables: list[Table], single: bool) -> list[Any]:
    """For each run a float step, a name, None or a vector of times."""
    shared = t is None or isinstance(t, str) or is_step(t) or not hasattr(t, "__len__")
    if not shared:
        nested = isinstance(t, list | tuple) and any(_depth(each) for each in t[: len(tables)])
        if single:
            shared = not (nested and len(t) == 1)
        else:
            one_each = len(t) == len(tables) != tables[0].n_rows
            shared = not (nested or one_each)
    if shared:
        return [_as_times(t, "t")] * len(tables)
    if len(t) != len(tables):
        raise InputError(
            f"t has {len(t)} runs but X has {len(tables)}; give a step, or times for each run"
        )
    return [_as_times(each, f"t of run {index}") for index, each in enumerate(t)]


def _as_times(t: Any, name: str) -> Any:
    if t is None or isinstance(t, str):
        return t
    if is_step(t):
        return as_step(t)
    if not hasattr(t, "__len__") and not _is_path(t):
        raise InputError(f"{name} must be a step, an array of times or a column's name, not {t!r}")
    if hasattr(t, "to_series") and _depth(t) == 1:  # a pandas index
        t = t.to_series()
    table = _tables([t], name)[0]
    if table.width - (table.index is not None) != 1:
        raise InputError(f"{name} has {table.width} columns; give one time for each sample")
    return _time_column(table, 0)


def _time_column(table: Table, column: int) -> Rows:
    if table.n_rows and table.kind(column) not in "fiumM":
        raise InputError(
            f"{table.place.name}: the times must be numbers, dates or durations, but the first "
            f"is {str(load(table.column(column)[:1])[0])!r}; convert them"
        )
    return table.column(column)


class _Layout:
    """The states and inputs that the first run has, and the finding of them in every run."""

    def __init__(
        self,
        first: Table,
        t: Any,
        states: tuple[str, ...] | None,
        inputs: tuple[str, ...] | None,
        u: Table | None,
    ) -> None:
        _check_size(first)
        self.first, self.first_u = first, u
        self.chosen, self.chosen_inputs = states, inputs or ()
        self.units: dict[str, tuple[str, str]] = {}
        names = columns.names_of(first)
        state_columns, input_columns = self._select(first, self._time(first, t))
        self.states = names if state_columns is None else tuple(names[j] for j in state_columns)
        if u is None:
            self.inputs = tuple(names[j] for j in input_columns)
        elif u.names is None:
            self.inputs = columns.numbered("u", u.width)
        else:
            self.inputs = tuple(name for j, name in enumerate(u.names) if j != u.index)
        self._check_names()

    def _check_names(self) -> None:
        names = self.states + self.inputs
        if not self.states:
            raise InputError(
                f"{self.first.place.name} has no column left to be a state; its columns are "
                f"{columns.listing(self.first)}"
            )
        if len(names) > MAX_COLUMNS:
            raise InputError(
                f"there are {len(names)} states and inputs, and the limit is {MAX_COLUMNS}; "
                "choose fewer columns"
            )
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise InputError(
                f"{self.first.place.name}: two states or inputs are called {twice!r}; "
                "rename one, or leave it out"
            )

    def _time(self, table: Table, t: Any) -> int | None:
        """The column that the times are read from."""
        if isinstance(t, str):
            return columns.find(table, t, "the time")
        if t is not None:
            return None
        found = columns.time_candidates(table)
        if len(found) == 1:
            return found[0]
        if table.names is None:
            raise InputError(f"{table.place.name} has no times; give the step or the times")
        raise InputError(
            f"{table.place.name} has {'several columns' if found else 'no column'} that could "
            f"be the time among {columns.listing(table)}; name the time column, or give the step"
        )

    def _select(self, table: Table, time: int | None) -> tuple[list[int] | None, list[int]]:
        """The columns of the states (None for all) and of the inputs, in the table's own terms."""
        inputs = [columns.find(table, name, "an input") for name in self.chosen_inputs]
        if self.chosen is not None:
            return [columns.find(table, name, "a state") for name in self.chosen], inputs
        if table.names is None and time is None and not inputs:
            return None, inputs
        clocks = [j for j in columns.time_candidates(table) if columns.never_falls(table, j)]
        others = {time, table.index, *inputs, *clocks, *table.remarks}
        return [j for j in range(table.width) if j not in others], inputs

    def run(self, table: Table, t: Any, u: Table | None) -> Run:
        """One run, with its columns in the order of the first."""
        _check_size(table)
        time = self._time(table, t)
        states, inputs = self._select(table, time)
        if self.chosen is None:
            states = _align(table, states, self.first, self.states)
        if table.units is not None:
            self._check_units(table, [*(states or ()), *inputs], time)
        x = table.numbers(states)
        given = self._given_inputs(table, u) if u else table.numbers(inputs) if inputs else None
        names = (self.states, self.inputs)
        if isinstance(t, float):
            return Run(table.n_rows, 0.0, t, 0.0, table.place, names, x, given, None, None)
        times = t if time is None else _time_column(table, time)
        origin, start, resolution = _ends(times, table)
        return Run(
            table.n_rows, start, None, resolution, table.place, names, x, given, times, origin
        )

    def _given_inputs(self, table: Table, u: Table) -> Rows | None:
        if u.n_rows != table.n_rows:
            raise InputError(
                f"{u.place.name} has {u.n_rows} rows but {table.place.name} has {table.n_rows}; "
                "give the inputs at every sample, as (samples, inputs)"
            )
        own = None if u.index is None else [j for j in range(u.width) if j != u.index]
        own = _align(u, own, self.first_u or u, self.inputs)
        return u.numbers(own) if self.inputs else None

    def _check_units(self, table: Table, used: list[int], time: int | None) -> None:
        roles = [*zip(map(repr, self.states + self.inputs), used, strict=False), ("the time", time)]
        for role, column in roles:
            if column is not None and table.units and (unit := table.units[column]):
                first_unit, where = self.units.setdefault(role, (unit, table.place.name))
                if unit != first_unit:
                    raise InputError(
                        f"{table.place.name} gives {role} in {unit!r} but {where} gives it in "
                        f"{first_unit!r}; convert one of them"
                    )


def _align(
    table: Table, own: list[int] | None, first: Table, wanted: tuple[str, ...]
) -> list[int] | None:
    """Put a run's columns in the first run's order: by name if both have names."""
    count = table.width if own is None else len(own)
    if table.names is not None and first.names is not None and table is not first:
        found = [columns.find(table, name, f"a match with {first.place.name}") for name in wanted]
        if len(set(found)) == len(found) >= count:
            return found
    elif count == len(wanted):
        return own
    raise InputError(
        f"{table.place.name} has {count} columns ({columns.listing(table)}) but "
        f"{first.place.name} has {len(wanted)}; give every run the same columns, or choose them"
    )


def _check_size(table: Table) -> None:
    name = table.place.name
    if not table.n_rows or not table.width:
        raise InputError(f"{name} is empty; give a run of shape (samples, states)")
    if table.names is None and table.width > max(table.n_rows, 2 * _SHORTEST_VECTOR_RUN):
        raise InputError(
            f"{name} has {table.n_rows} rows and {table.width} columns; each row must be a "
            "sample, so transpose it"
        )
    if table.n_rows < MIN_SAMPLES:
        raise InputError(f"{name} is too short: it has one sample; give a longer run, or none")


def _ends(times: Rows, table: Table) -> tuple[Any, float, float]:
    """The first time in its own type and as a float, and the resolution of the times."""
    n = table.n_rows
    if len(times) != n:
        hint = "; if each row is a state, transpose it" if len(times) == table.width else ""
        raise InputError(
            f"t has {len(times)} times but {table.place.name} has {n} rows; give one time for "
            f"each sample, or the step{hint}"
        )
    first, last = load(times[:1])[0], load(times[n - 1 :])[0]
    if first.dtype.kind in "mM" and np.datetime_data(first.dtype)[0] in ("Y", "M", "generic"):
        raise InputError(f"{table.place.name}: months and years vary in length; give times in days")
    for row, time in ((0, first), (n - 1, last)):
        if not np.isfinite(time):
            raise InputError(
                f"{table.place.row(row)}: the time is missing or infinite; remove the row"
            )
    return first, *start_and_resolution(first, last, n)
