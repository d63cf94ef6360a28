from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import switchfit as sf
from models.examples import BALL, FRICTION, LORENZ, THERMOSTAT, automaton, switched

T = np.arange(400) * 0.05
starts = st.integers(0, 200)
TIMER = automaton("""
    mode a: x' = 1 - x; mode b: x' = -x
    a -> b when dwell >= 0.83; b -> a when dwell >= 1.31
""")
STEPPER = automaton("""
    mode a: q'' = 2 - 3*q' - q; mode b: q'' = -2 - q' - 4*q
    a -> b when q >= 0.5 then q' := 0.5*q'
    b -> a when q <= -0.2
    sample_time: 0.05
""")


def assert_continues(model, x0, first, length=10, atol=1e-6):
    run = model.simulate(x0, T)
    truth = run.x[first : first + 150, : len(model.measured)]
    made = model.forecast(truth[:length], T[first : first + 150])
    assert made.states == model.measured
    assert_allclose(made.x, truth, atol=atol)


@given(starts)
def test_the_mode_is_inferred(first):
    assert_continues(THERMOSTAT, [21], first)


@given(starts)
def test_derivatives_are_inferred_across_a_bounce(first):
    assert_continues(BALL, [40, 0], first)


@given(starts)
def test_sampled_resets(first):
    assert_continues(STEPPER, [0, 0], first)


@given(starts)
def test_the_time_in_the_mode_is_inferred(first):
    assert_continues(TIMER, [0], first, length=30)


@given(starts)
def test_third_order(first):
    model = switched(
        "mode 0 when q >= 0: q''' = -0.6*q'' - q' + q - 1; mode 1: q''' = -0.6*q'' - q' - q - 1"
    )
    assert_continues(model, [0, 0, 0], first)


@given(starts)
def test_a_history_that_sticks(first):
    force = 1.5 * np.sin(T)
    truth = FRICTION.simulate([0, 0], T, force).x[first:, :1]
    assert_allclose(FRICTION.forecast(truth[:10], T[first:], force[first:]).x, truth, atol=1e-4)


@given(starts)
def test_noise_is_averaged_out(first):
    truth = THERMOSTAT.simulate([21], T).x[first:]
    history = truth[:100] + np.random.default_rng(first).normal(0, 0.05, (100, 1))
    history[::7] = np.nan
    # A switch among the first few samples can hide in the noise.
    assert np.abs(THERMOSTAT.forecast(history, T[first:]).x - truth)[8:].max() < 0.08


def test_a_long_chaotic_history_is_continued_from_its_end():
    t = np.arange(6050) * 0.01
    truth = LORENZ.simulate([5, 5, 5], t).x
    history = truth[:6000] + np.random.default_rng(0).normal(0, 0.01, (6000, 3))
    made = LORENZ.forecast(history, t)
    assert np.abs(made.x - truth)[6000:].max() < 0.3
    assert_array_equal(made.x[made.mode < 0], history[made.mode[:6000] < 0])


def test_a_disturbance_in_the_history_is_left_behind():
    truth = THERMOSTAT.simulate([21], T).x
    history = truth[:100] + 2.0 * (T[:100, None] < 2)
    assert_allclose(replace(THERMOSTAT, noise=(1e-6,)).forecast(history, T).x[100:], truth[100:])


def test_one_sample_is_enough_at_first_order():
    assert_allclose(LORENZ.forecast([5, 5, 5], T).x, LORENZ.simulate([5, 5, 5], T).x)


@pytest.mark.parametrize(
    ("history", "message"),
    [([1.0], "at least"), (np.ones(500), "500 rows"), ([1, np.inf], "row 1"), ([], "0 rows")],
)
def test_bad_histories(history, message):
    with pytest.raises(sf.InputError, match=message):
        BALL.forecast(history, T)


@pytest.mark.parametrize("seed", range(4))
def test_a_fitted_models_own_error_is_no_sign_of_a_timer(seed):
    data = sf.datasets.random_automaton(30)
    truth = replace(data.model, noise=(4e-4,))
    errors = np.random.default_rng(seed).normal(1, 1e-4, truth.coefficients.shape)
    model = replace(truth, coefficients=truth.coefficients * errors)
    for run, switches in zip(data.train, data.switch_times, strict=True):
        t = np.arange(len(run)) * data.step
        for length in (10, 30):
            made = model.forecast(run[:length], t)
            assert_allclose(made.switch_times[0], switches[0], atol=data.step)
        seen = int(switches[0] / data.step) + 3
        made = model.forecast(run[seen - 10 : seen], t[seen - 10 :])
        assert_allclose(made.switch_times[:2], switches[:2], atol=data.step)
