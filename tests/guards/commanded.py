"""Labelled records in which an unseen signal commands the switches, so that no guard exists."""

import numpy as np

from switchfit.ode.basis import make_basis
from switchfit.ode.record import Labelled, Record, Switches

STEP = 0.01


def commanded(seed, n_modes, n_switches, n_states=3, degree=1):
    """A record of stable modes that follow each other at random, and its basis for guards."""
    rng = np.random.default_rng(seed)
    targets = rng.uniform(-3, 3, (n_modes, n_states))
    modes = np.cumsum(rng.integers(1, n_modes, n_switches + 1)) % n_modes
    times = np.cumsum(rng.uniform(0.1, 0.7, n_switches + 1))
    entries, starts = np.r_[0.0, times[:-1]], np.zeros((n_switches + 1, n_states))
    for k, length in enumerate(np.diff(entries)):
        starts[k + 1] = targets[modes[k]] + (starts[k] - targets[modes[k]]) * np.exp(-length)
    t = np.arange(0, times[-1], STEP)
    visit = times.searchsorted(t)
    goal = targets[modes[visit]]
    z = goal + (starts[visit] - goal) * np.exp(entries[visit] - t)[:, None]
    crossing, error = starts[1:], np.full((n_switches, n_states), 1e-6)
    switches = Switches(
        t.searchsorted(times[:-1]), modes[:-1], modes[1:], np.zeros(n_switches, bool), times[:-1],
        error[:, 0], crossing, crossing, targets[modes[:-1]] - crossing,
        targets[modes[1:]] - crossing, error,
    )  # fmt: skip
    record = Record(np.ascontiguousarray(z.T), t, np.array([0, len(t)]), n_states, STEP, True)
    labelled = Labelled(record, modes[visit], n_modes, switches, error[0], z.mean(0), z.std(0))
    return labelled, make_basis(record.z, labelled.centre, labelled.spread, degree)
