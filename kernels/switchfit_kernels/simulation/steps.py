"""One Taylor step: its series, how far they hold, and a check at its end."""

import math

import numpy as np

from switchfit_kernels.jit import part
from switchfit_kernels.simulation.layout import (
    CORNERS,
    PEAK,
    SCALE,
    STATE,
    TINY,
    WATCHED,
    Program,
    Signal,
    Work,
)
from switchfit_kernels.simulation.polynomials import first_root, value_and_slope
from switchfit_kernels.simulation.regions import choose_modes, release
from switchfit_kernels.simulation.series import evaluate, extend, magnitude, weighted
from switchfit_kernels.simulation.sliding import SLIDES, blend, fill_corners, settle, slide
from switchfit_kernels.simulation.transitions import watch_transitions

MAX_REACH = 4.0
# A step's end may miss the equations by this many tolerances: the slope of the series is less
# accurate than its value.
_DEFECT = 1000.0


@part
def load_inputs(program: Program, work: Work, signal: Signal) -> int:
    """The series of the inputs and of the time in the mode. Returns their degree."""
    clock, w, degree = work.clock[0], work.series, 1
    start, size = signal.breaks[clock.piece], signal.pieces.shape[2]
    width = signal.breaks[clock.piece + 1] - start
    for j in range(program.n_inputs):
        c, gone, power = w[program.n + j], (clock.t - start) / width, 1.0
        for k in range(size):
            c[k] = signal.pieces[clock.piece, j, k]
            degree = max(degree, k if c[k] else 0)
        for k in range(degree if gone else 0):
            for i in range(degree - 1, k - 1, -1):
                c[i] += gone * c[i + 1]
        for k in range(1, degree + 1):
            power *= clock.unit / width
            c[k] *= power
    dwell = program.n + program.n_inputs
    w[dwell, 0], w[dwell, 1] = clock.t - clock.entered, clock.unit
    return degree


@part
def begin(program: Program, work: Work) -> None:
    """Choose the motion, and find the values and slopes at the start of the step."""
    clock, w = work.clock[0], work.series
    while True:
        for i in range(program.n):
            w[i, 0] = work.vectors[STATE, i]
        evaluate(program.tape, w, 0)
        if program.automaton:
            watch_transitions(program, work)
        else:
            choose_modes(program, work)
        j = settle(program, work) if clock.n_sliding else SLIDES
        if j == SLIDES:
            break
        release(work, j, w[program.weight_row + j, 0] > 0.5)
    scale = work.vectors[SCALE]
    for i in range(program.n):
        if not clock.n_sliding:
            w[i, 1] = clock.unit * weighted(program, clock.mode * program.n + i, w, 0)
            scale[i] = 0.01 * clock.unit * magnitude(program, clock.mode * program.n + i, w, 0)
        work.vectors[PEAK, i] = max(work.vectors[PEAK, i], abs(w[i, 0]))
        scale[i] = max(scale[i], abs(w[i, 0]), 1e-6 * work.vectors[PEAK, i], TINY)
    for j in range(clock.n_watched):
        index = work.lists[WATCHED, j]
        guard, row = work.guards[index], program.guard_row + index
        w[row, 0] = weighted(program, program.guard_sum + index, w, 0)
        guard.peak = max(guard.peak, magnitude(program, program.guard_sum + index, w, 0))
        scale[row] = max(guard.peak, TINY)


@part
def _share(w: np.ndarray, scale: np.ndarray, row: int, k: int) -> float:
    return abs(w[row, k]) / scale[row]


@part
def _tail(program: Program, work: Work, k: int) -> float:
    """The size of coefficient k of all that the step depends on, against their scales."""
    clock, w, scale, total = work.clock[0], work.series, work.vectors[SCALE], 0.0
    for i in range(program.n):
        total += _share(w, scale, i, k)
    for j in range(clock.n_sliding, clock.n_watched):
        total += _share(w, scale, program.guard_row + work.lists[WATCHED, j], k)
    for j in range(clock.n_sliding):
        total += 0.1 * abs(w[program.weight_row + j, k - 1])
    return total


@part
def _widen(c: np.ndarray, order: int, scale: float) -> float:
    """A scale that also covers what starts from zero."""
    for k in range(1, max(order - 6, 1) + 1):
        scale = max(scale, abs(c[k]) * (1.0 if k < 3 else 1e-3))
    return scale


