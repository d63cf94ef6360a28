"""The five systems and twenty variants of Jin, An, Zhan, Zhan and Zhang.

"Inferring Switched Nonlinear Dynamical Systems", section 5 and Table 1. Where the text is
incomplete, equations and starting points are those behind the published table.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from switchfit.datasets.dataset import Dataset, check_whole, simulate
from switchfit.errors import InputError
from switchfit.models.switched import SwitchedSystem


class _System(NamedTuple):
    degree: int
    guard_degree: int
    equations: str


_SYSTEMS = {
    "isolette": _System(1, 1, """
        c' = -0.026*(c - q)
        mode 0 when c >= 98.5: q' = -1
        mode 1 otherwise:      q' = 1
    """),
    "lorenz": _System(2, 1, """
        mode 0 when x + y >= 0:
            x' = 10*(y - x)
            y' = x*(28 - z) - y
            z' = x*y - 8/3*z
        mode 1 otherwise:
            x' = 28*(y - x)
            y' = x*(46.92 - z) - y
            z' = x*y - 4*z
    """),
    "cubic": _System(3, 2, """
        mode 0 when y >= 0.2*x^2:
            x' = 0.1*x^2 + 0.04*y^3
            y' = -0.9*x
        mode 1 otherwise:
            x' = -0.1*x^2 + 0.06*y^3
            y' = -0.7*x
    """),
    "four_state": _System(2, 1, """
        a' = -b
        b' = a - 5
        c' = d
        mode 0 when c >= 0: d' = -0.1*(c + 5)^2
        mode 1 otherwise:   d' = 0.1*(a - c)^2
    """),
    "three_mode": _System(2, 1, """
        mode 0 when y <= 0:
            x' = -7
            y' = -x
        mode 1 when x <= 0:
            x' = 0.5*x^2 + 0.5*y
            y' = -9*x + 3
        mode 2 otherwise:
            x' = 5
            y' = -0.1*x - 10
    """),
}  # fmt: skip
_METHODS = ("merge", "pwa", "dbscan", "mosaic")


class _Row(NamedTuple):
    system: str
    step: float
    duration: float
    delta: float
    published: tuple[int, ...]  # d_avg of each of _METHODS, in units of 1e-5
    train: list[tuple[float, ...]]
    test: list[tuple[float, ...]]


_TABLE = (
    _Row("isolette", 0.1, 50, 0.01, (47, 47, 96, 8582),
         [(99.5, 80), (97.5, 100)],
         [(100.5, 90), (96, 80)]),
    _Row("isolette", 0.1, 50, 0.01, (1, 1, 80, 7176),
         [(99.5, 80), (97.5, 100), (100.5, 90)],
         [(96, 80), (99.5, 100)]),
    _Row("isolette", 0.2, 50, 0.01, (1, 96, 100, 14168),
         [(99.5, 80), (97.5, 100)],
         [(100.5, 90), (96, 80)]),
    _Row("isolette", 0.2, 50, 0.01, (1, 2, 1, 11809),
         [(99.5, 80), (97.5, 100), (99.5, 100)],
         [(96, 80), (100.5, 90)]),
    _Row("lorenz", 0.01, 5, 0.2, (139, 147, 13315, 14948),
         [(5, 5, 5), (2, 2, 2)],
         [(3, 3, 3), (4, 4, 4)]),
    _Row("lorenz", 0.002, 15, 0.2, (5, 5, 5, 9949),
         [(-3, 0, -3)],
         [(5, 0, 5), (2, 0, 2)]),
    _Row("lorenz", 0.002, 10, 0.4, (10, 6, 10, 3255),
         [(-3, 0, -3), (2, 0, 2)],
         [(5, 0, 5)]),
    _Row("lorenz", 0.004, 5, 0.4, (6, 11, 5, 7927),
         [(5, 5, 5), (2, 2, 2), (3, 3, 3), (2, 2, -2), (1, 0, 1)],
         [(4, 4, 4), (3, -2, 2)]),
    _Row("cubic", 0.01, 10, 0.001, (17, 8, 47, 4365),
         [(0, 1), (0, 2), (0, 3), (0, 4), (0, 5)],
         [(0, 1.5), (0, 4.5)]),
    _Row("cubic", 0.01, 10, 0.001, (129, 119, 129, 22206),
         [(0, 2), (0, 3), (0, 4)],
         [(0, 1), (0, 5)]),
    _Row("cubic", 0.05, 10, 0.01, (36, 149, 36, 19723),
         [(0, 2), (0, 3), (0, 4)],
         [(0, 1), (0, 5)]),
    _Row("cubic", 0.01, 15, 0.01, (444, 537, 442, 29037),
         [(0, -2), (0, 2)],
         [(0, 1), (0, 5), (0, -1)]),
    _Row("four_state", 0.01, 5, 0.01, (20, 55, 16, 3707),
         [(4, 0.1, 3.1, 0), (5.9, 0.2, -3, 0), (4.1, 0.5, 2, 0), (6, 0.7, 2, 0)],
         [(4.6, 0.13, 2, 0), (5.3, 0.17, -2, 0)]),
    _Row("four_state", 0.01, 5, 0.01, (150, 25, 150, 33632),
         [(4.1, 0.5, 2, 0), (6, 0.7, 2, 0)],
         [(4.6, 0.13, 2, 0), (5.3, 0.17, -2, 0)]),
    _Row("four_state", 0.002, 5, 0.01, (31, 31, 31, 9396),
         [(4, 0.1, 3.1, 0), (5.9, 0.2, -3, 0), (4.1, 0.5, 2, 0), (6, 0.7, 2, 0)],
         [(4.6, 0.13, 2, 0), (5.3, 0.17, -2, 0)]),
    _Row("four_state", 0.01, 10, 0.005, (111, 98, 96, 1599),
         [(4, 0.1, 3.1, 0), (5.9, 0.2, -3, 0), (6, 0.7, 2, 0)],
         [(4.6, 0.13, 2, 0), (5.3, 0.17, -2, 0)]),
    _Row("three_mode", 0.01, 5, 0.01, (33, 33, 27233, 4612),
         [(-1, 1), (1, 4), (2, -3)],
         [(1, 1), (1, 3)]),
    _Row("three_mode", 0.01, 10, 0.01, (20, 60, 32967, 8562),
         [(-1, 1), (1, 4)],
         [(1, 1), (3, 1)]),
    _Row("three_mode", 0.02, 5, 0.01, (97, 95, 101, 4348),
         [(-1, 1), (1, 4), (2, -3), (-5, 1), (5, -3)],
         [(3, -1), (-1, 3)]),
    _Row("three_mode", 0.01, 5, 0.01, (90, 89, 89, 1340),
         [(-1, 1), (1, 4), (2, -3), (-5, 1), (5, -3)],
         [(3, -1), (-1, 3)]),
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class PaperVariant(Dataset):
    """One row of the paper's Table 1.

    Attributes
    ----------
    number : int
        From 1 to 20.
    system : str
        The name that `paper_system` takes.
    duration : float
        The length of each run in time.
    delta : float
        The tolerance that the paper gave InferByMerge.
    published : dict
        The d_avg that the paper reports for "merge", "pwa", "dbscan" and "mosaic".
    """

    number: int = field(repr=False)
    system: str
    duration: float
    delta: float
    published: dict[str, float] = field(repr=False)


def paper_system(name: str) -> SwitchedSystem:
    """The true model "isolette", "lorenz", "cubic", "four_state" or "three_mode" (A to E)."""
    if name not in tuple(_SYSTEMS):
        raise InputError(f"name must be one of {', '.join(_SYSTEMS)}, not {name!r}")
    return SwitchedSystem.from_equations(_SYSTEMS[name].equations)


def paper_variant(number: int) -> PaperVariant:
    """Simulate the variant with that number, from 1 to 20."""
    check_whole("number", number or 0, 1, len(_TABLE))
    row = _TABLE[number - 1]
    model, n_steps = paper_system(row.system), round(row.duration / row.step)
    return PaperVariant.of_runs(
        [simulate(model, start, row.step, n_steps) for start in row.train],
        [simulate(model, start, row.step, n_steps) for start in row.test],
        name=f"variant {number}",
        model=model,
        step=row.step,
        degree=_SYSTEMS[row.system].degree,
        guard_degree=_SYSTEMS[row.system].guard_degree,
        number=number,
        system=row.system,
        duration=row.duration,
        delta=row.delta,
        published={name: value / 1e5 for name, value in zip(_METHODS, row.published, strict=True)},
    )


def paper_variants() -> list[PaperVariant]:
    """Simulate all twenty variants."""
    return [paper_variant(number) for number in range(1, len(_TABLE) + 1)]
