"""How a fit scales with samples, cores, segments, states and degree, and from disk."""

import argparse
import multiprocessing
import tempfile
import threading
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import psutil

import switchfit as sf
from records import LORENZ_STEP, best_seconds, lorenz, pysindy_fit, spring
from switchfit.datasets import add_noise

METHODS = ("auto", "merge", "pwa")
_PIECE = 5_000_000


def seconds(runs, step, **options):
    return best_seconds(lambda: sf.SwitchedODE(**options).fit(runs, step))


def by_samples():
    """Seconds for each curve, by samples."""
    curves = {}
    clean = lorenz(20_000_000)
    noisy = add_noise(clean, 0.01)
    for size in (2_000, 20_000, 200_000, 2_000_000, 20_000_000):
        for name, x in (("clean", clean), ("1% noise", noisy)):
            for threads in (1, 2):
                taken = seconds(x[:size], LORENZ_STEP, n_jobs=threads)
                curves.setdefault(f"{name}, n_jobs={threads}", {})[size] = taken
        if size <= 2_000_000:
            taken = best_seconds(partial(pysindy_fit, clean[:size], LORENZ_STEP, 2))
            curves.setdefault("PySINDy, one mode", {})[size] = taken
    reading = best_seconds(clean.sum)
    print(f"One core reads {clean.nbytes / reading / 1e9:.0f} GB/s from memory, ", end="")
    print(f"which is {1e9 * reading / len(clean):.1f} ns for a sample of three states.\n")
    return curves


def by_shape(cases):
    """Seconds for each method, from a mapping of sizes to runs, step and degree."""
    return {
        method: {k: seconds(x, h, degree=d, method=method) for k, (x, h, d) in cases.items()}
        for method in METHODS
    }


def table(title, curves):
    sizes = list(next(iter(curves.values())))
    print(f"| Milliseconds, by {title} | {' | '.join(f'{size:g}' for size in sizes)} |")
    print("|---" * (len(sizes) + 1) + "|")
    for name, curve in curves.items():
        print(f"| {name} | {' | '.join(f'{1e3 * s:.1f}' for s in curve.values())} |")
    print()


def fit_watching_memory(path):
    """Modes, seconds, and the most memory held, mapped pages aside."""
    process, held, done = psutil.Process(), [], threading.Event()

    def watch():
        while not done.wait(0.01):
            info = process.memory_info()
            held.append(info.rss - getattr(info, "shared", 0))

    threading.Thread(target=watch).start()
    estimator = sf.SwitchedODE()
    taken = best_seconds(lambda: estimator.fit(np.load(path, mmap_mode="r"), LORENZ_STEP), 2)
    done.set()
    return estimator.n_modes_, taken, max(held)


def from_disk(samples):
    with tempfile.TemporaryDirectory() as folder:
        path, start = Path(folder) / "lorenz.npy", (2, 3, 4)
        file = np.lib.format.open_memmap(path, "w+", float, (samples, 3))
        for low in range(0, samples, _PIECE):
            made = lorenz(min(_PIECE, samples - low) + 1, start)
            file[low : low + _PIECE], start = made[:-1], made[-1]
        file.flush()
        del file
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            modes, taken, memory = fresh.submit(fit_watching_memory, path).result()
    print(f"{samples:g} samples from a file: {modes} modes, {taken:.1f} s, {memory / 1e6:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", default="scaling.png", help="where to draw the curves")
    parser.add_argument("--disk", type=float, default=1e8, help="samples to fit from a file, or 0")
    options = parser.parse_args()
    systems = {n: sf.datasets.random_system(0, n, 3, False, 2, 200) for n in range(2, 7)}
    x = lorenz(20_000)
    studies = {
        "samples": by_samples(),
        "segments": by_shape({k: (*spring(100_000, k), 1) for k in (30, 100, 300, 1000, 3000)}),
        "states": by_shape({n: (data.train, data.step, 2) for n, data in systems.items()}),
        "degree": by_shape({degree: (x, LORENZ_STEP, degree) for degree in range(2, 7)}),
    }
    figure, axes = plt.subplots(1, 4, figsize=(13, 3.4), layout="constrained")
    for ax, (title, curves) in zip(axes, studies.items(), strict=True):
        table(title, curves)
        for name, curve in curves.items():
            ax.plot(list(curve), list(curve.values()), "o-", markersize=3, label=name)
        ax.set(xlabel=title, yscale="log", xscale="log" if max(curve) > 10 else "linear")
        ax.legend(fontsize=8, frameon=False, loc="upper left")
        ax.set_ylim(top=ax.get_ylim()[1] * (30 if title == "samples" else 2))
    axes[0].set_ylabel("seconds for a whole fit")
    figure.savefig(options.plot, dpi=80)
    if options.disk:
        from_disk(int(options.disk))


if __name__ == "__main__":
    main()
