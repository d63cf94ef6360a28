"""The paper's methods as users call them, from trajectories to a model."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import gmean

import switchfit as sf
from paper.records import random_system, variant

pytestmark = pytest.mark.parametrize("method", ["merge", "pwa"])


def d_avg(data, method, **options):
    fit = sf.SwitchedODE(**data.degrees, method=method, **options).fit(data.train, data.step)
    assert fit.n_modes_ == data.model.n_modes
    return max(sf.d_avg(fit, data.model, data.train + data.test), 1e-16)


def test_every_variant_is_ten_times_better_than_published(method):
    table = [variant(number) for number in range(1, 21)]
    errors = [d_avg(data, method, n_modes=data.model.n_modes, delta=data.delta) for data in table]
    assert gmean(errors) <= 1e-9
    assert all(10 * e <= min(v.published.values()) for e, v in zip(errors, table, strict=True))


def test_systems_that_are_not_in_the_paper_are_as_accurate(method):
    assert gmean([d_avg(random_system(seed), method) for seed in range(12)]) <= 1e-9


@pytest.mark.parametrize("number", [5, 9, 17])
def test_the_svm_option_is_about_as_accurate_as_published(method, number):
    data = variant(number)
    error = d_avg(data, method, n_modes=data.model.n_modes, eps=0.01, boundary="svm")
    assert 1e-9 < error < 3 * data.published[method]


@settings(max_examples=8)
@given(order=st.permutations(range(5)))
def test_reordered_runs_of_unequal_length_give_the_same_model(method, order):
    data = variant(8)
    runs = [x[:length] for x, length in zip(data.train, [1251, 300, 900, 5, 77], strict=True)]
    first, second = (
        sf.SwitchedODE(method=method).fit(X, data.step) for X in (runs, [runs[k] for k in order])
    )
    assert sf.d_avg(first, second, data.test) < 1e-9
    assert sf.d_avg(first, data.model, data.test) < 1e-9


@pytest.mark.parametrize(("n_modes", "told"), [(40, False), (70, True)])
def test_many_modes(method, n_modes, told):
    rng = np.random.default_rng(0)
    regions = [*(f"when x <= {k}" for k in range(1, n_modes)), "otherwise"]
    lines = [
        f"mode {k} {region}: y' = {3 * rng.normal():.2f} - {rng.uniform(0.5, 2):.2f}*y"
        for k, region in enumerate(regions)
    ]
    model = sf.SwitchedSystem.from_equations("\n".join(["x' = 1", *lines]))
    t = np.arange(50 * n_modes) * 0.02
    runs = [model.simulate(rng.uniform(0, [0.02, 3]), t, rtol=1e-13).x for _ in range(4)]
    fit = sf.SwitchedODE(1, n_modes=n_modes if told else "auto", method=method).fit(runs, 0.02)
    assert fit.n_modes_ == n_modes
    assert fit.clustering_.proved
    x, labels = np.concatenate(runs), np.concatenate(fit.labels_)
    assert sf.relative_difference(fit.predict(x, mode=labels), model.predict(x)).mean() < 1e-5


def test_a_delta_that_nothing_meets_warns_and_adds_no_modes(method):
    data = variant(13)
    noisy = sf.datasets.add_noise(data.train, 1e-7)
    with pytest.warns(sf.FitWarning, match="delta"):
        fit = sf.SwitchedODE(method=method, delta=1e-30).fit(noisy, data.step)
    assert fit.n_modes_ == 2
