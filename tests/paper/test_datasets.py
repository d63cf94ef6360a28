from itertools import pairwise

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from paper.records import random_system, variant
from switchfit import InputError, datasets

HYBRIDS = [
    datasets.thermostat,
    datasets.bouncing_ball,
    datasets.relay,
    datasets.timed_converter,
    datasets.sampled_tank,
]


def flow(model, mode, x, duration):
    def rate(_, x):
        return model.predict(x, mode=int(mode))

    return solve_ivp(rate, (0, duration), x, "DOP853", rtol=1e-12, atol=1e-12).y[:, -1]


def assert_agrees_with_scipy(data, guard_values):
    """Across the first few switches, and the visits between them, each mode's flow joins up."""
    x, modes, times = data.train[0], data.train_modes[0], data.switch_times[0]
    after = np.ceil(times / data.step).astype(int)[:4]
    tolerance = 1e-8 * np.abs(x).max()
    for first, last in pairwise([0, *after] if len(after) else [0, 100]):
        if last > first:
            end = flow(data.model, modes[first], x[first], (last - 1 - first) * data.step)
            np.testing.assert_allclose(end, x[last - 1], atol=tolerance)
    for k, time in zip(after, times, strict=False):
        if np.sum(np.ceil(times / data.step) == k) == 1:
            crossing = flow(data.model, modes[k - 1], x[k - 1], time - (k - 1) * data.step)
            back = flow(data.model, modes[k], x[k], time - k * data.step)
            np.testing.assert_allclose(back, crossing, atol=tolerance)
            assert np.abs(guard_values(crossing)).min() < tolerance


@pytest.mark.parametrize(
    "make",
    [lambda k=k: variant(k) for k in (1, 5, 11, 14, 19)]
    + [lambda k=k: random_system(k) for k in range(6)],
)
def test_switched_runs_agree_with_scipy(make):
    data = make()
    model = data.model
    assert_agrees_with_scipy(data, lambda x: model.guards @ model.guard_terms.evaluate(x[:, None]))


def test_the_variants_are_those_of_table_1():
    table = [variant(number) for number in range(1, 21)]
    assert [len(v.train) for v in table[4:8]] == [2, 1, 2, 5]
    assert [v.model.n_modes for v in table] == [2] * 16 + [3] * 4
    assert all(len(x) == round(v.duration / v.step) + 1 for v in table for x in v.train + v.test)
    assert table[4].published == {
        "merge": 0.00139,
        "pwa": 0.00147,
        "dbscan": 0.13315,
        "mosaic": 0.14948,
    }


@pytest.mark.parametrize("seed", range(12))
def test_random_systems_visit_every_mode_and_never_slide(seed):
    data = random_system(seed)
    model, x = data.model, np.concatenate(data.train + data.test)
    modes = np.concatenate(data.train_modes + data.test_modes)
    assert (model.predict_mode(x) == modes).all()
    assert np.bincount(modes, minlength=model.n_modes).min() > 0.1 * len(x) / model.n_modes
    assert (np.abs(model.guards[:, 1:] @ x.T + model.guards[:, :1]) > 1e-10).all()


@pytest.mark.parametrize("n_modes", [2, 3, 4, 5, 6])
@pytest.mark.parametrize("continuous", [True, False])
def test_random_systems_are_what_was_asked_for(n_modes, continuous):
    data = random_system(n_modes, 3, n_modes, continuous)
    model, x, modes = data.model, np.concatenate(data.train), np.concatenate(data.train_modes)
    assert (model.n_modes, len(model.states), data.continuous) == (n_modes, 3, continuous)
    jumps = []
    ends = np.cumsum([len(run) for run in data.train]) - 1
    for k in np.setdiff1d(np.flatnonzero(np.diff(modes)), ends):
        values = model.guards[:, 1:] @ x[k : k + 2].T + model.guards[:, :1]
        if len(crossed := values[values[:, 0] * values[:, 1] < 0]) == 1:
            point = x[k] + (x[k + 1] - x[k]) * crossed[0, 0] / (crossed[0, 0] - crossed[0, 1])
            jumps.append(np.ptp(model.predict([point, point], mode=modes[k : k + 2]), axis=0).max())
    assert (max(jumps) < 1e-9) == continuous


@pytest.mark.parametrize("make", [datasets.random_system, datasets.random_automaton])
def test_the_seed_decides_everything(make):
    first, again, other = (np.concatenate(make(seed).train) for seed in (3, 3, 4))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    "make", HYBRIDS + [lambda k=k: datasets.random_automaton(k) for k in range(6)]
)
def test_automata_switch_often_and_agree_with_scipy_between_events(make):
    data = make()
    assert all(len(times) >= 3 for times in data.switch_times)
    assert {len(x) for x in data.train + data.test} == {len(data.train[0])}
    x, modes = data.train[0], data.train_modes[0]
    for begin, end in pairwise(data.switch_times[0][:4] / data.step):
        first, last = int(begin + 1.001), int(end - 0.001)
        end = flow(data.model, modes[first], x[first], (last - first) * data.step)
        np.testing.assert_allclose(end, x[last], atol=1e-8)


def test_events_are_where_the_closed_forms_put_them():
    first, second = datasets.thermostat().switch_times[0][:2]
    assert first == pytest.approx(np.log(25 / 15) / 0.1, abs=1e-10)
    assert second - first == pytest.approx(np.log(15 / 10) / 0.08, abs=1e-10)
    assert datasets.timed_converter().switch_times[0][:3] == pytest.approx([0.413, 1, 1.413])
    fall, speed = datasets.bouncing_ball().switch_times[0][0], 9.81 / 0.05
    assert speed * (fall + np.expm1(-0.05 * fall) / 0.05) == pytest.approx(10, abs=1e-9)
    ticks = np.concatenate(datasets.sampled_tank().switch_times) / 0.2
    np.testing.assert_allclose(ticks, ticks.round(), atol=1e-9)


def test_noise_is_a_share_of_each_states_spread_and_leaves_the_runs_alone():
    runs = variant(8).train
    clean = np.concatenate(runs)
    noisy = np.concatenate(datasets.add_noise(runs, 0.01))
    np.testing.assert_allclose((noisy - clean).std(0), 0.01 * clean.std(0), rtol=0.05)
    assert np.array_equal(np.concatenate(runs), clean)
    assert np.array_equal(datasets.add_noise(clean, 0.01), noisy)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: datasets.paper_variant(21), "from 1 to 20"),
        (lambda: datasets.paper_variant(0), "from 1 to 20"),
        (lambda: datasets.paper_system("Lorentz"), "lorenz"),
        (lambda: datasets.random_system(-1), "seed"),
        (lambda: datasets.random_system(0, n_modes=7), "n_modes"),
        (lambda: datasets.random_automaton(0, n_states=0), "n_states"),
        (lambda: datasets.add_noise(np.ones((3, 2)), -1), "level"),
        (lambda: datasets.add_noise([np.ones((3, 2)), np.ones((3, 1))], 0.1), "same columns"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
