"""Each command as a new process with cached kernels, and the plots on ten million samples.

pytest bench/test_cli.py
"""

import io
import subprocess
import sys

import numpy as np
import pytest
from matplotlib import pyplot

import switchfit as sf

FIT_GOAL_SECONDS = 4
COMMANDS = {
    "help": "--help",
    "fit": "fit run*.csv --degree 2 -o fitted.json",
    "show": "show model.json",
    "simulate": "simulate model.json run*.csv -o replay.csv",
    "label": "label model.json run*.csv -o modes.csv",
    "plot": "plot model.json run*.csv -o fit.png",
    "export": "export model.json -o model.c",
    "demo": "demo",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The Isolette system, as a spreadsheet with decimal commas saves it."""
    folder, data = tmp_path_factory.mktemp("cli"), sf.datasets.paper_variant(1)
    data.model.save(folder / "model.json")
    for number, run in enumerate(data.train):
        rows = np.column_stack([np.arange(len(run)) * data.step, run])
        np.savetxt(text := io.StringIO(), rows, "%.15g", ";", header="Time [s];c;q", comments="")
        (folder / f"run{number}.csv").write_text(text.getvalue().replace(".", ","), "utf-8-sig")
    return folder


@pytest.mark.parametrize("name", COMMANDS)
def test_command(benchmark, folder, name):
    command = [sys.executable, "-m", "switchfit", *COMMANDS[name].split()]
    options = {"cwd": folder, "check": True, "capture_output": True}
    benchmark.pedantic(subprocess.run, (command,), options, rounds=2, warmup_rounds=name == "fit")
    if name == "fit" and benchmark.stats:
        assert benchmark.stats["min"] < FIT_GOAL_SECONDS


@pytest.fixture(scope="module")
def long_run():
    model = sf.datasets.paper_system("lorenz")
    x = model.simulate([5, 5, 5], np.arange(10**7) / 500).x
    return model, x, sf.label(model, x, 0.002)


@pytest.mark.parametrize("view", ["runs", "portrait", "simulation"])
def test_plot(benchmark, long_run, view):
    model, x, labelling = long_run
    options = {} if view == "simulation" else {"labelling": labelling}
    pyplot.switch_backend("agg")

    def draw():
        figure = np.ravel(getattr(sf.plot, view)(model, x, 0.002, **options))[0].figure
        figure.savefig(picture := io.BytesIO())
        pyplot.close(figure)
        return picture.getvalue()

    assert benchmark.pedantic(draw, rounds=2).startswith(b"\x89PNG")
