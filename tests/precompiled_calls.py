"""A script: compile ahead of time, then print each kernel that varied calls still need."""

import sys
import warnings
from itertools import product

import numpy as np
import pandas as pd

import switchfit as sf
from switchfit.cli import main


def kernels(package):
    modules = [each for name, each in sys.modules.items() if name.split(".")[0] == package]
    return {each for module in modules for each in vars(module).values() if is_kernel(each)}


def is_kernel(value):
    return type(value).__name__ == "CPUDispatcher"


def signatures():
    return {
        (each.__name__, one) for each in kernels("switchfit_kernels") for one in each.signatures
    }


def layouts(x):
    frozen = x.copy()
    frozen.flags.writeable = False
    strided = np.repeat(x, 2, axis=0)[::2]
    return x, frozen, strided, np.asfortranarray(x), x.astype(np.float32), pd.DataFrame(x)


def use(fit, x, step):
    t = np.arange(len(x)) * step
    for given in layouts(x):
        fit.predict(given, mode=0), fit.forecast(given[:10], t), sf.label(fit.model_, given, step)
    fit.simulate(x[0], t), str(fit.report_), fit.labels_


def switched():
    for number, method in product((1, 9, 17), ("auto", "merge", "pwa")):
        data = sf.datasets.paper_variant(number)
        fit = sf.SwitchedODE(**data.degrees, method=method).fit(data.train, data.step)
    use(fit, data.train[0], data.step)
    sf.d_avg(fit, data.model, data.test), fit.predict_mode(data.test[0])
    sf.metrics.error_bound(data.train, data.step, fit.labels_)
    data = sf.datasets.paper_variant(1)
    for runs in zip(*map(layouts, data.train), strict=True):
        sf.SwitchedODE(1).fit(list(runs), data.step)
        sf.stencils.central(2).derivative(runs[0], data.step)
        sf.stencils.forward(2).derivative(runs[0], np.arange(len(runs[0])) ** 1.5)
    sf.SwitchedODE(1, method="merge", boundary="svm").fit(data.train, data.step)
    for seed, noise in enumerate((0, 1e-4, 1e-3, 1e-2)):
        data = sf.datasets.random_system(seed, n_states=2, n_modes=seed + 1)
        runs = sf.datasets.add_noise(data.train, noise)
        runs[0][20] = np.nan
        sf.SwitchedODE(**data.degrees).fit(runs, data.step)
    sf.SwitchedODE(0, terms=["sin(x1)"], shared=["x1"]).fit(runs, data.step)
    data = sf.datasets.soft_wall_cartpole(10)
    positions = [run[:, :2] for run in data.train]
    sf.SwitchedODE(1, order=2).fit(positions, data.step, data.train_inputs)
    x = sf.datasets.paper_system("lorenz").simulate([5, 5, 5], np.arange(140_000) / 500).x
    sf.SwitchedODE().fit(sf.datasets.add_noise(x, 1e-3), 1 / 500)


def hybrid():
    examples = sf.datasets.timed_converter(), sf.datasets.relay(), sf.datasets.bouncing_ball()
    for data, noise in product((*examples, sf.datasets.random_automaton(7)), (0, 1e-3)):
        fit = sf.HybridODE().fit(sf.datasets.add_noise(data.train, noise), data.step)
    use(fit, data.test[0], data.step)


warnings.simplefilter("error")
assert main(["compile"]) == 0
known = signatures()
print(*(each.__name__ for each in kernels("switchfit") if not each.signatures))
warnings.simplefilter("ignore", sf.FitWarning)
switched()
hybrid()
print(*signatures() - known, sep="\n")
