"""Find the modes: the shortest description of the record, at a given tolerance.

Clustered pieces propose modes. Refitting and relabelling settle each proposal, and local moves
merge, drop and add modes while the description shortens.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import xlogy

from switchfit.ode import pieces
from switchfit.ode.equations import Equations, Structure, select_equations
from switchfit.ode.paths import SWITCH_PRICE, Path, expand, find_path
from switchfit.ode.steps import Steps, Tolerance
from switchfit_kernels.least_squares import join

MAX_MODES = 24
_MODE_PRICE = 12.0
# Briefer visits can be labelled, but a mode that has no other is only a jump in disguise.
_SHORTEST_DEFINING_VISIT = 7
_ROUNDS = 6
_MOST_DROPS, _MOST_GROWN = 4, 8
_COVER = 0.85


@dataclass(frozen=True)
class Candidate:
    """Equations, and the labelling that they give."""

    equations: Equations
    path: Path
    blur: int  # see Lifting.blur
    handicap: float  # see Steps.handicap

    @property
    def n_modes(self) -> int:
        return len(self.equations.plain)

    @cached_property
    def cost(self) -> float:
        # A mode's chance gains grow with the record, and faster where smoothing leaves a bias.
        size = len(self.path.running)
        price = _MODE_PRICE + 0.7 * size**0.5 + (size / 100 if self.blur else 0)
        described = self.equations.price + price * self.n_modes + self._order_price
        return self.path.cost - self.handicap + described

    @property
    def _order_price(self) -> float:
        """Of naming each next mode: two copies of a mode gain by chance, and lose it here."""
        modes, n = self.path.segments[:, 2], self.n_modes
        pairs = np.bincount(modes[:-1] * n + modes[1:], minlength=n * n).reshape(n, n)
        return 2 * float(xlogy(pairs.sum(1), pairs.sum(1)).sum() - xlogy(pairs, pairs).sum())

    @cached_property
    def unexplained(self) -> float:
        """The share of the samples that no mode explains."""
        gaps = self.path.gaps()
        lengths = gaps[:, 1] - gaps[:, 0]
        return float(lengths @ (lengths > self.blur)) / len(self.path.running)


class TooManyModes(Exception):
    """The tolerance is too tight for any small set of modes."""


@dataclass
class Search:
    """A search on one record at one tolerance, which remembers its best result of each size."""

    steps: Steps
    structure: Structure
    tolerance: Tolerance
    most_modes: int = MAX_MODES
    by_count: dict[int, Candidate] = field(default_factory=dict)

    @property
    def clean(self) -> bool:
        """Whether the tolerance is so tight that every switch shows as a kink."""
        return bool(self.tolerance.clean(self.steps.profile)[self.structure.free].all())

    def discover(self, thorough: bool = True) -> Candidate:
        """The best modes that the proposals and, if `thorough`, the moves lead to."""
        smooth, profile = pieces.smooth_pieces(self.steps), self.steps.profile
        free, best = self.structure.free, None
        if len(smooth) and self.clean:
            best = self._propose(smooth)
            if best and best.unexplained < 0.05:
                return self.improve(best)
        if not len(smooth):
            smooth = np.column_stack([self.steps.record.bounds[:-1], self.steps.record.bounds[1:]])
        cells = {max(round(profile.timescale / share), 1) for share in (8, 24)[: 1 + thorough]}
        for cell in sorted(cells, reverse=True):
            cut = pieces.cut_pieces(self.steps, smooth, cell, free, self.tolerance)
            if (found := self._propose(cut, 0.3 if thorough else _COVER)) is None:
                continue
            found = self.improve(found) if thorough else found
            best = found if best is None or found.cost < best.cost else best
            if best.n_modes <= 3 and best.unexplained < 1e-3 and self.fits(best):
                break
        if thorough and not self.clean and not (best and self.fits(best)):
            one = self.settle(np.column_stack([smooth, np.zeros(len(smooth), np.int64)]), 1)
            if one.unexplained < 0.3 and one.equations.chi_square.max() < 20:
                found = self.improve(one)
                best = found if best is None or found.cost < best.cost else best
        if best is None:
            raise TooManyModes
        return best

    def overfits(self, found: Candidate) -> bool:
        """Whether the modes are so many, and their visits so brief, that they would fit anything."""
        brief = len(found.path.segments) * self.steps.profile.cell > 0.3 * len(found.path.running)
        return found.n_modes > 4 and brief and not self.clean

    def fits(self, found: Candidate) -> bool:
        """Whether the residuals leave no sign of a further mode."""
        rows = len(found.path.running) / self.steps.profile.cell
        return bool(found.equations.chi_square.max() < 1.0 + np.sqrt(8 / rows))

    def settle(
        self, segments: np.ndarray, rounds: int = _ROUNDS, rival: float = np.inf
    ) -> Candidate:
        """Refit and relabel in turn, giving up early once `rival`'s cost is out of reach."""
        best = None
        for _ in range(rounds):
            segments = pieces.by_size(segments)
            found = self.evaluate(segments)
            gain = best.cost - found.cost if best else np.inf
            best = found if best is None or gain > 0 else best
            if gain < 2 or 4 * gain < best.cost - rival or not len(found.path.segments):
                break
            segments = found.path.segments
        assert best is not None
        segments, blur = best.path.segments, best.blur
        lengths, modes = segments[:, 1] - segments[:, 0], segments[:, 2]
        lasting = np.bincount(
            modes, lengths * (lengths >= _SHORTEST_DEFINING_VISIT + blur), best.n_modes
        )
        defined = lasting > np.bincount(modes, lengths, best.n_modes) * (0.3 if blur else 0.0)
        if defined.any() and not defined.all():
            return self.settle(segments[defined[segments[:, 2]]], min(rounds, 2))
        if best.cost < getattr(self.by_count.get(best.n_modes), "cost", np.inf):
            self.by_count[best.n_modes] = best
        return best

    def evaluate(self, segments: np.ndarray) -> Candidate:
        """The equations of these segments, and the labelling that they give in turn."""
        equations = select_equations(*self._factors(segments), self.structure, self.clean)
        path = find_path(self.steps, equations.scaled, self.tolerance)
        handicap = (
            0.0
            if self.clean
            else self.steps.handicap(self.tolerance, equations.scaled, path.labels())
        )
        return Candidate(equations, path, self.steps.profile.lifting.blur, handicap)

    def improve(self, best: Candidate) -> Candidate:
        """Take the first move that helps, until none does."""
        for _ in range(4 * MAX_MODES):
            for segments in self._moves(best):
                found = self.settle(segments, rival=best.cost)
                if found.cost < best.cost - 2:
                    best = found
                    break
            else:
                break
        return best

    def reduced(self, best: Candidate) -> Candidate:
        """`best` with its two most alike modes made one, whatever that costs."""
        return self.settle(next(self.merges(best, 1)), 2)

    def _factors(self, segments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        n_modes, inner = segments[:, 2].max() + 1, self.steps.unblurred(segments)
        return self.steps.factors(inner, n_modes, self.structure.free, self.tolerance)

    def _cluster(self, cut: np.ndarray, cover: float = _COVER) -> np.ndarray | None:
        """Clustered pieces, or None if no few modes cover most of them."""
        if not len(cut):
            return None
        segments = pieces.cluster_pieces(self.steps, cut, self.structure.free, self.tolerance)
        kept, lengths = segments[:, 2] < self.most_modes, segments[:, 1] - segments[:, 0]
        return segments[kept] if lengths[kept].sum() > cover * lengths.sum() else None

    def _propose(self, cut: np.ndarray, cover: float = _COVER) -> Candidate | None:
        segments = self._cluster(cut, cover)
        if segments is None:
            return None
        first = self.settle(segments, 1)
        quiet = first.unexplained < 0.002 and self.clean
        if quiet or not len(first.path.segments):
            return first
        if first.n_modes <= _MOST_GROWN:
            return self.settle(first.path.segments)
        # If so many modes leave this much, the tolerance is at fault, and no move mends that.
        found = self.settle(first.path.segments, 2)
        poor = found.unexplained > 0.03 or found.equations.chi_square.max() > 1.6
        return None if found.n_modes > _MOST_GROWN and (poor or self.overfits(found)) else found

    def _own_pieces(self, best: Candidate) -> np.ndarray:
        """The segments, clear of their uncertain ends, and what they leave unexplained."""
        cut = self.steps.unblurred(best.path.segments)[:, :2].copy()
        margin = np.ceil(2 * best.path.blur).astype(np.int64)
        cut[:, 0] += margin
        cut[:-1, 1] -= margin[1:]
        return pieces.long_enough(np.concatenate([cut, self._gaps(best)]))

    def _gaps(self, best: Candidate) -> np.ndarray:
        """The unexplained samples, as pieces that no kink or end of a stretch interrupts."""
        smooth, gaps = pieces.smooth_pieces(self.steps), best.path.gaps()
        inside = np.searchsorted(gaps[:, 0], smooth[:, 1] - 2) > np.searchsorted(
            gaps[:, 1], smooth[:, 0] + 2
        )
        found = []
        for start, stop in smooth[inside]:
            near = gaps[np.searchsorted(gaps[:, 1], start) : np.searchsorted(gaps[:, 0], stop)]
            found.append(np.clip(near, start, stop))
        return pieces.long_enough(np.concatenate([smooth[:0], *found]))

    def merges(self, best: Candidate, count: int, most: float = np.inf) -> Iterator[np.ndarray]:
        """The segments with two modes made one, for the pairs that fit together best."""
        segments = pieces.by_size(best.path.segments)
        factors = self._factors(segments)[0]
        losses = {
            (a, b): _loss(factors[a], factors[b]) for a, b in combinations(range(len(factors)), 2)
        }
        for a, b in sorted(losses, key=losses.__getitem__)[:count]:
            if losses[a, b] > most:
                return
            merged = segments.copy()
            merged[segments[:, 2] == b, 2] = a
            yield merged

    def _moves(self, best: Candidate) -> Iterator[np.ndarray]:
        if not len(best.path.segments):
            return
        segments, clean = pieces.by_size(best.path.segments), self.clean
        sizes = np.bincount(segments[:, 2], segments[:, 1] - segments[:, 0])
        # On clean data, only a mode with few samples can be a mistake.
        fewest = (
            32 + 3 * len(self.steps.terms) + _SHORTEST_DEFINING_VISIT * np.bincount(segments[:, 2])
        )
        doubtful = sizes < (fewest if clean else sizes[0])
        doubtful[0] = False
        if len(sizes) > _MOST_GROWN and not clean:
            yield segments[segments[:, 2] < len(sizes) * 2 // 3]
        if doubtful[-1]:
            yield segments[segments[:, 2] != len(sizes) - 1]
        if len(sizes) > 1:
            yield from self.merges(
                best, 2, 5 * _MODE_PRICE * len(self.steps.terms) + SWITCH_PRICE * len(segments)
            )
        if not clean or (len(pieces.long_enough(best.path.gaps())) and len(self._gaps(best))):
            clustered = self._cluster(self._own_pieces(best))
            if clustered is not None:
                yield clustered
        for mode in np.flatnonzero(doubtful[:-1])[::-1][:_MOST_DROPS]:
            yield segments[segments[:, 2] != mode]
        if not clean and len(sizes) < _MOST_GROWN and not self.fits(best):
            yield from self._splits(segments)

    def _splits(self, segments: np.ndarray) -> Iterator[np.ndarray]:
        """The segments with one mode halved along one variable, for the halves that differ most.

        Fields that agree on their guard leave no kink, and pieces in time miss them.
        """
        record, n_modes = self.steps.record, segments[:, 2].max() + 1
        labels, found = expand(segments, len(record.t)), []
        for v in np.flatnonzero(self.steps.profile.spread):
            values = uniform_filter1d(record.z[v], 2 * self.steps.profile.cell + 1)
            middles = np.array([np.median(values[labels == mode]) for mode in range(n_modes)])
            halves = pieces.runs_of(
                np.where(labels < 0, -1, 2 * labels + (values > middles[labels])), record.bounds
            )
            factors = self.steps.factors(halves, 2 * n_modes, self.structure.free, self.tolerance)[
                0
            ]
            found += [
                (_loss(factors[2 * m], factors[2 * m + 1]), m, halves) for m in range(n_modes)
            ]
        for _, mode, halves in sorted(found, key=lambda entry: -entry[0])[:2]:
            modes = np.where(halves[:, 2] == 2 * mode + 1, n_modes, halves[:, 2] // 2)
            yield np.column_stack([halves[:, :2], modes])


def _loss(first: np.ndarray, second: np.ndarray) -> float:
    """The chi-square lost by fitting one field to the rows of both factors."""
    both, scratch, loss = np.empty(first.shape[1:]), np.empty(first.shape[1:]), 0.0
    for ours, theirs in zip(first, second, strict=True):
        join(ours, theirs, both, scratch)
        loss += both[-1, -1] ** 2 - ours[-1, -1] ** 2 - theirs[-1, -1] ** 2
    return loss
