"""The command line. Each command checks its paths, calls the library, and prints."""

import io
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

import switchfit as sf
from switchfit.cli import fitting, models, pictures, recordings
from switchfit.cli.output import FAILED, MISUSED, say
from switchfit.errors import FitWarning, InputError

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


@app.callback(invoke_without_command=True)
def overview(
    context: typer.Context,
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Readable models of switching systems, identified from recorded trajectories.

    \b
    Examples:
      switchfit demo
      switchfit fit run*.csv --degree 2 -o model.json
      switchfit plot model.json run*.csv -o fit.png
      switchfit export model.json -o model.c

    \b
    Exit codes:
      0    done
      1    a file or its data cannot be used
      2    the command line is wrong
      3    a simulation stopped early, or --strict met a doubt
      130  interrupted
    """
    if show_version:
        print(f"switchfit {sf.__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


app.command()(fitting.fit)
app.command()(models.show)
app.command()(recordings.simulate)
app.command()(recordings.label)
app.command()(pictures.plot)
app.command()(models.export)
app.command()(fitting.demo)
app.command("compile")(models.compile_kernels)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name must not cost a finished fit
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FitWarning)  # commands print these from the result
            warnings.showwarning = lambda message, *_: say(f"warning: {message}")
            return app(arguments, prog_name="switchfit", standalone_mode=False) or 0
    except typer.TyperException as error:
        say(f"error: {error.format_message().rstrip('.')}; see --help")
        return MISUSED
    except OSError as error:
        say(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except (InputError, ImportError) as error:
        say(f"error: {error}")
    except MemoryError:
        say("error: there is not enough memory; use fewer samples, columns or terms")
    return FAILED
