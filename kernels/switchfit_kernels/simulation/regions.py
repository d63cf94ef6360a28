"""Events of a switched system: crossing a guard, and starting or ceasing to slide on it."""

from switchfit_kernels.jit import part
from switchfit_kernels.simulation.layout import (
    CORNERS,
    NO_EVENT,
    SLIDING,
    TINY,
    WATCHED,
    Program,
    Work,
)
from switchfit_kernels.simulation.polynomials import first_root, polished
from switchfit_kernels.simulation.series import weighted
from switchfit_kernels.simulation.sliding import CAPTURE, LAYER, WEIGHT_SLACK

_SPIRAL_CROSSINGS = 16
_MAX_QUIET_CROSSINGS = 100_000


@part
def band(peak: float, slope: float, elapsed: float) -> float:
    """How far past zero a guard must go to count: more than rounding in it, or in the time."""
    return 1e-14 * peak + 4e-16 * abs(slope) * (elapsed + 1) + TINY


@part
def _position(work: Work, index: int) -> int:
    """Where a guard stands among the sliding ones, or -1."""
    for j in range(work.clock[0].n_sliding):
        if work.lists[SLIDING, j] == index:
            return j
    return -1


@part
def choose_modes(program: Program, work: Work) -> None:
    """Walk the tree for each corner, and watch the guards on the way."""
    clock, lists = work.clock[0], work.lists
    clock.n_watched = m = clock.n_sliding
    for j in range(m):
        lists[WATCHED, j] = lists[SLIDING, j]
    for corner in range(1 << m):
        node = 0 if len(program.tree) else -1
        while node >= 0:
            index = program.tree[node, 0]
            guard, j = work.guards[index], _position(work, index)
            if j < 0 and guard.seen < clock.steps - 1:
                value = weighted(program, program.guard_sum + index, work.series, 0)
                guard.side, guard.excursion = 1.0 if value >= 0 else -1.0, abs(value)
            guard.seen, listed = clock.steps, False
            for k in range(clock.n_watched):
                listed |= lists[WATCHED, k] == index
            if not listed:
                lists[WATCHED, clock.n_watched] = index
                clock.n_watched += 1
            above = guard.side > 0 if j < 0 else (corner >> (m - 1 - j)) & 1 == 1
            node = program.tree[node, 1 if above else 2]
        lists[CORNERS, corner] = ~node
    clock.mode = lists[CORNERS, (1 << m) - 1]


@part
def release(work: Work, j: int, above: bool) -> None:
    """Let go of sliding guard j. One that has only just joined stays on the side it was on."""
    clock = work.clock[0]
    guard = work.guards[work.lists[SLIDING, j]]
    if guard.joined != clock.steps:
        guard.side, guard.quiet = 1.0 if above else -1.0, 0
    clock.n_sliding -= 1
    for k in range(j, clock.n_sliding):
        work.lists[SLIDING, k] = work.lists[SLIDING, k + 1]


@part
def next_crossing(program: Program, work: Work, reach: float) -> tuple[float, int]:
    """The first event up to `reach`: twice its place among the watched, plus 1 if upwards."""
    clock, w, event = work.clock[0], work.series, NO_EVENT
    for j in range(clock.n_watched):
        index = work.lists[WATCHED, j]
        guard, c = work.guards[index], w[program.guard_row + index]
        if j >= clock.n_sliding:
            slack = band(guard.peak, c[1], clock.t / clock.unit)
            s = first_root(c, clock.order, guard.side, slack, 0.0, reach)
            if s <= reach:
                reach, event = polished(c, clock.order, s, 0.0), 2 * j + (guard.side < 0)
            continue
        weight = w[program.weight_row + j]
        for up in range(2):
            sign = 1.0 - 2 * up
            s = first_root(weight, clock.order - 1, sign, up + WEIGHT_SLACK, 0.0, reach)
            s = min(s, first_root(c, clock.order, sign, LAYER * guard.peak + TINY, 0.0, reach))
            if s <= reach:
                reach, event = s, 2 * j + up
    return reach, event


@part
def cross(program: Program, work: Work, event: int) -> bool:
    """Act on an event of `next_crossing`. Returns whether the motion chatters beyond help.

    A guard that is crossed again without ever being left is tried as a sliding surface. So are,
    together, guards that are crossed ever faster: the motion spirals into their intersection.
    """
    clock, j = work.clock[0], event // 2
    if j < clock.n_sliding:
        work.guards[work.lists[SLIDING, j]].joined = -1
        release(work, j, event % 2 == 1)
        return False
    index = work.lists[WATCHED, j]
    guard, slope = work.guards[index], work.series[program.guard_row + index, 1]
    stuck = guard.excursion <= 100 * band(guard.peak, slope, clock.t / clock.unit)
    quick = guard.excursion <= CAPTURE * guard.peak and clock.t - guard.crossed < 1e-3 * clock.unit
    guard.quiet = guard.quiet + 1 if quick else 0
    guard.side, guard.excursion, guard.crossed = -guard.side, 0.0, clock.t
    spirals = guard.quiet > 0 and guard.quiet % _SPIRAL_CROSSINGS == 0
    for k in range(clock.n_sliding, clock.n_watched):
        other = work.lists[WATCHED, k]
        joins = (stuck and k == j) or (spirals and work.guards[other].quiet > 2)
        if joins and clock.n_sliding < work.matrices.shape[1]:
            work.lists[SLIDING, clock.n_sliding] = other
            work.guards[other].joined = clock.steps + 1
            clock.n_sliding += 1
    return guard.quiet > _MAX_QUIET_CROSSINGS
