"""Small hybrid automata: each shows one way in which a mode can depend on more than the state."""

from collections.abc import Sequence

from switchfit.datasets.dataset import Dataset, simulate
from switchfit.models.automaton import HybridAutomaton

_TEST_RUNS = 2


def _example(
    name: str, equations: str, step: float, n_steps: int, starts: Sequence[Sequence[float]]
) -> Dataset:
    """Runs that start in the first mode. The last two are for testing."""
    model = HybridAutomaton.from_equations(equations)
    runs = [simulate(model, start, step, n_steps, mode=0) for start in starts]
    train, test = runs[:-_TEST_RUNS], runs[-_TEST_RUNS:]
    return Dataset.of_runs(train, test, name=name, model=model, step=step, degree=1, guard_degree=1)


def thermostat() -> Dataset:
    """A heater with hysteresis: off at 25 degrees, and on again at 20."""
    equations = """
        mode heating: T' = 0.1*(40 - T)
        mode idle:    T' = 0.08*(10 - T)
        heating -> idle when T >= 25
        idle -> heating when T <= 20
    """
    return _example("thermostat", equations, 0.05, 1200, [[15], [21], [24], [18], [22.5]])


def bouncing_ball() -> Dataset:
    """A ball with air drag, which keeps 85% of its speed at each bounce: one mode, one reset."""
    equations = """
        mode flying:
            h' = v
            v' = -9.81 - 0.05*v
        flying -> flying when h <= 0 and v <= 0 then v := -0.85*v
    """
    starts = [[10, 0], [8, 4], [12, -3], [6, 9], [9, 2], [11, -1]]
    return _example("bouncing ball", equations, 0.01, 1000, starts)


def relay() -> Dataset:
    """A damped second-order plant that a relay with hysteresis keeps oscillating."""
    equations = """
        x' = v
        mode push: v' = -x - 0.6*v + 2
        mode pull: v' = -x - 0.6*v - 2
        push -> pull when x >= 0.5
        pull -> push when x <= -0.5
    """
    starts = [(0, 0), (-2, 1), (-1, -3), (0.2, 4), (-3, 0), (-0.4, -1), (-1.5, 2)]
    return _example("relay", equations, 0.02, 1200, starts)


def timed_converter() -> Dataset:
    """A boost converter whose switch follows a timer: closed for 0.413, open for 0.587."""
    equations = """
        mode closed:
            i' = 6 - 0.3*i
            v' = -0.4*v
        mode open:
            i' = 6 - 0.3*i - v
            v' = 2*i - 0.4*v
        closed -> open when dwell >= 0.413
        open -> closed when dwell >= 0.587
    """
    starts = [(2, 5), (4, 9), (1, 8), (5, 6), (3, 7), (2.5, 10)]
    return _example("timed converter", equations, 0.015, 800, starts)


def sampled_tank() -> Dataset:
    """Two tanks in series, whose pump a digital controller switches only at the samples."""
    equations = """
        lower' = 0.2*upper - 0.15*lower
        mode filling:  upper' = 1.5 - 0.2*upper
        mode draining: upper' = -0.2*upper
        filling -> draining when lower >= 5
        draining -> filling when lower <= 4
        sample_time: 0.2
    """
    starts = [(0, 0), (3, 6), (4.5, 1), (2, 9), (1, 3), (4.2, 4)]
    return _example("sampled tank", equations, 0.2, 600, starts)
