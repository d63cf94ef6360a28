"""Find when one mode's flow, run forward, meets the next mode's flow, run backward."""

import math

import numpy as np

from switchfit_kernels.jit import kernel, part
from switchfit_kernels.terms import evaluate_point

Field = tuple[np.ndarray, np.ndarray, np.ndarray]  # codes, constants, (modes, states, terms)
# z, t, which inputs are held, and the Runge-Kutta steps to take in one step
Samples = tuple[np.ndarray, np.ndarray, np.ndarray, float]


_STAGE_TIME, _STAGE_WEIGHT = np.array([0.0, 0.5, 0.5, 1.0]), np.array([1.0, 2.0, 2.0, 1.0]) / 6


@part
def _rates(
    field: Field,
    samples: Samples,
    span: tuple[int, int, int],
    mode: int,
    time: float,
    point: np.ndarray,
    slots: np.ndarray,
    out: np.ndarray,
) -> None:
    """Put the inputs at `time` into `point`, and every variable's rate into `out`.

    `span` is a sample near `time`, and the bounds of its stretch.
    """
    codes, constants, coefficients = field
    z, t, held, _ = samples
    n, (k, low, high) = coefficients.shape[1], span
    if len(held):
        while k > low and t[k] > time:
            k -= 1
        while k < high - 2 and t[k + 1] < time:
            k += 1
        third = k + 2 if k + 2 < high else k - 1
        for v in range(n, len(z)):
            slope = (z[v, k + 1] - z[v, k]) / (t[k + 1] - t[k])
            bend = ((z[v, third] - z[v, k]) / (t[third] - t[k]) - slope) / (t[third] - t[k + 1])
            if held[v - n]:
                slope = bend = 0.0
            point[v] = z[v, k] + (time - t[k]) * (slope + bend * (time - t[k + 1]))
            out[v] = slope + bend * (2.0 * time - t[k] - t[k + 1])
    evaluate_point(codes, constants, point, slots)
    for i in range(n):
        total = 0.0
        for j in range(coefficients.shape[2]):
            total += coefficients[mode, i, j] * slots[j]
        out[i] = total


@part
def _flow(
    field: Field,
    samples: Samples,
    span: tuple[int, int, int],
    mode: int,
    time: float,
    duration: float,
    point: np.ndarray,
    rate: np.ndarray,
    work: np.ndarray,
) -> None:
    """Carry `point` a short way by fixed Runge-Kutta steps, and leave its rate in `rate`.

    The adaptive integrator would do, but a first fit should not wait for it to compile.
    """
    t, n = samples[1], field[2].shape[1]
    count = min(int(abs(duration) * samples[3] / (t[span[0] + 1] - t[span[0]])) + 1, 64)
    h, stage, start, slots = duration / count, work[0], work[1], work[2]
    for turn in range(4 * count + 1):
        s = turn % 4
        for i in range(n):
            if s == 0:
                start[i], rate[i] = point[i], 0.0
            stage[i] = start[i] + _STAGE_TIME[s] * h * rate[i]
        _rates(
            field, samples, span, mode, time + (turn // 4 + _STAGE_TIME[s]) * h, stage, slots, rate
        )
        if turn < 4 * count:
            for i in range(n):
                point[i] += _STAGE_WEIGHT[s] * h * rate[i]
    for v in range(n, len(point)):
        point[v] = stage[v]


@kernel
def meet(
    field: Field,
    samples: Samples,
    pairs: np.ndarray,
    limits: np.ndarray,
    deviations: np.ndarray,
    points: np.ndarray,
    rates: np.ndarray,
    results: np.ndarray,
) -> None:
    """For each pair, the time within `limits` at which the flows are nearest.

    A pair is: the last sample of the source, the first of the target, the two modes, and the
    bounds of the stretch. `points` (pairs, 2, variables) starts at those samples and ends, with
    `rates`, at the meeting. `results` gets the time and its standard error, given the standard
    `deviations` of the flows' difference.
    """
    t, n, width = samples[1], field[2].shape[1], points.shape[2]
    work, earlier = np.zeros((3, max(width, len(field[0])))), np.zeros(n)
    for s in range(len(pairs)):
        span = (pairs[s, 0], pairs[s, 4], pairs[s, 5])
        earliest, latest = limits[s, 0], limits[s, 1]
        step = t[pairs[s, 0] + 1] - t[pairs[s, 0]]
        time = min(max(0.5 * (t[pairs[s, 0]] + t[pairs[s, 1]]), earliest), latest)
        move = error = bend = 0.0
        tangent, crossing, middle, doubt = False, False, time, 0.0
        for turn in range(40):
            for side in range(2):
                now = t[pairs[s, side]] if turn == 0 else time
                duration = time - now if turn == 0 else move
                mode, point, rate = pairs[s, 2 + side], points[s, side], rates[s, side]
                _flow(field, samples, span, mode, now, duration, point, rate, work)
            time += move
            along, length, turning, bending, overshoot = 0.0, 1e-300, 0.0, 1e-300, 0.0
            for i in range(n):
                apart = (rates[s, 0, i] - rates[s, 1, i]) / deviations[s, i]
                gap = (points[s, 0, i] - points[s, 1, i]) / deviations[s, i]
                along += gap * apart
                length += apart * apart
                if turn > 0:
                    overshoot -= gap * (apart - earlier[i]) / move
                    turning += apart * (apart - earlier[i]) / move
                    bending += ((apart - earlier[i]) / move) ** 2
                earlier[i] = apart
            if turn == 1:
                bend = math.sqrt(bending)
            error = 2.0 / (math.sqrt(length) + math.sqrt(length + 2.0 * bend))
            # Fields that agree on the guard touch rather than cross, and the time at which
            # they agree is far better determined than the time at which the flows do.
            if turn > 0 and length - turning * turning / bending < 0.01 * bending * step * step:
                tangent = tangent or (
                    not crossing and earliest <= time - turning / bending <= latest
                )
            move = -turning / bending if tangent else -along / length
            if tangent and abs(move) < 1e-2 * step and overshoot > 5.0 * math.sqrt(bending):
                # The flows overlap there, so they cross on either side of it.
                reach = math.sqrt(2.0 * overshoot / bending)
                if reach > 0.05 * step:
                    tangent, crossing, move = False, True, math.copysign(reach, middle - time)
                    doubt = reach if abs(time - middle) + reach < step else 0.0
            move = min(max(time + move, earliest), latest) - time
            if not abs(move) > 1e-3 * min(error, step) + 1e-15 * abs(time):
                break
        results[s, 0], results[s, 1] = time, max(error, doubt)
