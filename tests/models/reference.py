"""SciPy's solve_ivp, restarted at each event, on a model's Python export."""

import numpy as np
from scipy.integrate import solve_ivp

import switchfit as sf


def module_of(model):
    namespace = {}
    exec(model.to_python(), namespace)
    return namespace


def _crossing(event, side):
    def crossing(*arguments):
        return event(*arguments)

    crossing.terminal, crossing.direction = True, -side
    return crossing


def _mode_on(model, sides):
    node = 0 if len(model.tree) else -1
    while node >= 0:
        guard, above, below = model.tree[node]
        node = above if sides[guard] > 0 else below
    return ~node


def solve(model, x0, t, u=(), mode=0, rtol=1e-12, module=None, **options):
    """States on `t`, and the times of switches. It cannot slide."""
    module, now, x = module or module_of(model), t[0], x0
    rows, switches = [np.array([x0], float)], []
    switched = isinstance(model, sf.SwitchedSystem)
    if switched:
        sides = [1 if event(now, x, u) >= 0 else -1 for event in module["events"]]
        mode = _mode_on(model, sides)
    options = {"method": "DOP853", "rtol": rtol, "atol": rtol, **options}
    for _ in range(2000):
        if switched:
            events, args = list(map(_crossing, module["events"], sides)), (u, mode)
        else:
            events, args = module["events"][mode], (u, mode, now)
        wanted = t[sum(map(len, rows)) :]
        run = solve_ivp(
            module["rhs"], (now, t[-1]), x, t_eval=wanted, events=events, args=args, **options
        )
        rows.append(np.reshape(run.y, (len(x), -1)).T)
        if run.status != 1:
            return np.concatenate(rows), np.array(switches)
        fired = next(i for i, times in enumerate(run.t_events) if len(times))
        now, x, before = run.t_events[fired][0], run.y_events[fired][0], mode
        if switched:
            sides[fired] *= -1
            mode = _mode_on(model, sides)
        else:
            mode, x = events[fired].target, events[fired].reset(now, x, u)
        if (mode != before or not switched) and now > max(switches[-1:], default=t[0]) + 1e-9:
            switches.append(now)
    raise AssertionError(f"the reference chatters at t = {now}, after {switches[:5]}")
