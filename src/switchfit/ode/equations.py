"""From each mode's factors to sparse equations, with coefficients that modes share.

One criterion decides it all: chi-square plus a price for each distinct non-zero coefficient.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from switchfit.ode.basis import Basis
from switchfit_kernels.least_squares import join
from switchfit_kernels.ode.subsets import descend
from switchfit_kernels.ode.ties import tie

# Past these sizes, the searches that start from all terms or from all modes take too long.
_MOST_TERMS_BACKWARD = 60
_MOST_JOINT_COLUMNS = 250


@dataclass(frozen=True)
class Structure:
    """What is known of the equations before the fit."""

    basis: Basis
    degree: int
    fixed: np.ndarray  # (states, terms) on basis.plain, zero in the free rows
    free: np.ndarray  # the states whose equations are to be found
    shared: np.ndarray  # (states,): the equation is the same in every mode

    @property
    def prices(self) -> np.ndarray:
        """The chi-square that each term must save: enough that chance rarely buys one."""
        return 6.0 + 2 * np.log(len(self.basis)) + 0.5 * self.basis.degrees


class Equations(NamedTuple):
    """Arrays are (modes, states, terms)."""

    plain: np.ndarray
    scaled: np.ndarray
    errors: np.ndarray  # of `plain`, if the residuals are as large as the tolerance says
    price: float  # of naming the coefficients, and of their significant digits
    chi_square: np.ndarray  # (free states,): of the fit, per row of the factors


class _Choice(NamedTuple):
    cost: float
    active: np.ndarray
    swaps: np.ndarray
    partner: np.ndarray


def select_equations(
    factors: np.ndarray,
    counts: np.ndarray,
    structure: Structure,
    thorough: bool = True,
    surcharges: np.ndarray | None = None,
) -> Equations:
    """The cheapest equations found for `factors` (modes, free states, terms + 1, terms + 1).

    `surcharges` multiply, for each free state, the price of a coefficient that differs by mode.
    """
    expansion, prices = structure.basis.expansion, structure.prices
    n_modes, n_terms = len(factors), len(prices)
    columns = np.ascontiguousarray(factors.transpose(1, 0, 3, 2))
    columns[:, :, :n_terms] = np.einsum("jk,omji->omki", expansion, columns[:, :, :n_terms])
    plain = np.tile(structure.fixed, (n_modes, 1, 1))
    errors, price, chi_square = np.zeros(plain.shape), 0.0, np.empty(len(columns))
    for o, state in enumerate(structure.free):
        if structure.shared[state] or _alike(factors[:, o], thorough):
            starts = [_jointly(columns[o], prices, np.zeros(n_terms, bool))]
        else:
            starts = _starts(columns[o], prices, thorough)
        best, surcharge = np.inf, 1.0 if surcharges is None else surcharges[o]
        for groups in starts:
            values, deviations = np.empty(groups.shape), np.empty(groups.shape)
            if (cost := tie(columns[o], prices, surcharge, groups, values, deviations)) < best:
                best, plain[:, state], errors[:, state] = cost, values, deviations
                distinct = groups == np.arange(n_modes)[:, None]
                paid = float((distinct * prices).sum())
                digits = float(np.log1p(np.square(values[distinct] / deviations[distinct])).sum())
        price, chi_square[o] = price + paid + digits, max(best - paid, 0.0) / max(counts.sum(), 1)
    return Equations(plain, np.einsum("kj,mij->mik", expansion, plain), errors, price, chi_square)


def _alike(factors: np.ndarray, surely: bool) -> bool:
    """Whether separate equations would save too little: for one term, or beyond chance."""
    both, scratch = factors[0].copy(), np.empty(factors.shape[1:])
    for factor in factors[1:]:
        join(both, factor, both, scratch)
    freedom = 0 if surely else (len(factors) - 1) * (len(both) - 1)
    return bool(
        both[-1, -1] ** 2 - np.square(factors[:, -1, -1]).sum() < 6 + freedom + np.sqrt(8 * freedom)
    )


def _starts(columns: np.ndarray, prices: np.ndarray, thorough: bool) -> list[np.ndarray]:
    """Groupings to tie from: each mode on its own, and a common equation with exceptions."""
    n_modes = len(columns)
    alone = np.array(
        [_best_subset(mode, prices, thorough or n_modes <= 3).active for mode in columns]
    )
    starts = [np.where(alone, np.arange(n_modes)[:, None], -1)]
    varied = alone.any(0)
    if n_modes > 1 and len(prices) + n_modes * varied.sum() <= _MOST_JOINT_COLUMNS:
        starts.append(_jointly(columns, prices, varied))
    return starts


def _jointly(columns: np.ndarray, prices: np.ndarray, varied: np.ndarray) -> np.ndarray:
    """Search terms common to all modes, together with one mode's departures in `varied` terms."""
    n_modes, width, height = columns.shape
    which, modes = np.flatnonzero(varied), np.arange(n_modes)
    stacked = np.zeros((n_modes * len(which) + width, n_modes, height))
    stacked[-width:] = columns.transpose(1, 0, 2)
    stacked[:-width].reshape(n_modes, len(which), n_modes, height)[modes, :, modes] = columns[
        :, which
    ]
    # A departure also has to say which mode departs.
    every = np.concatenate([np.tile(prices[which] + 1.0, n_modes), prices])
    active = _best_subset(stacked.reshape(len(stacked), -1), every, thorough=not len(which)).active
    own = np.zeros((n_modes, width - 1), bool)
    own[:, which] = active[: 1 - width].reshape(n_modes, -1)
    common = np.where(active[1 - width :], own.argmin(0), -1)
    return np.where(own, modes[:, None], common)


def _best_subset(columns: np.ndarray, prices: np.ndarray, thorough: bool = True) -> _Choice:
    lengths = np.sqrt(np.square(columns).sum(1))
    lengths[-1] = 1.0
    columns = columns / np.where(lengths > 0, lengths, 1.0)[:, None]
    best = _descend(columns, prices, np.zeros(len(prices), bool))
    if not thorough or best.active.sum() < 2:
        return best
    if len(prices) <= _MOST_TERMS_BACKWARD:
        backward = _descend(columns, prices, np.ones(len(prices), bool))
        best = backward if backward.cost < best.cost else best
    # A mode seen along few curves has many exact fits. Only a swap that changes nothing,
    # followed by drops, leads from one to a sparser one.
    tried = np.zeros(len(prices), bool)
    while len(easy := np.flatnonzero((best.swaps < 3 * prices) & ~tried)):
        leaving, start, banned = easy[-1], best.active.copy(), prices.copy()
        tried[leaving], start[leaving], start[best.partner[leaving]] = True, False, True
        banned[leaving] = np.inf
        other = _descend(columns, banned, start)
        if other.cost < best.cost - 0.1:
            best = _descend(columns, prices, other.active)
    return best


def _descend(columns: np.ndarray, prices: np.ndarray, active: np.ndarray) -> _Choice:
    swaps, partner = np.empty(len(prices)), np.zeros(len(prices), np.int64)
    return _Choice(descend(columns, prices, active, swaps, partner), active, swaps, partner)
