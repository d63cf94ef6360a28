"""The arguments that commands share, and what they stand for."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option

from switchfit.data.reading import read
from switchfit.data.run import Trajectories
from switchfit.data.trajectories import measured_by, recordings_for
from switchfit.errors import InputError
from switchfit.models.storage import load

_FILES = "CSV, TSV, Parquet, .npy, .npz or .mat files, folders or patterns."
_MODEL_COLUMNS = " With a saved model, its own."

Model = Annotated[Path, Argument(metavar="MODEL", help="A model that `fit -o` saved.")]
Files = Annotated[list[Path], Argument(metavar="FILES...", help=_FILES)]
OptionalFiles = Annotated[list[Path] | None, Argument(metavar="[FILES]...", help=_FILES)]
Time = Annotated[
    str | None, Option(metavar="COLUMN", help="The times. By default, the evident column.")
]
Step = Annotated[float | None, Option(help="The time between samples, in place of a column.")]
States = Annotated[
    list[str] | None,
    Option(
        "--states",
        "--outputs",
        metavar="A,B",
        help="The columns to model. By default, all that have no other role." + _MODEL_COLUMNS,
    ),
]
Inputs = Annotated[
    list[str] | None,
    Option(metavar="A,B", help="The columns that drive the system." + _MODEL_COLUMNS),
]
RunId = Annotated[
    str | None,
    Option("--run", "--run-id", metavar="COLUMN", help="The column that tells runs apart."),
]
Decimal = Annotated[
    Literal[".", ","] | None, Option(help="The decimal mark, where a file leaves it open.")
]
History = Annotated[
    int | None,
    Option(min=1, help="The first samples of a recording, which give the start. [default: 5%]"),
]
Jobs = Annotated[int | None, Option("--jobs", "-j", help="Threads. By default, every core.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object, for scripts.")]


def listed(values: Sequence[str] | None) -> list[str] | None:
    """The items of an option that is repeated or has commas. Double quotes protect a comma."""
    if not values:
        return None
    rows = csv.reader([" ".join(value.splitlines()) for value in values], skipinitialspace=True)
    return [item.strip() for row in rows for item in row if item.strip()]


def assigned(items: Sequence[str], option: str) -> dict[str, str]:
    """Items such as ``x=1``, by name."""
    pairs = [[part.strip() for part in item.rpartition("=")[::2]] for item in items]
    if not all(map(all, pairs)) or len({name for name, _ in pairs}) < len(pairs):
        raise BadParameter("write NAME=VALUE, with each name once", param_hint=option)
    return {name: value for name, value in pairs}


def read_files(
    files: list[Path],
    time: str | None,
    step: float | None,
    states: list[str] | None,
    inputs: list[str] | None,
    run: str | None,
    decimal: str | None,
    model: Any = None,
) -> Trajectories:
    """The recordings that the options describe, with the columns of `model` if there is one."""
    if time is not None and step is not None:
        raise BadParameter("give either this or --step", param_hint="--time")
    chosen, driving = listed(states), listed(inputs)
    if model is not None:
        chosen, driving = chosen or list(measured_by(model)), driving or list(model.inputs)
    data = read(
        files, time=time, step=step, states=chosen, inputs=driving, run=run, decimal=decimal
    )
    return data if model is None else recordings_for(model, data)


def load_model(path: Path, ability: str, verb: str) -> Any:
    """A saved model that has the attribute `ability`."""
    model = load(path)
    if not hasattr(model, ability):
        raise InputError(f"{path} is of the kind {model.kind!r}, which cannot {verb}")
    return model
