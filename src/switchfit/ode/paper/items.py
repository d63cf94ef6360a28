"""The things to cluster, segments or classes of samples, each reduced to a triangular factor."""

from dataclasses import dataclass

import numpy as np

from switchfit_kernels.paper import factors as kernels

# Rough count of arithmetic operations after which a kernel returns, so that Ctrl-C is answered.
WORK_PER_CALL = 1 << 26


@dataclass(frozen=True)
class Items:
    """Sets of samples, as factors of ``[terms | derivatives]``."""

    factors: np.ndarray  # (items, width, width)
    n_terms: int
    counts: np.ndarray  # (items,): samples in each

    def __len__(self) -> int:
        return len(self.factors)

    @property
    def width(self) -> int:
        """Terms and derivatives together."""
        return self.factors.shape[1]

    def work(self) -> np.ndarray:
        """Scratch for two factors."""
        return np.empty((2, self.width, self.width))

    def errors(self) -> np.ndarray:
        """The squared error of each item's own fit."""
        return np.square(self.factors[:, self.n_terms :, self.n_terms :]).sum((1, 2))

    def error(self) -> float:
        """The sum of `errors`."""
        corner = self.factors[:, self.n_terms :, self.n_terms :].ravel()
        return float(corner.dot(corner))

    def rescaled(self, scales: np.ndarray) -> "Items":
        """The same items with the first derivatives multiplied by `scales`, and no others."""
        width = self.n_terms + len(scales)
        factors = self.factors[:, :width, :width].copy()
        factors[:, :, self.n_terms :] *= scales
        return Items(factors, self.n_terms, self.counts)

    def pooled(self, labels: np.ndarray) -> "Items":
        """One item for each label; items with a negative label are left out."""
        counts = np.bincount(labels + 1, self.counts)[1:]
        out, scratch = np.zeros((len(counts), self.width, self.width)), self.work()[0]
        batch = WORK_PER_CALL // self.width**3 + 1
        for k in range(0, len(self), batch):
            kernels.pool(self.factors[k : k + batch], labels[k : k + batch], out, scratch)
        return Items(out, self.n_terms, counts)

    def coefficients(self, n_targets: int | None = None) -> np.ndarray:
        """Each item's own fit (items, targets, terms) of its last `n_targets` derivatives."""
        out = np.empty((len(self), n_targets or self.width - self.n_terms, self.n_terms))
        for k in range(len(out)):
            kernels.fit(self.factors[k], out[k])
        return out

    def misfits(self, coefficients: np.ndarray) -> np.ndarray:
        """The squared errors (models, items) of coefficients (models, targets, terms)."""
        out = np.empty((len(coefficients), len(self)))
        for k in range(len(out)):
            kernels.misfits(self.factors, coefficients[k], out[k])
        return out
