from fractions import Fraction
from math import factorial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial import Polynomial

from switchfit import InputError, stencils

KINDS = [stencils.backward, stencils.forward, stencils.central]
seeds = st.integers(0, 2**32 - 1)


@pytest.mark.parametrize("kind", KINDS)
def test_every_stencil_meets_its_order_conditions_and_no_more(kind):
    for steps in range(1, stencils.MAX_STEPS + 1):
        stencil = kind(steps)
        pairs = list(zip(stencil.fractions, stencil.offsets, strict=True))
        moments = [sum(c * j**power for c, j in pairs) for power in range(stencil.order + 2)]
        assert moments[:-1] == [0, 1] + [0] * (stencil.order - 1)
        assert moments[-1] == stencil.error_constant * factorial(stencil.order + 1) != 0


def test_the_five_step_formulas_are_the_papers():
    sixtieths = [137, -300, 300, -200, 75, -12]
    assert stencils.backward(5).fractions[::-1] == tuple(Fraction(k, 60) for k in sixtieths)
    assert stencils.forward(5).fractions == tuple(Fraction(-k, 60) for k in sixtieths)
    assert stencils.backward(5).error_constant == Fraction(-1, 6)


@given(st.sampled_from(KINDS), st.integers(1, 4), st.booleans(), seeds)
def test_measured_order_of_convergence(kind, steps, even, seed):
    stencil, rng = kind(steps), np.random.default_rng(seed)
    grid = np.array(stencil.offsets) + (0 if even else rng.uniform(-0.3, 0.3, stencil.order + 1))
    grid = grid - grid[stencil.before]
    step = 0.2 if stencil.order > 4 else 0.05  # high orders reach rounding error early
    errors = [
        abs(stencil.derivative(np.exp(grid * h), h if even else grid * h)[stencil.before] - 1)
        for h in (step, step / 2)
    ]
    assert np.log2(errors[0] / errors[1]) == pytest.approx(stencil.order, abs=0.25)


@given(st.sampled_from(KINDS), st.integers(1, 5), st.booleans(), seeds)
def test_kernels_match_polynomial_interpolation(kind, steps, even, seed):
    stencil, rng = kind(steps), np.random.default_rng(seed)
    x = rng.standard_normal((16, 2))
    t = np.arange(16) * 0.3 if even else rng.uniform(0.2, 0.5, 16).cumsum()
    naive = np.full(x.shape, np.nan)
    for i in range(stencil.before, 16 - stencil.after):
        window = i + np.array(stencil.offsets)
        for s in range(2):
            naive[i, s] = Polynomial.fit(t[window], x[window, s], stencil.order).deriv()(t[i])
    np.testing.assert_allclose(stencil.derivative(x, 0.3 if even else t), naive, atol=1e-8)


@pytest.mark.parametrize("even", [True, False])
def test_long_trajectories_have_no_seams_between_blocks(even):
    t = np.arange(300_000) * 0.01
    estimate = stencils.central(3).derivative(np.sin(t), 0.01 if even else t)
    np.testing.assert_allclose(estimate[3:-3], np.cos(t[3:-3]), atol=1e-9)


@pytest.mark.parametrize(
    ("x", "t", "message"),
    [
        (np.zeros(5), 1.0, "more than 5 samples"),
        (np.zeros((9, 2, 2)), 1.0, "shape"),
        ([[1, 2], [3]], 1.0, "rectangular"),
        (np.zeros(9), 0.0, "positive step"),
        (np.zeros(9), np.arange(8), "9 times"),
        (np.zeros(7), [0, 1, 2, 2, 3, 4, 5], "row 3"),
    ],
)
def test_bad_trajectories_are_named(x, t, message):
    with pytest.raises(InputError, match=message):
        stencils.backward(5).derivative(x, t)


@pytest.mark.parametrize("steps", [0, -1, 2.5, "5", None, stencils.MAX_STEPS + 1])
def test_bad_step_numbers_are_refused(steps):
    with pytest.raises(InputError, match="steps"):
        stencils.central(steps)
