"""Accuracy of the default method on the paper's 20 variants under noise, and on the EMPS drive."""

import os
from pathlib import Path

import numpy as np
from scipy.io import loadmat
from scipy.stats import gmean

import switchfit as sf


def variants():
    print("| Noise | Right number of modes | d_avg, geometric mean |\n|---|---|---|")
    cases = sf.datasets.paper_variants()
    for noise in (0, 1e-5, 1e-3, 1e-2):
        errors, right = [], 0
        for seed, data in enumerate(cases):
            runs = sf.datasets.add_noise(data.train, noise, seed)
            fit = sf.SwitchedODE(**data.degrees).fit(runs, data.step)
            errors.append(max(sf.d_avg(fit, data.model, data.train + data.test), 1e-16))
            right += fit.n_modes_ == data.model.n_modes
        print(f"| {100 * noise:g}% | {right} of {len(cases)} | {gmean(errors):.1e} |")


def drive(folder):
    records = (loadmat(folder / name) for name in ("DATA_EMPS.mat", "DATA_EMPS_PULSES.mat"))
    (q, force), (later, later_force) = ((r["qm"], r["gtau"] * r["vir"]) for r in records)
    fit = sf.SwitchedODE(degree=1, order=2).fit(q, 1e-3, force)
    made = fit.forecast(later[:10], np.arange(len(later)) * 1e-3, later_force).x
    mass = 1 / fit.model_.coefficients[0, 1, -1]
    score = 1 - np.sqrt(np.mean((made - later) ** 2)) / later.std()
    print(f"\n{fit.model_}\nmass {mass:.1f} kg; free run of the test record: {score:.1%}")


if __name__ == "__main__":
    variants()
    if "SWITCHFIT_DATA" in os.environ:
        drive(Path(os.environ["SWITCHFIT_DATA"]) / "emps")
