"""Flagged and guarded regression as scikit-learn estimators."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from switchfit.errors import FitWarning, InputError
from switchfit.models.linear import GuardedModel
from switchfit.models.linear_flags import flags_of
from switchfit.regression.decision import UNDECIDED
from switchfit.regression.settings import Settings
from switchfit.regression.solve import Solution, solve
from switchfit.regression.table import Table, as_rows


class _Regressor(BaseEstimator):
    _guarded: bool
    model_: Any

    def fit(self, X: Any, y: Any, client: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array or frame of shape (samples, inputs)
        y : array or frame of shape (samples, outputs) or (samples,)
        client : dask.distributed.Client, optional
            Spread the tree's subtrees over this cluster rather than over threads.
        """
        settings = Settings.of(self, self._guarded)
        table = Table.of(X, y, settings)
        solution = solve(table.samples, settings, client)
        validate_data(self, X, skip_check_array=True)
        self._keep(solution, table, settings)
        if solution.status == UNDECIDED:
            warnings.warn(solution.verdict, FitWarning, stacklevel=2)
        return self

    def _keep(self, found: Solution, table: Table, settings: Settings) -> None:
        self.model_ = model = table.model(found.model, self._guarded, found.noise)
        if isinstance(model, GuardedModel):
            self.guard_coef_, self.guard_intercept_ = model.guard_coef, model.guard_intercept
            self.margin_ = found.problem.margin if found.problem else None
        self.k_, self.coef_, self.intercept_ = model.k, model.coef, model.intercept
        self._flat = table.flat
        self.flags_ = flags_of(found.choices, self.k_)
        self.status_, self.verdict_, self.error_ = found.status, found.verdict, found.error
        self.bound_ = found.problem.bound if found.problem else settings.bound
        self.gap_, self.proof_ = found.gap, found.proof
        self.n_nodes_, self.max_nodes_ = found.nodes, found.max_nodes
        self.bracket_ = found.bracket and found.bracket.history[-1]
        self.bracket_history_ = found.bracket and np.array(found.bracket.history)

    def _rows(self, X: Any) -> np.ndarray:
        """`X` as an array, once it is known to have the columns that `fit` saw."""
        check_is_fitted(self)
        rows = as_rows(X, "X")
        try:
            validate_data(self, X, reset=False, skip_check_array=True)
        except ValueError as error:
            raise InputError(str(error)) from None
        return rows

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags


