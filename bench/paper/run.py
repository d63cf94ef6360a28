"""Rebuild the experiments of "Inferring Switched Nonlinear Dynamical Systems" (Jin et al.).

Writes table1.md, table2.md and figure5.png.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import baselines
import numpy as np
import pysindy
from matplotlib.figure import Figure
from tqdm import tqdm

import switchfit as sf

METHODS = ("merge", "pwa")


def timed(call, repeats=3):
    """The result, and the best time in milliseconds, which leaves compilation out."""
    best = np.inf
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        best = min(best, time.perf_counter() - start)
    return result, 1e3 * best


def markdown(header, rows):
    return "".join(
        f"| {' | '.join(map(str, r))} |\n" for r in [header, ["---"] * len(header), *rows]
    )


def identify(data, method, **options):
    told = {"n_modes": data.model.n_modes, "delta": data.delta}
    estimator = sf.SwitchedODE(**data.degrees, method=method, **told, **options)
    return estimator.fit(data.train, data.step)


def fit_one_mode(data):
    library = pysindy.PolynomialLibrary(data.degree)
    return pysindy.SINDy(feature_library=library).fit(data.train, t=data.step)


def measure(data):
    """One variant's figures, by column."""

    def d_avg(model):
        return sf.d_avg(model, data.model, data.train + data.test)

    row = {}
    for method in METHODS:
        fit, milliseconds = timed(partial(identify, data, method))
        row[f"{method}, published"] = data.published[method]
        row[f"{method}, SVM"] = d_avg(identify(data, method, eps=baselines.EPS, boundary="svm"))
        row[method], row[f"{method} ms"] = d_avg(fit), milliseconds
    row["PySINDy ms"] = timed(partial(fit_one_mode, data))[1]
    model, milliseconds = timed(partial(baselines.dbscan, data), 1)
    row["DBSCAN, published"] = data.published["dbscan"]
    row["DBSCAN"], row["DBSCAN ms"] = d_avg(model), milliseconds
    model, milliseconds = timed(partial(baselines.PiecewiseAffine, data))
    row["MOSAIC, published"] = data.published["mosaic"]
    return row | {"affine": d_avg(model), "affine ms": milliseconds, "affine modes": model.n_modes}


def table_1(variants):
    figures = [measure(data) for data in tqdm(variants, "Table 1", disable=None)]
    columns = list(figures[0])
    means = {c: np.exp(np.log([max(row[c], 1e-16) for row in figures]).mean()) for c in columns}
    settings = [[v.number, v.system, len(v.train), v.step, v.duration, v.delta] for v in variants]
    rows = [
        setting
        + [f"{row[c]:.4g}" if c.endswith(("ms", "modes")) else f"{row[c]:.1e}" for c in columns]
        for setting, row in zip(
            [*settings, ["geometric mean"] + [""] * 5], [*figures, means], strict=True
        )
    ]
    return (
        "# Table 1: d_avg and time on the variants\n\n"
        '"SVM" is the paper\'s pipeline, with eps = 0.01. The plain columns are the default '
        "boundaries and refit. PySINDy fits a single mode.\n\n"
    ) + markdown(["variant", "system", "runs", "step", "duration", "delta", *columns], rows)


def table_2(variants, trials, seconds):
    def cell(data, seed):
        (d_avg, ended), milliseconds = timed(partial(baselines.nelder_mead, data, seed, seconds), 1)
        return f"{d_avg:.5f} ({milliseconds / 1e3:.1f} s{'' if ended else ', stopped'})"

    rows = [
        [data.number] + [cell(data, seed) for seed in range(trials)]
        for data in tqdm(variants, "Table 2", disable=None)
    ]
    return (
        "# Table 2: d_avg of Nelder-Mead on Eq. 20, from random starts\n\n"
        f"A trial is stopped after {seconds:g} s; the paper allowed 1200 s. Each sample is scored "
        "with the mode that suits it best.\n\n"
    ) + markdown(["variant", *(f"#{k + 1}" for k in range(trials))], rows)


def figure_5(lags):
    data = sf.datasets.paper_variant(1)
    t, fit = np.arange(len(data.train[0])) * data.step, identify(data, "merge")
    panels = {
        "(a) The Isolette runs": [],
        f"(b) Linear ARX with {lags} lags, run freely": baselines.linear_arx(data.train, lags),
        "(c) InferByMerge, run freely": [fit.simulate(x[0], t).x for x in data.train],
    }
    figure = Figure(figsize=(12, 6), layout="constrained")
    grid = figure.subplots(2, 3, sharex=True, sharey="row")
    for column, (title, made) in zip(grid.T, panels.items(), strict=True):
        for state, axes in enumerate(column):
            axes.plot(t, np.array(data.train)[..., state].T, color="0.65", lw=3)
            if made:
                axes.plot(t, np.array(made)[..., state].T, "C3--", lw=1.2)
        column[0].set_title(title)
        column[1].set_xlabel("time")
    grid[0, 0].set_ylabel("box temperature c")
    grid[1, 0].set_ylabel("heater temperature q")
    figure.legend(grid[0, 1].lines[1:3], ["data", "model"], loc="outside lower center", ncols=2)
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("build/paper"))
    parser.add_argument("--variants", type=int, nargs="+", default=range(1, 21))
    parser.add_argument("--trials", type=int, default=5, help="of Nelder-Mead on each variant")
    parser.add_argument("--seconds", type=float, default=1.0, help="for each Nelder-Mead trial")
    parser.add_argument("--lags", type=int, default=4, help="of the ARX model")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="pysindy")  # it is only timed
    options.out.mkdir(parents=True, exist_ok=True)
    variants = [sf.datasets.paper_variant(number) for number in options.variants]
    figure_5(options.lags).savefig(options.out / "figure5.png", dpi=110)
    for name, make in {
        "table1.md": partial(table_1, variants),
        "table2.md": partial(table_2, variants, options.trials, options.seconds),
    }.items():
        (options.out / name).write_text(text := make(), encoding="utf-8")
        print(text)


if __name__ == "__main__":
    main()
