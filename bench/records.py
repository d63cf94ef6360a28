"""Long and wide records for the benchmarks, and the one-mode PySINDy fit that they stand beside."""

import time

import numpy as np

import switchfit as sf

LORENZ, LORENZ_STEP = sf.datasets.paper_system("lorenz"), 0.002


def lorenz(samples, start=(2, 3, 4)):
    return LORENZ.simulate(start, np.arange(samples) * LORENZ_STEP, rtol=1e-13).x


def spring(samples, segments):
    """A two-mode oscillator, and the step at which `samples` hold about `segments` visits."""
    model = sf.SwitchedSystem.from_equations("""
        x' = v
        mode 0 when x >= 0: v' = -x - 0.5
        mode 1 otherwise: v' = -4*x + 1
    """)
    step = 2.0 * segments / samples
    starts = [(1, 0), (0.3, 2)]
    return [model.simulate(x, np.arange(samples // 2) * step, rtol=1e-13).x for x in starts], step


def best_seconds(call, repeats=3):
    """The least wall time of several calls, which leaves compilation out."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def pysindy_fit(runs, step, degree):
    import pysindy

    return pysindy.SINDy(feature_library=pysindy.PolynomialLibrary(degree)).fit(runs, t=step)
