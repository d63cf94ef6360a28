"""The commands that need no data: show, export and compile."""

import tempfile
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

import switchfit as sf
from switchfit.cli import options
from switchfit.cli.output import check_output, described, print_json, say


def show(model: options.Model, as_json: options.Json = False) -> None:
    """Print a saved model's equations and guards.

    \b
    Example:
      switchfit show model.json
    """
    loaded = sf.load(model)
    if as_json:
        print_json(described(loaded))
    else:
        print(loaded)


def export(
    model: options.Model,
    output: Annotated[
        Path | None, Option("--output", "-o", help="The file to write. By default, stdout.")
    ] = None,
    format_name: Annotated[
        str | None,
        Option("--format", "-f", metavar="NAME", help="By default, the output's suffix decides."),
    ] = None,
) -> None:
    """Write a model as C99, Python, LaTeX or SpaceEx XML.

    \b
    Examples:
      switchfit export model.json -o model.c
      switchfit export model.json --format latex
    """
    from switchfit.models.export import FORMATS

    suffix = output.suffix.lower() if output else ""
    name = format_name.lower() if format_name else {v: k for k, v in FORMATS.items()}.get(suffix)
    if name not in FORMATS:
        choices = ", ".join(f"{name} ({suffix})" for name, suffix in FORMATS.items())
        raise BadParameter(f"name it, or give -o its suffix: {choices}", param_hint="--format")
    check_output(output, [model], suffix == FORMATS[name])
    loaded = options.load_model(model, "export", "be exported")
    if output:
        loaded.export(output, name)
        return
    with tempfile.TemporaryDirectory() as folder:
        loaded.export(scratch := Path(folder, f"model{FORMATS[name]}"), name)
        print(scratch.read_text(encoding="utf-8"), end="")


def compile_kernels() -> None:
    """Compile every kernel now, so that no later call waits.

    \b
    Example, as a step of an image's build:
      NUMBA_CACHE_DIR=/var/cache/switchfit switchfit compile
    """
    sf.precompile()
    say("the kernels are compiled")
