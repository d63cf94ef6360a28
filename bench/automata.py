"""How well HybridODE learns automata, clean and with 0.1% noise.

Random automata come from the held-out seeds, and count as recovered as in recovery.py. With
SWITCHFIT_DATA set, its 12 benchmark automata and its three tanks follow. Their error is the mean
free-run error from the first 10 samples of each test run, over each state's largest magnitude.
"""

import argparse
import json
import os
import warnings
from pathlib import Path

import numpy as np
from scipy.io import loadmat
from tqdm import tqdm

import switchfit as sf
from recovery import REPORTING_SEEDS, attempt, report

NOISE = (0.0, 1e-3)
TEST_RUNS = 6


def forecast_error(fit, runs, step, inputs):
    misses = [
        np.abs(fit.forecast(x[:10], step * np.arange(len(x)), u).x - x)
        / np.abs(x).max(0).clip(1e-12)
        for x, u in zip(runs, inputs, strict=True)
    ]
    return np.mean(misses)


def benchmark_automata(folder):
    print("## Benchmark automata\n")
    print(
        "| Automaton | True modes | Dainarx's error | Clean: modes, error | Noisy: modes, error |"
    )
    print("|---|---|---|---|---|")
    for name, spec in json.loads((folder / "index.json").read_text()).items():
        x, u, step = map(np.load(folder / f"{name}.npz").get, ("x", "u", "dt"))
        inputs = list(u) if u.size else [None] * len(x)
        cells = [name, str(spec["modes"]), f"{spec['dainarx_error']:.1e}"]
        for noise in NOISE:
            train = sf.datasets.add_noise(list(x[TEST_RUNS:]), noise)
            fit = sf.HybridODE(**spec["settings"])
            fit.fit(train, float(step), inputs[TEST_RUNS:] if u.size else None)
            error = forecast_error(fit, x[:TEST_RUNS], step, inputs[:TEST_RUNS])
            cells.append(f"{fit.n_modes_}, {error:.1e}")
        print(f"| {' | '.join(cells)} |", flush=True)


def three_tanks(folder):
    runs = {k: loadmat(folder / f"training{k}.mat")["xout"] for k in range(1, 11)}
    test = [runs.pop(2), runs.pop(6)]
    fit = sf.HybridODE().fit(list(runs.values()), 0.01)
    error = forecast_error(fit, test, 0.01, [None] * len(test))
    print(f"\n## Three tanks: {fit.n_modes_} modes, error {error:.1e}\n")
    for transition in fit.model_.transitions:
        print(f"- {transition.source} -> {transition.target} {fit.model_.describe(transition)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=60, help="how many random automata")
    seeds = range(REPORTING_SEEDS, REPORTING_SEEDS + parser.parse_args().count)
    warnings.simplefilter("ignore", sf.FitWarning)
    outcomes = [
        attempt("automata", seed, noise, "auto")
        for seed in tqdm(seeds, disable=None)
        for noise in NOISE
    ]
    report("automata", outcomes)
    if folder := os.environ.get("SWITCHFIT_DATA"):
        benchmark_automata(Path(folder) / "automata")
        three_tanks(Path(folder) / "three_tank")


if __name__ == "__main__":
    main()
