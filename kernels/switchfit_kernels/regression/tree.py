"""Depth-first search over the flags of counterexamples (Berger et al., HSCC 2024).

A node is a path of (sample, choice) pairs. The whole state of a search is that path and, for each
of its levels, the scores of the choices still pending, so a search can pause, split and move.
"""

from typing import NamedTuple

import numpy as np

from switchfit_kernels.jit import lean_kernel
from switchfit_kernels.linear_program import BASIS, POINT, start
from switchfit_kernels.regression.ellipsoid import centre_ellipsoid
from switchfit_kernels.regression.polytopes import (
    CENTRE,
    ROW_NORM,
    Blocks,
    Question,
    copy_state,
    deepen,
    layout,
    radius,
)
from switchfit_kernels.regression.scan import BLOCK, Candidate, Switch, scan_block

PAUSED, EXHAUSTED, FOUND = range(3)
DEPTH, NODES, STUCK, RECORDS, REMEMBERED = range(5)
# Columns of a record. A branch has the block -1; a leaf's rows follow its header.
LEVEL, CHOICE, BLOCK_INDEX, SAMPLE_OR_ORTHANT, HEADER = range(5)


class Walk(NamedTuple):
    """Where a search stands, and what it has recorded for a proof."""

    path: np.ndarray  # (levels, 2): sample, choice
    pending: np.ndarray  # (levels, 2^k): -inf where a child is dead, done or a mirror image
    counts: np.ndarray  # DEPTH, NODES, STUCK, RECORDS, REMEMBERED
    slot_levels: np.ndarray  # the level whose simplex states each slot holds; the last is scratch
    records: np.ndarray  # (capacity or 0, HEADER + width)
    multipliers: np.ndarray  # (capacity or 0, width)


class Lookout(NamedTuple):
    """Recent counterexamples, and room to look for more."""

    recent: np.ndarray
    recent_x: np.ndarray
    recent_y: np.ndarray
    samples: np.ndarray  # the worst counterexamples to the current centre, worst first
    excesses: np.ndarray
    scratch: np.ndarray
    choices: np.ndarray
    errors: np.ndarray
    scores: np.ndarray  # (2^k,)


class Ellipsoid(NamedTuple):
    """Scratch arrays of `centre_ellipsoid`."""

    output_factor: np.ndarray
    guard_factor: np.ndarray
    block: np.ndarray


@lean_kernel
def is_canonical(path: np.ndarray, level: int, choice: int, k: int) -> bool:
    """Whether `choice` stands for all those that permuting and negating flags make of it.

    The first sample's flags are all +1, and flags that have agreed so far take their -1s last.
    """
    if level == 0:
        return choice == 0
    differ = 0
    for earlier in range(level):
        differ |= path[earlier, 1] ^ path[earlier, 1] >> 1
    return choice & ~(choice >> 1) & ~differ & ((1 << k) - 1) >> 1 == 0


@lean_kernel
def _record_leaf(question: Question, blocks: Blocks, walk: Walk, block: int, level: int) -> None:
    """Keep the multipliers in the scratch slot, for rows counted from the first sample's."""
    width, first, _ = layout(question, block)
    at, state = walk.counts[RECORDS], blocks.states[-1, block]
    record = walk.records[at]
    record[LEVEL], record[CHOICE] = level, walk.path[level, 1]
    record[BLOCK_INDEX], record[SAMPLE_OR_ORTHANT] = block, blocks.orthants[-1, block]
    for i in range(walk.multipliers.shape[1]):
        row = int(state[width + BASIS, i]) if i < width else 0
        record[HEADER + i], walk.multipliers[at, i] = row - first, 0.0
        if row > 2 * (width - 1):
            walk.multipliers[at, i] = state[i, width - 1] / blocks.limits[block, ROW_NORM, row]
    walk.counts[RECORDS] += 1


