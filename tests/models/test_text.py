import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import switchfit as sf
from models.examples import (
    BALL,
    FRICTION,
    HOSTILE_NAMES,
    LORENZ,
    ORNATE,
    PUMP,
    THERMOSTAT,
    automaton,
    renamed,
    switched,
)

WORDS = "x y' x' x'' = := -> + - * / ^ ( ) 0 1 1e308 sin mode when then and or >= < : ; , ` inputs"


def test_transitions_read_as_people_write_them():
    assert "heating -> idle when T >= 25\nidle -> heating when T <= 20" in str(THERMOSTAT)


@pytest.mark.parametrize(
    "model", [LORENZ, FRICTION, ORNATE, THERMOSTAT, BALL, PUMP, renamed(PUMP, HOSTILE_NAMES)]
)
def test_a_printed_model_reads_back(model):
    copy, t = type(model).from_equations(str(model)), np.linspace(0, 1, 9)
    assert (copy.states, copy.inputs, copy.held) == (model.states, model.inputs, model.held)
    x0, u = np.full(len(model.states), 0.5), np.ones(len(model.inputs))
    np.testing.assert_allclose(copy.simulate(x0, t, u).x, model.simulate(x0, t, u).x, atol=1e-3)


@settings(max_examples=300)
@given(
    st.sampled_from(["", "x' = ", "x' = 1; mode 0 when ", "x' = 1; 0 -> 0 when x >= 1 then "]),
    st.lists(st.sampled_from(WORDS.split()), max_size=7).map(" ".join) | st.text(max_size=12),
    st.sampled_from([switched, automaton]),
)
def test_any_text_gives_a_model_or_an_input_error(start, rest, read):
    try:
        model = read(start + rest)
    except sf.InputError as error:
        assert str(error)
    else:
        assert read(str(model)).states == model.states


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x' = __import__(x)", "not one of the functions"),
        ("x' = x.real", "unexpected"),
        ("speed' = -sped", "such as speed"),
        ("x' = 9^9^9^9", "no finite value"),
        ("x' = " + "-" * 10_000 + "x", "nests"),
        ("mode 0 when x >= 0: x' = 1", "gap"),
    ],
    ids=range(6),
)
def test_mistakes_are_named(text, message):
    with pytest.raises(sf.InputError, match=message):
        switched(text)


@given(st.lists(st.tuples(st.sampled_from(["<", "<=", ">", ">="]), st.integers(-2, 2)), min_size=1))
def test_a_region_prints_only_its_tightest_bounds(bounds):
    region = " and ".join(f"x {sign} {value}" for sign, value in bounds)
    model = sf.SwitchedSystem.from_equations(
        f"mode 0 when {region}: x' = 1\nmode 1 otherwise: x' = 2"
    )
    assert all(len(clause) <= 2 for clauses in model.regions() for clause in clauses)
    x = np.arange(-3, 3, 0.5)[:, None]
    printed = sf.SwitchedSystem.from_equations(str(model))
    assert printed.predict_mode(x).tolist() == model.predict_mode(x).tolist()
