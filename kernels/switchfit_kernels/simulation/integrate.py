"""The loop that takes steps, writes samples and acts on events."""

import math

import numpy as np

from switchfit_kernels.jit import lean_kernel, part
from switchfit_kernels.simulation.layout import (
    BLOW_UP,
    CHATTERING,
    DONE,
    LOG_FULL,
    NO_EVENT,
    PAUSED,
    SLIDING,
    SPARE,
    STATE,
    STEP_LIMIT,
    UNDEFINED,
    WATCHED,
    ZENO,
    Output,
    Program,
    Signal,
    Work,
)
from switchfit_kernels.simulation.polynomials import value_and_slope
from switchfit_kernels.simulation.regions import cross, next_crossing
from switchfit_kernels.simulation.steps import (
    arrives,
    begin,
    expand,
    first_kink,
    load_inputs,
    track_guards,
)
from switchfit_kernels.simulation.transitions import fire, next_transition, pass_ticks

BLOCK = 64
_MAX_SAMPLES_A_STEP = 1 << 16
_MAX_CRAWLING_STEPS = 5000
_HUGE = 1e150
# Series that reach less far than this are worked out again, on a shorter unit of time.
_MIN_REACH = 0.3


@part
def _write(program: Program, work: Work, out: Output, until: float) -> None:
    """Write the samples up to the time `until`."""
    clock, first = work.clock[0], work.clock[0].written
    stop, s, total = first, work.vectors[SPARE], work.vectors[SPARE, BLOCK:]
    while stop < len(out.times) and out.times[stop] <= until:
        out.mode[stop], out.sliding[stop] = clock.mode, clock.n_sliding > 0
        stop += 1
    for start in range(first, stop, BLOCK):
        count, times, x = min(BLOCK, stop - start), out.times[start:], out.x[start:]
        for j in range(count):
            s[j] = (times[j] - clock.t) / clock.unit
        for i in range(program.n):
            c = work.series[i]
            if count < 8:
                for j in range(count):
                    x[j, i] = value_and_slope(c, clock.order, s[j])[0]
                continue
            for j in range(count):
                total[j] = 0.0
            for k in range(clock.order | 3, 0, -4):
                c3, c2 = (
                    c[k] if k <= clock.order else 0.0,
                    c[k - 1] if k <= clock.order + 1 else 0.0,
                )
                c1, c0 = c[k - 2] if k <= clock.order + 2 else 0.0, c[k - 3]
                for j in range(count):
                    total[j] = (((total[j] * s[j] + c3) * s[j] + c2) * s[j] + c1) * s[j] + c0
            for j in range(count):
                x[j, i] = total[j]
    clock.written = stop


@part
def _log_motion(program: Program, work: Work, log: np.ndarray) -> None:
    """Log a change of mode or of sliding guards. What lasts next to no time is overwritten."""
    clock, code = work.clock[0], float(work.clock[0].mode)
    for j in range(clock.n_sliding):
        code -= (work.lists[SLIDING, j] + 1.0) ** 2 * program.guard_sum
    last = clock.logged - 1
    if code == log[last, 1]:
        return
    if clock.t - log[last, 0] > 1e-10 * clock.span:
        log[last + 1, 0], log[last + 1, 1] = clock.t, code
        clock.logged += 1
    elif last and code == log[last - 1, 1]:
        clock.logged -= 1
    else:
        log[last, 1] = code


@part
def _trouble(program: Program, work: Work) -> int:
    """Why not even a step of first order can be taken, or PAUSED if it can."""
    clock, w, status = work.clock[0], work.series, PAUSED
    for j in range(clock.n_watched):
        c = w[program.guard_row + work.lists[WATCHED, j]]
        c[1] = c[1] if math.isfinite(c[1]) else 0.0
        status = status if math.isfinite(c[0]) else UNDEFINED
    for i in range(program.n):
        status = status if math.isfinite(w[i, 1]) else UNDEFINED
    for i in range(program.n):
        if not abs(w[i, 0]) < _HUGE or (math.isinf(w[i, 1]) and clock.written):
            return BLOW_UP
    return BLOW_UP if clock.crawling > _MAX_CRAWLING_STEPS else status


