"""Seeded random hybrid automata: a cycle of linear modes, with hysteresis, timers and resets."""

import numpy as np

from switchfit.datasets.dataset import Dataset, check_whole, simulate
from switchfit.models.automaton import HybridAutomaton

_TRAIN_RUNS, _TEST_RUNS = 10, 2
_SHORTEST_TYPICAL_VISIT = 15


def random_automaton(
    seed: int, n_states: int | None = None, n_modes: int | None = None, sampled: bool | None = None
) -> Dataset:
    """A random automaton whose stable linear modes follow each other in a cycle.

    Each mode heads for its own equilibrium, and ends at a threshold on the way (on one state, or
    oblique) or after a set time. About one transition in five also resets a state.

    Parameters
    ----------
    seed : int
    n_states : int, optional
        From 1 to 4. What is left out is drawn from the seed.
    n_modes : int, optional
        From 2 to 4.
    sampled : bool, optional
        Whether guards are checked only at the samples.
    """
    check_whole("seed", seed, 0)
    check_whole("n_states", n_states, 1, 4)
    check_whole("n_modes", n_modes, 2, 4)
    rng = np.random.default_rng(seed)
    drawn = int(rng.integers(1, 5)), int(rng.integers(2, 5)), rng.random() < 0.25
    n, modes = n_states or drawn[0], n_modes or drawn[1]
    while True:
        step = round(float(np.exp(rng.uniform(np.log(0.01), np.log(0.06)))), 3)
        text = _draw(rng, n, modes)
        text += f"\nsample_time: {step}" if (drawn[2] if sampled is None else sampled) else ""
        model, n_steps = HybridAutomaton.from_equations(text), round(5 * modes / step)
        runs = [
            simulate(model, rng.uniform(-2, 2, n), step, n_steps, mode=int(rng.integers(modes)))
            for _ in range(_TRAIN_RUNS + _TEST_RUNS)
        ]
        if all(run.success and _cycles_well(run.mode, modes) for run in runs):
            break
    name = f"random automaton {seed}"
    train, test = runs[:_TRAIN_RUNS], runs[_TRAIN_RUNS:]
    return Dataset.of_runs(train, test, name=name, model=model, step=step, degree=1, guard_degree=1)


def _draw(rng: np.random.Generator, n: int, n_modes: int) -> str:
    turning = np.diag(rng.uniform(0.3, 1.2, n - 1) * rng.choice([-1, 1], n - 1), 1)
    shared = turning - turning.T - np.diag(rng.uniform(0.4, 1.2, n))
    targets = rng.uniform(-3, 3, (n_modes, n))
    lines, transitions = [], []
    for mode, target in enumerate(targets):
        matrix, changed = shared.copy(), rng.integers(n)
        matrix[changed, changed] *= rng.choice([0.5, 1.0, 1.6])
        lines.append(f"mode m{mode}:")
        lines += [f"x{i}' = {_sum(row)} + {-row @ target:.2f}" for i, row in enumerate(matrix)]
        state, rule = rng.integers(n), _guard(rng, targets[mode - 1], target)
        if rng.random() < 0.2:
            rule += f" then x{state} := {rng.uniform(0.3, 0.7):.1f}*x{state} + {rng.normal():.1f}"
        transitions.append(f"m{mode} -> m{(mode + 1) % n_modes} when {rule}")
    return "\n".join(lines + transitions).replace("+ -", "- ")


def _guard(rng: np.random.Generator, origin: np.ndarray, target: np.ndarray) -> str:
    """A timer, or a threshold that any path from `origin` to `target` crosses."""
    if rng.random() < 0.2:
        return f"dwell >= {rng.uniform(0.7, 2):.3f}"
    heading = target - origin
    normal, leading = np.zeros(len(target)), np.argsort(-np.abs(heading))
    normal[leading[0]] = 1.0
    if len(target) > 1 and rng.random() < 0.4:
        normal[leading[1]] = round(rng.uniform(0.3, 0.9), 1)
    normal *= np.sign(heading)
    return f"{_sum(normal)} >= {normal @ (origin + rng.uniform(0.65, 0.85) * heading):.2f}"


def _sum(coefficients: np.ndarray) -> str:
    return " + ".join(f"{c:.2f}*x{i}" for i, c in enumerate(coefficients) if c)


def _cycles_well(modes: np.ndarray, n_modes: int) -> bool:
    """Whether a run skips no mode, and stays in each mode long enough to show it."""
    changes = np.flatnonzero(np.diff(modes)) + 1
    if len(changes) <= n_modes:
        return False
    visited, lengths = modes[changes[:-1]], np.diff(changes)
    in_order = ((modes[changes] - modes[changes - 1]) % n_modes == 1).all()
    return bool(in_order) and all(
        np.median(lengths[visited == mode]) >= _SHORTEST_TYPICAL_VISIT for mode in range(n_modes)
    )
