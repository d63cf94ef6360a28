"""The default method on what people record. Any FitWarning fails these tests."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.integrate import solve_ivp
from scipy.signal import lfilter

import switchfit as sf
from ode import plants
from ode.plants import LENGTH, STEP
from switchfit.datasets import add_noise

pytestmark = pytest.mark.filterwarnings("error::switchfit.FitWarning")
TIMES = np.arange(LENGTH) * STEP
every_plant = pytest.mark.parametrize("name", plants.TEXTS)


def fit(name, X, t=STEP, **options):
    return sf.SwitchedODE(plants.degree(name), **options).fit(X, t)


@every_plant
@pytest.mark.parametrize("noise", [0, 1e-7, 1e-5, 1e-3, 1e-2])
def test_noise_of_any_size(name, noise):
    found = fit(name, add_noise(plants.runs(name), noise, 1))
    assert found.n_modes_ == 2
    assert plants.error(found, name) < max(noise, 1e-5 if noise else 1e-9)
    if noise:
        true = noise * np.concatenate(plants.runs(name)).std(0)
        np.testing.assert_allclose(found.model_.noise, true, rtol=0.25)


def stuck(x, spread, rng):
    x = x + 1e-4 * spread * rng.standard_normal(x.shape)
    x[400:440, 0] = x[400, 0]
    return x


FORMS = {
    "float32": (lambda x, s, rng: x.astype("f4"), 1e-5),
    "four decimals": (lambda x, s, rng: x.round(4), 2e-4),
    "six digits": (lambda x, s, rng: np.char.mod("%.6g", x).astype(float), 1e-4),
    "ten bits": (lambda x, s, rng: np.round(x / s * 170) * s / 170, 3e-3),
    "spikes": (lambda x, s, rng: x + 3 * s * (rng.random(x.shape) < 0.002), 1e-4),
    "scattered NaN": (lambda x, s, rng: np.where(rng.random(x.shape) < 0.01, np.nan, x), 1e-6),
    "stuck": (stuck, 1e-3),
    "clipped": (lambda x, s, rng: np.minimum(add_noise(x, 1e-3), x.max(0) - 0.1 * s), 1e-3),
    "unequal noise": (lambda x, s, rng: x + s * [1e-2, 1e-6] * rng.standard_normal(x.shape), 5e-3),
    "filtered noise": (
        lambda x, s, rng: x + 1e-3 * s * lfilter([0.6], [1, -0.8], rng.normal(size=x.shape), 0),
        3e-3,
    ),
}


@pytest.mark.parametrize("name", ["spring", "wall", "predators"])
@pytest.mark.parametrize("form", FORMS)
def test_untidy_values(name, form):
    spoil, bound = FORMS[form]
    rng, spread = np.random.default_rng(2), np.concatenate(plants.runs(name)).std(0)
    found = fit(name, [spoil(x, spread, rng) for x in plants.runs(name)])
    assert found.n_modes_ == 2
    assert plants.error(found, name) < bound


@every_plant
@pytest.mark.parametrize("noise", [0, 1e-3])
def test_dropped_rows(name, noise):
    kept = np.random.default_rng(3).random(LENGTH) > 0.2
    found = fit(name, [x[kept] for x in add_noise(plants.runs(name), noise)], [TIMES[kept]] * 3)
    assert found.n_modes_ == 2
    assert plants.error(found, name) < max(noise, 1e-7)


@pytest.mark.parametrize("seed", range(12))
def test_a_poorly_integrated_step_is_no_visit(seed):
    data = sf.datasets.paper_variant(8)
    t = np.arange(len(data.train[0])) * data.step
    kept = np.random.default_rng(seed).random(len(t)) > 0.2
    found = sf.SwitchedODE().fit([x[kept] for x in data.train], [t[kept]] * len(data.train))
    for times, true in zip(found.switch_times_, data.switch_times, strict=True):
        # The last few samples of a run are too few to integrate across a switch.
        assert np.abs(times[times < t[-12], None] - true).min(1).max() < data.step


@pytest.mark.parametrize("noise", [0, 1e-3])
@pytest.mark.parametrize("jitter", [0.3, 0.5, 3])
def test_jittered_times(jitter, noise):
    t = np.sort(TIMES + np.random.default_rng(0).uniform(-jitter, jitter, LENGTH) * STEP)
    x = plants.integrate(plants.model("spring"), (-2, 0), t)
    assert plants.error(fit("spring", add_noise(x, noise), t), "spring") < max(2 * noise, 1e-7)


@every_plant
def test_units_origins_and_epoch_times(name):
    scale, origin = np.array([1e-4, 1e4]), np.array([0.03, -2e6])
    found = fit(name, [x * scale + origin for x in plants.runs(name)], [1.7e9 + TIMES] * 3)
    assert plants.error(found, name, scale, origin) < 1e-5
    assert all((times > 1.7e9).all() for times in found.switch_times_)


def test_integer_counts():
    found = fit("spring", [np.round(x * 1e4).astype(np.int32) for x in plants.runs("spring")])
    assert plants.error(found, "spring", 1e4) < 2e-4


def test_gaps_are_reported_and_never_bridged():
    x, y, _ = plants.runs("spring")
    found = fit("spring", np.concatenate([x, np.full((15, 2), np.nan), y]))
    assert found.report_.labelling.left_out == 15
    assert (found.labels_[LENGTH : LENGTH + 15] == -1).all()
    assert plants.error(found, "spring") < 1e-9


@pytest.mark.parametrize("extra", [lambda x: 0 * x + 7, lambda x: 3 * x - 1])
def test_constant_and_duplicated_columns(extra):
    runs = [np.column_stack([x, extra(x[:, 0])]) for x in plants.runs("spring")]
    found, x = fit("spring", runs), np.concatenate(runs)
    assert found.n_modes_ == 2
    true = plants.model("spring").predict(x[:, :2])
    np.testing.assert_allclose(found.predict(x)[:, :2], true, atol=1e-7)


@pytest.mark.parametrize("name", ["spring", "wall", "predators"])
@pytest.mark.parametrize("rtol", [1e-6, 1e-9])
def test_an_integrator_that_steps_over_the_switches(name, rtol):
    system = plants.model(name)
    runs = [
        solve_ivp(
            lambda _, x: system.predict(x),
            TIMES[[0, -1]],
            run[0],
            t_eval=TIMES,
            rtol=rtol,
            atol=rtol / 1e3,
        ).y.T
        for run in plants.runs(name)
    ]
    found = fit(name, runs)
    assert found.n_modes_ == 2
    assert plants.error(found, name) < 1e-3


@pytest.mark.parametrize("rate", [1, 3, 10])
@pytest.mark.parametrize("rounded", [False, True])
def test_rest_is_not_a_mode(rate, rounded):
    t = np.arange(3000)[:, None] * 0.01
    runs = [np.exp(-rate * t * [1, 0.5]) * start + [1, 2] for start in ([3, 1], [-2, 4], [1, -3])]
    seen = [np.round(x / 0.0037) * 0.0037 for x in runs] if rounded else add_noise(runs, 1e-3)
    assert sf.SwitchedODE(1).fit(seen, 0.01).n_modes_ == 1


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_names_reach_the_equations(frame):
    x, v = plants.runs("spring")[0].T
    found = sf.SwitchedODE(1).fit(frame({"time": TIMES, "gap": x, "speed": v}))
    assert "gap' = speed" in str(found.model_)
    assert "when gap >= 0.2" in str(found.model_)


def test_switch_times_lie_on_the_guard():
    found, system = fit("spring", plants.runs("spring")), plants.model("spring")
    times = found.switch_times_[0]
    assert len(times) == np.count_nonzero(np.diff(found.labels_[0]))
    at = plants.integrate(system, plants.runs("spring")[0][0], np.append(0, times))[1:]
    np.testing.assert_allclose(at[:, 0], 0.2, atol=1e-7)


@pytest.mark.parametrize("noise", [0, 1e-3])
def test_the_order_of_runs_changes_nothing(noise):
    runs = add_noise(plants.runs("predators"), noise)
    forward, backward = fit("predators", runs), fit("predators", runs[::-1])
    assert forward.model_.to_dict() == backward.model_.to_dict()
    np.testing.assert_array_equal(forward.labels_[0], backward.labels_[-1])


def test_shared_coefficients_are_tied_and_absent_ones_are_zero():
    found = fit("spring", add_noise(plants.runs("spring"), 1e-3)).model_.coefficients
    np.testing.assert_array_equal(found[0, 0], found[1, 0])
    assert found[0, 1, 2] == found[1, 1, 2]
    assert np.count_nonzero(found) == 7