@part
def expand(program: Program, work: Work, least: int, most: int) -> float:
    """Extend the series to order `most`, or from order `least` until they hold up to s = 1.

    Returns the s up to which they meet the tolerance, which is NaN if they are not finite.
    """
    clock, w, scale, n = work.clock[0], work.series, work.vectors[SCALE], program.n
    first, unit, sliding, small = clock.mode * n, clock.unit, clock.n_sliding, 0
    for k in range(1, most + 1):
        extend(program.tape, w, k)
        for j in range(clock.n_watched):
            index = work.lists[WATCHED, j]
            w[program.guard_row + index, k] = weighted(program, program.guard_sum + index, w, k)
        clock.order = k
        if k >= least:
            small = small + 1 if _tail(program, work, k) <= clock.rtol else 0
            if small == 2:
                return 1.0
        if k == most:
            break
        if sliding:
            slide(program, work, k)
        else:
            factor = unit / (k + 1)
            for i in range(n):
                w[i, k + 1] = factor * weighted(program, first + i, w, k)
    for i in range(n):
        scale[i] = _widen(w[i], most, scale[i])
    for j in range(clock.n_watched):
        row = program.guard_row + work.lists[WATCHED, j]
        scale[row] = _widen(w[row], most, scale[row])
    last, before = _tail(program, work, most), _tail(program, work, max(most - 1, 1))
    if not last + before < np.inf:
        return np.nan
    exponent = min(math.log(clock.rtol / last) / most, math.log(clock.rtol / before) / (most - 1))
    return min(math.exp(exponent), MAX_REACH)


@part
def first_kink(program: Program, work: Work, reach: float) -> float:
    """`reach`, or just past the first point at which a term such as abs(v) changes its formula."""
    order, past = work.clock[0].order, 1e-9
    for row in program.kinks:
        c = work.series[row]
        value = value_and_slope(c, order, past)[0]
        if value:
            reach = min(reach, past + first_root(c, order, np.sign(value), 0.0, past, reach))
    return reach


@part
def arrives(program: Program, work: Work, s: float) -> bool:
    """Put the variables at `s` in the last column, and say whether they meet the equations.

    The last coefficients alone can mislead: where a series has gaps, or a function saturates.
    """
    clock, w, n, scale = work.clock[0], work.series, program.n, work.vectors[SCALE]
    end, allowed, fits = w.shape[1] - 1, _DEFECT * clock.rtol, True
    for row in range(n + program.n_inputs + 1):
        w[row, end], w[row, end - 1] = value_and_slope(w[row], clock.order, s)
    evaluate(program.tape, w, end)
    if clock.n_sliding:
        for row in range(program.weight_row, program.weight_row + clock.n_sliding):
            w[row, end] = value_and_slope(w[row], clock.order - 1, s)[0]
        fill_corners(program, work, end)
        blend(work.blend, w[program.weight_row :], clock.n_sliding, end, end)
    for i in range(n):
        index = work.lists[CORNERS, 0] * n + i
        rate = work.blend[1, i, end] if clock.n_sliding else weighted(program, index, w, end)
        size = max(
            scale[i], abs(w[i, end]), 0.01 * s * clock.unit * magnitude(program, index, w, end)
        )
        fits &= s * abs(w[i, end - 1] - clock.unit * rate) <= allowed * size < np.inf
    for j in range(clock.n_watched):
        index = work.lists[WATCHED, j]
        row, total = program.guard_row + index, program.guard_sum + index
        miss = value_and_slope(w[row], clock.order, s)[0] - weighted(program, total, w, end)
        fits &= abs(miss) <= allowed * max(scale[row], magnitude(program, total, w, end))
    return fits


@part
def track_guards(program: Program, work: Work, s: float) -> None:
    """Note how far the watched guards got from zero in a step up to `s`."""
    clock = work.clock[0]
    for j in range(clock.n_watched):
        index = work.lists[WATCHED, j]
        guard, c = work.guards[index], work.series[program.guard_row + index]
        size = max(abs(c[0]), abs(value_and_slope(c, clock.order, 0.45 * s)[0]))
        guard.excursion, guard.peak = max(guard.excursion, size), max(guard.peak, size)