@lean_kernel
def _room(
    question: Question, blocks: Blocks, walk: Walk, depth: int, entering: Switch, record: Switch
) -> float:
    """How much room the node ``path[:depth]`` leaves for models, or -inf if it can be pruned."""
    ring = len(walk.slot_levels) - 1
    parent, slot = (depth - 1) % ring, depth % ring if entering else ring
    if depth == 0 or walk.slot_levels[parent] != depth - 1:
        parent = -1
    walk.slot_levels[slot] = depth
    total = 0.0
    for block in range(len(blocks.rows)):
        guard = block < question.n_guards
        inherited = blocks.orthants[parent, block] if parent >= 0 else 0
        room, recorded = -np.inf, walk.counts[RECORDS]
        for change in range(1 << len(question.x) if guard and question.noisy_x else 1):
            source = -1 if change else parent
            room = radius(
                question, blocks, block, inherited ^ change, walk.path[:depth], source, slot
            )
            if room > -np.inf:
                walk.counts[RECORDS] = recorded
                break
            if record:
                _record_leaf(question, blocks, walk, block, depth - 1)
        if room == -np.inf and not entering:
            return room
        total += 0.0 if guard else room
    return total


@lean_kernel
def _centre(
    question: Question, blocks: Blocks, ellipsoid: Ellipsoid, slot: int, depth: int, out: Candidate
) -> None:
    """Write the centre of the node's wide polytopes, in the data's units, to `out`."""
    scale, n = question.x_scale, len(question.x)
    for block in range(len(blocks.rows)):
        width, first, per_sample = layout(question, block)
        guard, state = block < question.n_guards, blocks.states[-1, block]
        limits = blocks.limits[block, CENTRE, : first + per_sample * depth]
        copy_state(blocks.states[slot, block], state, width)
        if not deepen(blocks, block, limits, width, -np.inf, state) > 0.0:
            start(blocks.rows[block], width, state)
            deepen(blocks, block, limits, width, -np.inf, state)
        point = state[width + POINT]
        if question.mve:
            factor = ellipsoid.guard_factor if guard else ellipsoid.output_factor
            rows, most = blocks.rows[block], np.int64(200)
            steps = centre_ellipsoid(rows, limits, point, 0.02, most, factor, ellipsoid.block)
            blocks.effort[0] += steps * (len(limits) + 24) * width * (width + 8)
        for j in range(width - 1):
            if guard:
                out.guards[block, j] = point[j] / scale[j]
            else:
                entry = point[j] * question.y_scale / scale[j % n]
                entry = min(max(entry, -question.bound), question.bound)
                out.coef[j // n, block - question.n_guards, j % n] = entry


@lean_kernel
def _nominate(lookout: Lookout, path: np.ndarray, sample: int, excess: float) -> None:
    """Put a counterexample in its place among the worst, unless it is known already."""
    samples, excesses = lookout.samples, lookout.excesses
    for level in range(len(path)):
        if path[level, 0] == sample:
            return
    for place in range(len(samples)):
        if samples[place] == sample:
            return
    place = len(samples) - 1
    while place > 0 and excess > excesses[place - 1]:
        samples[place], excesses[place] = samples[place - 1], excesses[place - 1]
        place -= 1
    samples[place], excesses[place] = sample, excess


@lean_kernel
def _look(
    question: Question, lookout: Lookout, walk: Walk, model: Candidate, effort: np.ndarray
) -> bool:
    """Nominate counterexamples to `model`, recent ones first; True if every sample fits.

    Near the root, where the choice shapes the whole tree, more samples are looked at.
    """
    depth, total = walk.counts[DEPTH], len(question.size)
    band, fits = question.margin if question.noisy_x else 0.0, True
    cost = len(question.y) * ((question.k + 1) * len(question.x) + (4 << question.k))
    for place in range(len(lookout.samples)):
        lookout.samples[place], lookout.excesses[place] = -1, 0.0
    at, enough = -1, 8192 // (1 + walk.counts[NODES] + depth)
    while at < total and (at < enough - BLOCK or lookout.samples[0] < 0):
        recent = at < 0
        if recent:
            x, y, at = lookout.recent_x, lookout.recent_y, 0
            count = min(walk.counts[REMEMBERED], len(lookout.recent))
        else:
            x, y, count = question.x, question.y, min(BLOCK, total - at)
        errors, squared = lookout.errors[:count], np.bool_(False)
        scan_block(x, y, at, model, band, squared, lookout.scratch, lookout.choices, errors)
        effort[0] += (count + 32) * cost
        for t in range(count):
            sample = lookout.recent[t] if recent else at + t
            excess = errors[t] - (question.eps2 * question.size[sample] + question.tau)
            fits &= excess <= 0.0
            if excess > lookout.excesses[-1]:
                _nominate(lookout, walk.path[:depth], sample, excess)
        at += 0 if recent else count
    return fits


@lean_kernel
def _remember(question: Question, lookout: Lookout, counts: np.ndarray, sample: int) -> None:
    for place in range(min(counts[REMEMBERED], len(lookout.recent))):
        if lookout.recent[place] == sample:
            return
    place = counts[REMEMBERED] % len(lookout.recent)
    lookout.recent[place] = sample
    for j in range(len(question.x)):
        lookout.recent_x[j, place] = question.x[j, sample]
    for o in range(len(question.y)):
        lookout.recent_y[o, place] = question.y[o, sample]
    counts[REMEMBERED] += 1


@lean_kernel
def _branch(question: Question, blocks: Blocks, lookout: Lookout, walk: Walk) -> None:
    """Branch on the counterexample that leaves the fewest children alive."""
    depth, path, scores = walk.counts[DEPTH], walk.path, lookout.scores
    chosen, fewest, entering = -1, len(scores) + 1, np.bool_(False)
    for attempt in range(len(lookout.samples) + 1):
        record = attempt == len(lookout.samples)  # the chosen one again, for the proof
        sample = chosen if record else lookout.samples[attempt]
        if len(walk.records) == 0 if record else sample < 0 or fewest <= 1:
            continue
        if record:
            header = walk.records[walk.counts[RECORDS]]
            header[LEVEL], header[CHOICE] = depth, path[depth - 1, 1] if depth else 0
            header[BLOCK_INDEX], header[SAMPLE_OR_ORTHANT] = -1, sample
            walk.counts[RECORDS] += 1
            fewest = len(scores) + 1
        alive, path[depth, 0] = 0, sample
        for choice in range(len(scores)):
            scores[choice] = -np.inf
            if alive < fewest and is_canonical(path, depth, choice, question.k):
                path[depth, 1] = choice
                scores[choice] = _room(question, blocks, walk, depth + 1, entering, record)
                alive += scores[choice] > -np.inf
        if alive < fewest:
            chosen, fewest = sample, alive
            for choice in range(len(scores)):
                walk.pending[depth, choice] = scores[choice]
    path[depth, 0] = chosen
    _remember(question, lookout, walk.counts, chosen)
    walk.counts[DEPTH] += 1


@lean_kernel
def _advance(walk: Walk) -> bool:
    """Move to the roomiest child pending at the deepest level that has one."""
    for level in range(walk.counts[DEPTH] - 1, -1, -1):
        scores, best = walk.pending[level], 0
        for choice in range(len(scores)):
            if scores[choice] > scores[best]:
                best = choice
        if scores[best] > -np.inf:
            walk.path[level, 1], scores[best], walk.counts[DEPTH] = best, -np.inf, level + 1
            return True
    return False


@lean_kernel
def explore(
    question: Question,
    blocks: Blocks,
    lookout: Lookout,
    ellipsoid: Ellipsoid,
    walk: Walk,
    max_nodes: int,
    max_effort: int,
    model: Candidate,
) -> int:
    """Search on from the node that `walk` stands at, until a budget or an array runs out.

    `model` holds the last centre tried. A node whose centre fails only on the node's own samples,
    which rounding alone can cause, is counted as STUCK and left open.
    """
    counts, entering, record = walk.counts, np.bool_(True), np.bool_(False)
    orthants = 1 << len(question.x) if question.noisy_x else 1
    reserve = 1 + (orthants << question.k)
    while counts[NODES] < max_nodes and blocks.effort[0] < max_effort:
        depth = counts[DEPTH]
        if depth == len(walk.path) or 0 < len(walk.records) < counts[RECORDS] + reserve:
            break
        _room(question, blocks, walk, depth, entering, record)
        _centre(question, blocks, ellipsoid, depth % (len(walk.slot_levels) - 1), depth, model)
        fits = _look(question, lookout, walk, model, blocks.effort)
        counts[NODES] += 1
        if fits:
            return FOUND
        if lookout.samples[0] < 0:
            counts[STUCK] += 1
        else:
            _branch(question, blocks, lookout, walk)
        if not _advance(walk):
            return EXHAUSTED
    return PAUSED
