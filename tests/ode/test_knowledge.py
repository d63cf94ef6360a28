"""Inputs, higher orders, and what the user already knows."""

from functools import cache

import numpy as np
import pytest

import switchfit as sf
from ode import plants
from ode.plants import STEP
from switchfit.datasets import add_noise

pytestmark = pytest.mark.filterwarnings("error::switchfit.FitWarning")
TIMES = np.arange(3000) * STEP
PENDULUM = """
    inputs: u
    a' = v
    mode 0 when a >= 0.5: v' = u - 9.81*sin(a) - 0.4*v - 40*a + 20
    mode 1 otherwise: v' = u - 9.81*sin(a) - 0.4*v
"""


def push(t):
    return 5 * np.sin(1.1 * t) + 3 * np.sin(2.9 * t)


@cache
def pendulum():
    system = sf.SwitchedSystem.from_equations(PENDULUM)
    return system, plants.integrate(system, (0, 0), TIMES, push)


def difference(found, system, x, u):
    return sf.relative_difference(found.predict(x, u), system.predict(x, u)).mean()


@pytest.mark.parametrize(("noise", "bound"), [(0, 1e-8), (1e-3, 1e-3)])
@pytest.mark.parametrize("order", [1, 2])
def test_an_input_and_an_extra_term(noise, bound, order):
    system, x = pendulum()
    seen = dict(zip("av", add_noise(x, noise).T[: 3 - order], strict=False))
    found = sf.SwitchedODE(1, order=order, terms=["sin(a)"]).fit(seen, STEP, push(TIMES))
    assert found.n_modes_ == 2
    assert difference(found, system, x, push(TIMES)) < bound * (1 if order == 1 else 100)
    history = {name: values[:40] for name, values in seen.items()}
    ahead = found.forecast(history, TIMES[:300], push(TIMES[:300]))
    np.testing.assert_allclose(ahead.x[:, 0], x[:300, 0], atol=0.1 if noise else 1e-4)


@pytest.mark.parametrize("hold", [1, 5, 50])
@pytest.mark.parametrize("noise", [0, 1e-3])
@pytest.mark.parametrize("told", [None, True])
def test_held_inputs(hold, noise, told):
    text = """
        inputs: u (held)
        x' = v
        mode 0 when x >= 0: v' = u - x - 0.5*v
        mode 1 otherwise: v' = 2*u - 3*x - 0.5*v
    """
    system = sf.SwitchedSystem.from_equations(text)
    u = np.random.default_rng(0).normal(0, 10 / hold**0.5, len(TIMES) // hold).repeat(hold)
    x = system.simulate([1, 0], TIMES, u).x
    found = sf.SwitchedODE(1, held=told).fit(add_noise(x, noise), STEP, u)
    assert found.n_modes_ == 2
    assert found.model_.held == (True,)
    assert difference(found, system, x[1:], u[1:]) < max(5 * noise, 3e-4)


def test_a_guard_on_an_input():
    text = "inputs: u\nmode 0 when u >= 2: x' = u - x\nmode 1 otherwise: x' = 0.2*u - 3*x"
    system = sf.SwitchedSystem.from_equations(text)
    x = plants.integrate(system, (0,), TIMES, push)
    found = sf.SwitchedODE(1).fit(x, STEP, push(TIMES))
    assert "u1 >= 2" in str(found.model_)
    assert difference(found, system, x, push(TIMES)) < 1e-8


def test_third_order():
    text = """
        mode 0 when q >= 0: q''' = -q'' - 4*q' - 3*q - 1
        mode 1 otherwise: q''' = -q'' - 4*q' - 2*q + 1
    """
    system = sf.SwitchedSystem.from_equations(text)
    x = plants.integrate(system, (1, 0, 1), TIMES)
    found = sf.SwitchedODE(1, order=3).fit(x[:, 0], STEP)
    assert found.n_modes_ == 2
    assert difference(found, system, x, None) < 1e-3


def test_fixed_and_shared_equations():
    runs = [dict(zip("xv", run.T, strict=True)) for run in add_noise(plants.runs("spring"), 1e-2)]
    fixed = sf.SwitchedODE(1, fixed={"x": "v"}).fit(runs, STEP)
    np.testing.assert_array_equal(fixed.model_.coefficients[:, 0], [[0, 0, 1]] * 2)
    assert plants.error(fixed, "spring") < 3e-3
    with pytest.warns(sf.FitWarning):
        forced = sf.SwitchedODE(1, shared=["v"]).fit(runs, STEP).model_.coefficients
    assert (forced[:, 1] == forced[0, 1]).all()


@pytest.mark.parametrize("noise", [0, 1e-3])
def test_a_given_number_of_modes(noise):
    runs = add_noise(plants.runs("spring"), noise)
    assert sf.SwitchedODE(1, n_modes=2).fit(runs, STEP).n_modes_ == 2
    with pytest.warns(sf.FitWarning):
        assert sf.SwitchedODE(1, n_modes=1).fit(runs, STEP).n_modes_ == 1
    with pytest.raises(sf.InputError, match="data show only 2"):
        sf.SwitchedODE(1, n_modes=5).fit(runs, STEP)


def test_terms_are_never_run_as_python(tmp_path):
    term = f"open({str(tmp_path / 'made')!r}, 'w')"
    with pytest.raises(sf.InputError):
        sf.SwitchedODE(1, terms=[term]).fit(plants.runs("spring"), STEP)
    assert not list(tmp_path.iterdir())