class FlaggedRegressor(_Regressor):
    """Fit ``y = (A0 + q1 A1 + ... + qk Ak) x``, where each sample has its own flags q = -1 or +1.

    The flags are not a function of x, so the model predicts only where they are given.

    Parameters
    ----------
    k : int or "auto", default="auto"
        The number of flags, from 0 to 10. "auto" tries up to 5: it takes the fewest that are found
        to fit if `eps` is a number, and otherwise those that describe the data most briefly.
    eps : None, float or "min", default=None
        None asks for the best least-squares model that a local search finds. A number asks whether
        a model fits every sample to ``eps |x| + tau``, in maximum norms. "min" brackets the least
        such number.
    tau : float, default=0.0
        The absolute tolerance, in the units of Y.
    gap : float, optional
        "infeasible" means that no model fits at ``eps - gap``; by default `gap` is `eps`. With
        ``eps="min"`` the bracket ends at most twice `gap` wide; by default 5% of its upper end.
    bound : float, optional
        A limit on every entry of the matrices and intercepts. A verdict derives one if need be.
    fit_intercept : bool, default=True
        Append a constant 1 to x, which then also counts in ``|x|``.
    center : {"chebyshev", "mve"}, default="chebyshev"
        The model that the tree tries at each node: the centre of the largest ball among the models
        left, or that of the largest ellipsoid, which costs more and bounds the tree's depth.
    warm_start_search : bool, default=True
        Let a local search take turns with the tree.
    max_nodes : int or "auto", default="auto"
        The budget of tree nodes; "auto" is from 100 to a million, fewer for larger models.
    proof : bool, default=False
        Keep a refutation's proof in ``proof_``.
    max_time : float, optional
        A budget in seconds for reaching a verdict. Unlike `max_nodes` it does not repeat exactly.
    n_jobs : int, optional
        Threads; None means all cores. The result does not depend on it.
    random_state : int, Generator or None, default=0
        Seeds the local search.

    Attributes
    ----------
    model_ : FlaggedModel
    k_ : int
    coef_ : ndarray of shape (k + 1, outputs, inputs)
    intercept_ : ndarray of shape (k + 1, outputs)
    flags_ : ndarray of shape (samples, k)
    status_ : {"feasible", "infeasible", "undecided"} or None
        None where `eps` is None. With ``eps="min"``, "feasible" means that the bracket closed.
    verdict_ : str
        What has been shown, and under which bound and margin.
    error_ : float or None
        The least eps at which the model fits every sample.
    bound_, gap_, max_nodes_ : as given or derived
    n_nodes_ : int
        Tree nodes visited.
    proof_ : Proof or None
        With ``eps="min"``, the proof of the bracket's lower end.
    bracket_ : tuple of two floats, or None
    bracket_history_ : ndarray of shape (steps, 2), or None

    References
    ----------
    Berger, Narasimhamurthy and Sankaranarayanan, "Algorithms for Identifying Flagged and Guarded
    Linear Systems", HSCC 2024.
    """

    _guarded = False

    def __init__(
        self,
        k: int | str = "auto",
        eps: float | str | None = None,
        tau: float = 0.0,
        gap: float | None = None,
        bound: float | None = None,
        fit_intercept: bool = True,
        center: str = "chebyshev",
        warm_start_search: bool = True,
        max_nodes: int | str = "auto",
        proof: bool = False,
        max_time: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.k, self.eps, self.tau, self.gap, self.bound = k, eps, tau, gap, bound
        self.fit_intercept, self.center, self.proof = fit_intercept, center, proof
        self.warm_start_search = warm_start_search
        self.max_nodes, self.max_time = max_nodes, max_time
        self.n_jobs, self.random_state = n_jobs, random_state

    def predict(self, X: Any, flags: Any = None) -> np.ndarray:
        """Outputs under `flags`, of shape (samples, k), or (k,) for every sample."""
        rows = self._rows(X)
        return self.model_.predict(rows, flags)[:, 0 if self._flat else slice(None)]

    def infer_flags(self, X: Any, y: Any) -> np.ndarray:
        """The flags (samples, k) that explain `y` best. Using them is not a prediction of `y`."""
        rows = self._rows(X)
        return self.model_.infer_flags(rows, y)


class GuardedRegressor(RegressorMixin, _Regressor):
    """Fit ``y = (A0 + q1 A1 + ... + qk Ak) x``, where q is +1 if ``c . x >= 0`` and -1 otherwise.

    Parameters
    ----------
    margin : float, optional
        A refutation covers the guards that keep ``|c . x| >= margin |c|_1 |x|`` at every sample.
        By default it is derived from the data, far below what a guard typically keeps.
    noisy_x : bool, default=False
        Instead let either flag stand where ``|c . x| < margin |c|_1 |x|``, as it must if x is known
        only to within ``margin |x|``.
    k, eps, tau, gap, bound, fit_intercept, center, warm_start_search, max_nodes, proof, max_time
        As in `FlaggedRegressor`.
    n_jobs, random_state
        Likewise.

    Attributes
    ----------
    model_ : GuardedModel
    guard_coef_ : ndarray of shape (k, inputs)
    guard_intercept_ : ndarray of shape (k,)
    margin_ : float or None
        As given or derived. The other attributes are those of `FlaggedRegressor`.
    """

    _guarded = True

    def __init__(
        self,
        k: int | str = "auto",
        margin: float | None = None,
        eps: float | str | None = None,
        tau: float = 0.0,
        gap: float | None = None,
        bound: float | None = None,
        fit_intercept: bool = True,
        center: str = "chebyshev",
        warm_start_search: bool = True,
        max_nodes: int | str = "auto",
        proof: bool = False,
        noisy_x: bool = False,
        max_time: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.k, self.eps, self.tau, self.gap, self.bound = k, eps, tau, gap, bound
        self.fit_intercept, self.center, self.proof = fit_intercept, center, proof
        self.warm_start_search = warm_start_search
        self.max_nodes, self.max_time = max_nodes, max_time
        self.margin, self.noisy_x = margin, noisy_x
        self.n_jobs, self.random_state = n_jobs, random_state

    def predict(self, X: Any) -> np.ndarray:
        """Outputs at `X`, shaped like the `y` that `fit` was given."""
        rows = self._rows(X)
        return self.model_.predict(rows)[:, 0 if self._flat else slice(None)]

    def predict_flags(self, X: Any) -> np.ndarray:
        """The flags (samples, k) that the guards give."""
        rows = self._rows(X)
        return self.model_.predict_flags(rows)
