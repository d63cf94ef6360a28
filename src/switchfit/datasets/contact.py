"""Mechanisms that touch soft stops, kept upright by a controller: the regression paper's examples.

Both are linearised about the upright position, as in Aydinoglu, Preciado and Posa (2021).
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.linalg import solve_continuous_are

from switchfit.datasets.dataset import check_whole
from switchfit.models.switched import SwitchedSystem

_STEP, _TEST_RUNS = 0.01, 20
# Of this many random starts, the one that is cheapest to recover from is used.
_STARTS_A_RUN = 40


@dataclass(frozen=True, eq=False)
class ContactDataset:
    """Noise-free runs under a linear-quadratic regulator, with random excitation on its input.

    Attributes
    ----------
    name : str
    model : SwitchedSystem
        The truth. Its modes are the contact with either stop, and free motion.
    step : float
        The time between samples, over which the input is held.
    train, test : list of arrays (samples, 4)
        Two positions, then their velocities.
    train_inputs, test_inputs : list of arrays (samples, 1)
    """

    name: str
    model: SwitchedSystem = field(repr=False)
    step: float
    train: list[np.ndarray] = field(repr=False)
    test: list[np.ndarray] = field(repr=False)
    train_inputs: list[np.ndarray] = field(repr=False)
    test_inputs: list[np.ndarray] = field(repr=False)

    def pairs(self, test: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """X, each state with its input, and Y, the next state, of the training or test runs."""
        states, inputs = (self.test, self.test_inputs) if test else (self.train, self.train_inputs)
        before = np.concatenate([np.hstack(run)[:-1] for run in zip(states, inputs, strict=True)])
        return before, np.concatenate([run[1:] for run in states])


def soft_wall_cartpole(
    n_runs: int = 30, n_steps: int = 100, random_state: Any = 0
) -> ContactDataset:
    """A pole on a cart, whose tip bounces between two springy walls 0.1 m to either side.

    There are `n_runs` training runs and 20 test runs, each of `n_steps` steps of 0.01 s.
    """
    pole = "omega' = (g*(cart + mass)*theta + force)/(length*cart)"
    tip, spring = "length*theta - x", "stiffness/(length*mass)"
    model = SwitchedSystem.from_equations(
        f"""
        inputs: force (held)
        x' = v
        theta' = omega
        v' = (g*mass*theta + force)/cart
        mode 0 when {tip} >= wall:  {pole} - {spring}*({tip} - wall)
        mode 1 when {tip} <= -wall: {pole} - {spring}*({tip} + wall)
        mode 2 otherwise:           {pole}
        """,
        {"g": 9.81, "cart": 1.0, "mass": 0.1, "length": 0.5, "wall": 0.1, "stiffness": 10.0},
    )
    return _regulated("soft-wall cart-pole", model, 0.3, n_runs, n_steps, random_state)


def acrobot(n_runs: int = 30, n_steps: int = 100, random_state: Any = 0) -> ContactDataset:
    """A double pendulum driven at its elbow, whose shoulder meets soft limits at 0.2 rad.

    There are `n_runs` training runs and 20 test runs, each of `n_steps` steps of 0.01 s.
    """
    coupling = "(l1 + l2)/(l1^2*l2*m1)"
    shoulder = f"w1' = g/l1*q1 - g*m2/(l1*m1)*q2 - {coupling}*torque"
    elbow = (
        "w2' = -g/l1*q1 + g*(l1*m1 + (l1 + l2)*m2)/(l1*l2*m1)*q2"
        " + (m1*l1^2 + m2*(l1 + l2)^2)/(l1^2*l2^2*m1*m2)*torque"
    )

    def against(stop: str) -> str:
        spring = f"stiffness*(q1 - {stop})"
        return f"{shoulder} - {spring}/(l1^2*m1); {elbow} + {spring}*{coupling}"

    model = SwitchedSystem.from_equations(
        f"""
        inputs: torque (held)
        q1' = w1
        q2' = w2
        mode 0 when q1 >= limit:  {against("limit")}
        mode 1 when q1 <= -limit: {against("(-limit)")}
        mode 2 otherwise:         {shoulder}; {elbow}
        """,
        {"g": 9.81, "m1": 0.5, "m2": 1.0, "l1": 0.5, "l2": 1.0, "limit": 0.2, "stiffness": 1.0},
    )
    return _regulated("acrobot", model, 0.6, n_runs, n_steps, random_state)


def _regulated(
    name: str, model: SwitchedSystem, reach: float, n_runs: int, n_steps: int, random_state: Any
) -> ContactDataset:
    """Runs whose first position starts within `reach`, and the other states within 1."""
    check_whole("n_runs", n_runs or 0, 1)
    check_whole("n_steps", n_steps or 0, 1)
    unit = np.eye(5)
    jacobian = model.predict(unit[:, :4], unit[:, 4:], mode=2).T
    cost = solve_continuous_are(jacobian[:, :4], jacobian[:, 4:], np.eye(4), np.eye(1))
    gain, rng = jacobian[:, 4] @ cost, np.random.default_rng(random_state)

    def runs(count: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
        starts = rng.uniform(-1, 1, (_STARTS_A_RUN * count, 4)) * [reach, 1, 1, 1]
        states = np.empty((count, n_steps + 1, 4))
        states[:, 0] = starts[np.argsort((starts @ cost * starts).sum(axis=1))[:count]]
        inputs = rng.standard_normal((count, n_steps + 1, 1))
        for x, u in zip(states, inputs, strict=True):
            for i in range(n_steps):
                u[i] -= gain @ x[i]
                x[i + 1] = model.simulate(x[i], [0.0, _STEP], u[i]).x[1]
            u[-1] -= gain @ x[-1]
        return list(states), list(inputs)

    (test, test_inputs), (train, train_inputs) = runs(_TEST_RUNS), runs(n_runs)
    return ContactDataset(name, model, _STEP, train, test, train_inputs, test_inputs)
