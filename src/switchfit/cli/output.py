"""What commands print and write. Results go to stdout, and everything else to stderr."""

import csv
import json
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from typer import BadParameter

from switchfit.data.formats import files_of
from switchfit.files import check_writable, replacing

FAILED, MISUSED, DOUBTFUL = 1, 2, 3
_FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r")


def say(text: str) -> None:
    """One line on stderr."""
    print(" ".join(text.splitlines()), file=sys.stderr)


def print_json(content: dict[str, Any]) -> None:
    """Strict JSON, with null for NaN."""
    print(json.dumps(json.loads(json.dumps(content), parse_constant=lambda _: None)))


def described(model: Any) -> dict[str, Any]:
    """A model as scripts get it."""
    return {"kind": model.kind, "text": str(model), "model": model.to_dict()}


def check_output(path: Path | None, inputs: Sequence[Path], replaceable: bool = True) -> None:
    """Refuse, before any work, an output that cannot be written or that would destroy data.

    In ``-o run*.csv`` the shell hands the first recording to -o, and so it is no input. A file
    that is not `replaceable`, being of another sort than the output, is therefore kept too.
    """
    if path is None:
        return
    check_writable(path)
    if not path.is_file():
        return
    if any(path.samefile(file) for given in inputs for file in files_of(given)):
        raise BadParameter(f"{path} is also an input; choose another name", param_hint="the output")
    if path.stat().st_size and not replaceable:
        raise BadParameter(
            f"{path} exists, and is no earlier output; choose another name, or remove it first",
            param_hint="the output",
        )


def check_table_output(path: Path | None, inputs: Sequence[Path]) -> None:
    """The same for a table. All that the commands write end with the column "mode"."""
    if path is None:
        return
    if path.suffix.lower() not in ("", ".csv", ".txt"):
        raise BadParameter("tables are written as CSV; end the name in .csv", param_hint="-o")
    earlier = False
    if path.is_file():
        with path.open("rb") as file:
            earlier = file.readline(1 << 20).rstrip().endswith(b",mode")
    check_output(path, inputs, earlier)


def as_cell(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return f"'{text}" if text.lstrip(" ").startswith(_FORMULA_SIGNS) else text


def write_table(path: Path | None, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """CSV, to a file or to stdout."""
    with ExitStack() as stack:
        file = sys.stdout
        if path is not None:
            scratch = stack.enter_context(replacing(path))
            file = stack.enter_context(scratch.open("w", encoding="utf-8", newline=""))
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(as_cell, header))
        writer.writerows(rows)