@part
def _finish_step(
    program: Program, work: Work, out: Output, s: float, end: float, event: int, horizon: float
) -> int:
    """Move to `s`, which is the time `end`, and act on `event`."""
    clock = work.clock[0]
    if not program.automaton:
        _log_motion(program, work, out.log)
    _write(program, work, out, end + (clock.snap if event != NO_EVENT else 0.0))
    track_guards(program, work, s)
    for i in range(program.n):
        work.vectors[STATE, i] = work.series[i, -1]
    clock.t = end
    if program.sample_time:
        pass_ticks(program, work, event, horizon)
    if event == NO_EVENT:
        return PAUSED
    if not program.automaton:
        return CHATTERING if cross(program, work, event) else PAUSED
    if clock.logged == 1 or end > out.log[clock.logged - 1, 0]:
        out.log[clock.logged, 0] = end
        clock.logged += 1
    return ZENO if fire(program, work, event) else PAUSED


@part
def _plan(work: Work, signal: Signal, out: Output, floor: float) -> float:
    """Choose the piece of the inputs and the unit of time. Returns the latest end of the step."""
    clock = work.clock[0]
    while clock.piece + 1 < len(signal.pieces) and clock.t >= signal.breaks[clock.piece + 1]:
        clock.piece += 1
    last = out.times[min(clock.written + _MAX_SAMPLES_A_STEP, len(out.times) - 1)]
    stop = min(signal.breaks[clock.piece + 1], last)
    clock.unit = min(max(clock.wish, floor), stop - clock.t if stop > clock.t else floor)
    return stop


@part
def _adapt(work: Work, reach: float, cut_short: bool) -> bool:
    """Set the next step from the reach of these series. Returns whether they can be used."""
    clock = work.clock[0]
    if not reach >= _MIN_REACH:
        clock.wish = clock.unit * (max(reach, 1e-3) if reach >= 0 else 1e-3)
        for index in range(len(work.guards)):  # their trial has only been put off
            work.guards[index].joined += work.guards[index].joined == clock.steps
        return False
    clock.wish = max(clock.wish, 2 * clock.unit) if cut_short and reach >= 1 else clock.unit * reach
    return True


@lean_kernel
def integrate(
    program: Program, work: Work, signal: Signal, out: Output, order: int, budget: int
) -> int:
    """Go on until every sample is written, or for about `budget` steps. Returns a status.

    The stages are called from here, since each level of calls compiles all below it once more.
    """
    clock, status, first = work.clock[0], PAUSED, work.clock[0].written
    while clock.written < len(out.times):
        if status != PAUSED or budget <= (clock.written - first) // 16:
            return status
        if clock.logged == len(out.log):
            return LOG_FULL
        if clock.steps >= clock.max_steps:
            return STEP_LIMIT
        clock.steps += 1
        budget -= 1 << 2 * clock.n_sliding
        floor = 1e-15 * max(clock.t, 1e-6 * clock.span)
        stop = _plan(work, signal, out, floor)
        room = stop - clock.t if stop > clock.t else floor
        degree = load_inputs(program, work, signal)
        begin(program, work)
        # At a singular point, such as the zero of a square root, only Euler's step exists.
        singular, cut_short = clock.wish < floor, clock.unit == room
        reach = expand(
            program, work, (degree if cut_short else order) + 1, 1 if singular else order
        )
        if singular:
            status, reach, clock.wish = _trouble(program, work), 1.0, 4 * floor
        if status != PAUSED or not (singular or _adapt(work, reach, cut_short)):
            continue
        reach = first_kink(program, work, reach)
        while True:
            end = clock.t + reach * clock.unit
            end = stop if reach * clock.unit >= room or end > stop else end
            reach = (end - clock.t) / clock.unit
            # A tick at the edge of a piece belongs to the next piece, as held inputs do.
            horizon = end - (clock.snap if end == signal.breaks[clock.piece + 1] else 0.0)
            if program.automaton:
                s, event = next_transition(program, work, reach, horizon)
            else:
                s, event = next_crossing(program, work, reach)
            if arrives(program, work, s) or singular:
                clock.crawling = clock.crawling + 1 if clock.wish < 100 * floor else 0
                end = end if event == NO_EVENT else min(clock.t + s * clock.unit, end)
                status = _finish_step(program, work, out, s, end, event, horizon)
                break
            reach, clock.wish = s / 2, s / 2 * clock.unit
            if clock.wish < floor:
                break
    return DONE
