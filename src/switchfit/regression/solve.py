"""The three uses: least squares, the gap question, and the least relative error."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from switchfit.errors import InputError
from switchfit.regression.bisection import Bracket, bisect
from switchfit.regression.decision import FEASIBLE, INFEASIBLE, UNDECIDED, Decider, Options
from switchfit.regression.least_squares import MAX_AUTO_FLAGS, choices_under, fit_least_squares
from switchfit.regression.problem import Assessment, Problem, default_bound, default_margin
from switchfit.regression.proof import Proof, refutation
from switchfit.regression.samples import Samples
from switchfit.regression.settings import Settings
from switchfit_kernels.regression.scan import Candidate


@dataclass(frozen=True)
class Solution:
    """A model, and what is known about it."""

    model: Candidate
    choices: np.ndarray
    verdict: str
    noise: np.ndarray | None = None
    status: str | None = None
    error: float | None = None
    problem: Problem | None = None
    gap: float | None = None
    nodes: int = 0
    max_nodes: int | None = None
    proof: Proof | None = None
    bracket: Bracket | None = None


def solve(samples: Samples, settings: Settings, client: Any) -> Solution:
    """Fit as `settings` ask."""
    deadline = time.monotonic() + (settings.max_time or np.inf)
    most = min(settings.most_flags(len(samples.x), len(samples.y)), MAX_AUTO_FLAGS)
    if not settings.guaranteed:
        return _least_squares(samples, settings, most)
    options = Options(
        *(settings.mve, settings.local_search, settings.proof, settings.fit_intercept),
        *(deadline, settings.rng, client),
    )
    margin = (settings.margin or default_margin(samples)) if settings.guarded else None
    bound = settings.bound or default_bound(samples)
    problem = Problem(samples, settings.k or 0, settings.tau, bound, margin, settings.noisy_x)
    if settings.eps is None:
        if settings.k is None:
            problem = replace(
                problem, k=len(_least_squares(samples, settings, most).model.coef) - 1
            )
        return _minimise(problem, settings, options)
    nodes = 0
    for k in range(most + 1) if settings.k is None else [settings.k]:
        solution = _decide(replace(problem, k=k), settings.eps, settings, options)
        nodes += solution.nodes
        if solution.status == FEASIBLE or options.out_of_time():
            break
    return replace(solution, nodes=nodes)


def _least_squares(samples: Samples, settings: Settings, most: int) -> Solution:
    ks = range(most + 1) if settings.k is None else [settings.k]
    model, noise = fit_least_squares(samples, ks, settings.guarded, settings.bound, settings.rng)
    verdict = "The best least-squares model that the local search found; nothing is proved."
    return Solution(model, choices_under(samples, model, noise), verdict, noise)


def _decide(problem: Problem, eps: float, settings: Settings, options: Options) -> Solution:
    gap = eps if settings.gap is None else settings.gap
    max_nodes = settings.max_nodes or problem.default_max_nodes()
    decider = Decider(problem, options, eps)
    status, proof, reason = decider.ask(eps - gap, eps, max_nodes)
    best = decider.best or decider.rough_model()
    if status == FEASIBLE:
        verdict = _fits(eps, problem)
    elif status == INFEASIBLE:
        verdict = _refuted(eps - gap, problem)
    else:
        verdict = f"Undecided: {reason}. The best model so far fits at eps = {best.error:.6g}."
    return _solution(
        best, verdict, decider, status=status, gap=gap, max_nodes=max_nodes, proof=proof
    )


def _minimise(problem: Problem, settings: Settings, options: Options) -> Solution:
    plain = problem.plain_fit()
    if plain.error == np.inf:
        raise InputError(
            f"row {plain.errors.argmax()} has x = 0 and |y| > tau, which no eps can fit; "
            "raise tau, fit an intercept, or remove the row"
        )
    max_nodes = settings.max_nodes or problem.default_max_nodes()
    decider = Decider(problem, options, plain.error / 8)
    decider.keep(plain)
    bracket = bisect(decider, settings.gap, max_nodes)
    verdict = f"The least eps lies in [{bracket.lower:.6g}, {bracket.upper:.6g}]."
    if not bracket.closed:
        verdict += f" That is wider than twice the gap, because {bracket.reason}."
    if bracket.lower:
        verdict += " " + _refuted(bracket.lower, problem)
    found = _solution(decider.best or plain, verdict, decider, gap=bracket.gap, max_nodes=max_nodes)
    status = FEASIBLE if bracket.closed else UNDECIDED
    return replace(found, status=status, proof=bracket.proof, bracket=bracket)


def _solution(best: Assessment, verdict: str, decider: Decider, **known: Any) -> Solution:
    known |= {"error": best.error, "problem": decider.problem, "nodes": decider.nodes}
    return Solution(best.model, best.choices, verdict, **known)


def _fits(eps: float, problem: Problem) -> str:
    return f"The model fits every sample to {eps:g} |x| + {problem.tau:g}."


def _refuted(eps: float, problem: Problem) -> str:
    return refutation(problem.k, eps, problem.tau, problem.bound, problem.margin, problem.noisy_x)
