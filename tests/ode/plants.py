"""Small plants with known equations, integrated by SciPy so that no test trusts the simulator."""

from functools import cache

import numpy as np
from scipy.integrate import solve_ivp

import switchfit as sf

TEXTS = {
    "spring": """
        x' = v
        mode 0 when x >= 0.2: v' = -x - 0.05*v
        mode 1 otherwise: v' = -4*x - 0.05*v + 1.2
    """,
    "wall": """
        x' = v
        mode 0 when x >= 0.5: v' = -21*x - 0.05*v + 10
        mode 1 otherwise: v' = -x - 0.05*v
    """,
    "predators": """
        mode 0 when x >= 3:
            x' = 1.2*x - 0.6*x*v
            v' = 0.3*x*v - v
        mode 1 otherwise:
            x' = x - 0.5*x*v
            v' = 0.3*x*v - 0.8*v
    """,
    # The fields agree a little way past the guard, where their flows touch but do not cross.
    "near miss": """
        v' = -x - 0.02*v
        mode 0 when v >= -0.06: x' = 1.5*v
        mode 1 otherwise: x' = v
    """,
}
_STARTS = {"predators": [(1, 1), (4, 1), (2, 4)]}
STEP, LENGTH = 0.02, 1200


def model(name):
    return sf.SwitchedSystem.from_equations(TEXTS[name])


def integrate(system, start, t, u=None):
    """Samples of a two-mode system, with every crossing located."""

    def inputs(time):
        return None if u is None else np.atleast_1d(u(time))

    def guard(time, x):
        z = x if u is None else np.append(x, inputs(time))
        return float(system.guards[0] @ system.guard_terms.evaluate(z[:, None].copy())[:, 0])

    now, x, rows = t[0], np.array(start, float), [[start]]
    above = guard(now, x) >= 0
    while now < t[-1]:
        guard.terminal, guard.direction = True, -1 if above else 1
        mode = ~int(system.tree[0, 1 if above else 2])
        run = solve_ivp(
            lambda time, y, mode=mode: system.predict(y, inputs(time), mode),
            (now, t[-1]), x, "DOP853", dense_output=True, events=guard, rtol=1e-13, atol=1e-13,
        )  # fmt: skip
        inside = t[(t > now) & (t <= run.t[-1])]
        rows += [run.sol(inside).T] if len(inside) else []
        now, x, above = run.t[-1], run.y[:, -1], not above
    return np.concatenate(rows)


@cache
def runs(name):
    system, t = model(name), np.arange(LENGTH) * STEP
    starts = _STARTS.get(name, [(-2, 0), (-1, 1), (0.1, -1.5)])
    if system.states[0] == "v":
        starts = [start[::-1] for start in starts]
    made = [integrate(system, start, t) for start in starts]
    for run in made:
        run.flags.writeable = False
    return made


def error(fit, name, scale=1.0, origin=0.0):
    """d_avg along the clean runs, for a fit in units ``x * scale + origin``."""
    x = np.concatenate(runs(name))
    return sf.relative_difference(
        fit.predict(x * scale + origin) / scale, model(name).predict(x)
    ).mean()


def degree(name):
    return 2 if name == "predators" else 1
