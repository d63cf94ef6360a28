"""The one reader of files, for Python and for the command line."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from switchfit.data.clock import as_step
from switchfit.data.run import Trajectories
from switchfit.data.trajectories import as_names, as_trajectories, open_tables
from switchfit.errors import InputError


def read(
    paths: Any,
    *,
    time: str | None = None,
    step: float | timedelta | None = None,
    states: str | Sequence[str] | None = None,
    inputs: str | Sequence[str] | None = None,
    run: str | None = None,
    decimal: str | None = None,
) -> Trajectories:
    """Read recordings from CSV, TSV, Parquet, .npy, .npz or .mat files, ready for `fit`.

    Large files stay on disk, and are read in chunks as they are needed. Names match a column
    exactly or, failing that, apart from letter case and unit. Columns without names are called
    x1, x2 and so on.

    Parameters
    ----------
    paths : path or data frame, or a list of them
        Files, folders or patterns such as ``"logs/*.csv"``. Each file is at least one run.
    time : str, optional
        The column of times. By default, the one that evidently is.
    step : float or timedelta, optional
        The time between samples, in place of a column.
    states : str or sequence of str, optional
        The columns to model. By default, all numeric columns that have no other role.
    inputs : str or sequence of str, optional
        The columns that drive the system.
    run : str, optional
        The column that tells the runs in a file apart. By default, one with a name like "run".
    decimal : {".", ","}, optional
        The decimal mark of text files, needed only where their numbers leave it open.

    Returns
    -------
    Trajectories

    Raises
    ------
    InputError
        If a file cannot be read, or could be read in two ways. The message names the place.

    Examples
    --------
    >>> data = read("logs/*.csv", states=["level"], inputs=["pump"])  # doctest: +SKIP
    >>> SwitchedODE(degree=1).fit(data)  # doctest: +SKIP
    """
    if time is not None and step is not None:
        raise InputError("give the time column or the step, not both")
    if decimal not in (None, ".", ","):
        raise InputError(f"the decimal mark must be '.' or ',', not {decimal!r}")
    for role, name in (("time", time), ("run", run)):
        if not isinstance(name, str | None):
            raise InputError(f"{role} must be the name of a column, not {name!r}")
    chosen, driving = _names(states, "states"), _names(inputs, "inputs")
    wanted = (*(chosen or ()), *(driving or ()), *([time] if time else ()))
    many = isinstance(paths, list | tuple) or hasattr(paths, "__next__")
    tables = open_tables(list(paths) if many else [paths], "run {}", wanted, run, decimal)
    if not tables:
        raise InputError("there is no file to read: the list is empty")
    data = as_trajectories(tables, time if step is None else as_step(step), driving, states=chosen)
    return replace(data, single=not many and len(tables) == 1)


def _names(value: Any, role: str) -> tuple[str, ...] | None:
    names = as_names(value)
    if names is None and value is not None:
        raise InputError(f"{role} must be names of columns, not {value!r}")
    return names
