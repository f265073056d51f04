"""Information criteria, and the search along the path for their minimum."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice
from math import lgamma, log

import numpy as np
from scipy.special import chdtrc, chdtri

from robfit.arrays import Bools, Floats, Ints
from robfit.errors import require_number
from robfit.matrix.solution import Solution
from robfit.model.data import Data
from robfit.model.settings import Settings
from robfit.objective.datafit import DataFit
from robfit.objective.families import rounding_scale
from robfit.parallel import with_bar
from robfit.solvers.base import ROUGH
from robfit.solvers.descent import RIDGE
from robfit.start.curvature import with_far_rows
from robfit.start.refinement import Start, outlying_rows, refine
from robfit.tuning.adaptive import penalized_problem
from robfit.tuning.clustered import Clustering
from robfit.tuning.problem import Problem
from robfit.tuning.rules import Choice, Rule
from robfit.tuning.tracing import Tracer

_GRID_SIZE = 40
_MOST_BISECTIONS = 12
_MOST_RESCALINGS = 3
_TIE = 1e-6
_OVERFLOW = 1e9  # in squared scales: beside such a loss, the others' are rounded away

# The criterion of a fit, from its rows' losses, its degrees of freedom and its penalized groups.
Formula = Callable[[Floats, float, Ints], float]


@dataclass(frozen=True)
class Criterion(Rule):
    gamma: float

    def __post_init__(self) -> None:
        require_number("gamma", self.gamma, ends="[)")

    @abstractmethod
    def formula(self, tracer: Tracer) -> Formula: ...

    def choose(self, data: Data, settings: Settings, start: Start) -> Choice:
        """A sparing choice that finds terms which the start lacked is the start of another."""
        choice = self._minimum(penalized_problem(data, settings, start))
        for _ in range(_MOST_RESCALINGS if self.sparing else 0):
            if (better := _better_start(choice)) is None:
                break
            del choice  # or two standardized designs would be in memory at once
            choice = self._minimum(penalized_problem(data, settings, better))
        return choice

    def _minimum(self, problem: Problem) -> Choice:
        clustering = Clustering(problem, _calibration)
        tracer = Tracer(problem := clustering.weighted(problem))
        search = _Search(tracer, self.formula(tracer), clustering)
        search.trace()
        search.refine()
        values = np.array(search.values)
        return Choice.among(problem, search.solutions, search.best(), self.label, values)


def _better_start(choice: Choice) -> Start | None:
    """A start at the chosen fit, if that found terms whose absence had inflated the scale."""
    problem = choice.problem
    data, old = problem.data, problem.start
    coef = problem.columns.to_data(choice.solution)
    if old.dense or old.firm or np.isin(coef.support, old.fit.coef.support).all():
        return None
    new = refine(data, problem.settings, problem.refit(coef, ROUGH).coef, old.family)
    new = with_far_rows(data, problem.settings, new)
    better = new.variance < 0.9 * old.variance
    if new.kept is not None and old.kept is not None:  # or had misjudged rows
        better |= bool(np.abs(new.kept - old.kept).max() > 0.5)
    return replace(new, spread=old.spread, learned=old.learned) if better else None


@dataclass(frozen=True)
class EBIC(Criterion):
    """The robust extended BIC: deviance + k log n + 2 gamma log choose(p, k).

    The deviance is the robust loss, calibrated so that a useless term lowers it by a chi-square
    variable. The last term stays at its peak for k > p / 2. Rows that the start rejects and
    whose predictors are plainly wrong do not count.

    Parameters
    ----------
    gamma : float
        0 gives the ordinary BIC; 1 keeps false selections rare however large p is.

    Examples
    --------
    >>> import robfit
    >>> stackloss = robfit.datasets.load("stackloss")
    >>> robfit.fit("stack.loss ~ .", stackloss, lam=robfit.EBIC(gamma=0.5)).support
    ['Air.Flow', 'Water.Temp']
    """

    relaxes = sparing = True
    gamma: float = 1.0

    def formula(self, tracer: Tracer) -> Formula:
        n, p = tracer.problem.data.sample.count, int(tracer.penalized.sum())
        problem, start = tracer.problem, tracer.problem.start
        calibration = _calibration(problem, p)
        counted = ~outlying_rows(problem.data, start.fit, start.weights)

        # A large factor's charge stops where it is as unlikely to enter by chance as two terms.
        ranks = problem.columns.ranks * problem.datafit.family.dimensions
        single = log(n) + 2 * self.gamma * log(max(p, 1))
        rebate = np.zeros(len(ranks))
        wide = ranks > 1
        equal = chdtri(ranks[wide], chdtrc(1, single) ** 2) - single
        rebate[wide] = np.maximum((ranks[wide] - 1) * log(n) - equal, 0) * problem.settings.relax

        def value(losses: Floats, freedom: float, terms: Ints) -> float:
            k = min(len(terms), p // 2)
            models = lgamma(p + 1) - lgamma(k + 1) - lgamma(p - k + 1)
            deviance = 2 * calibration * losses.sum(where=counted)
            return deviance + freedom * log(n) - rebate[terms].sum() + 2 * self.gamma * models

        return value

    @property
    def label(self) -> str:
        return f"by robust EBIC (gamma = {self.gamma:g})"


@dataclass(frozen=True)
class RobEBIC(Criterion):
    """Avella-Medina and Ronchetti's criterion: mean rho(r / scale) + k (log n + gamma log p) / n.

    It is stricter than `EBIC`, since its loss is only half a deviance.

    Parameters
    ----------
    gamma : float

    Examples
    --------
    >>> import robfit
    >>> stackloss = robfit.datasets.load("stackloss")
    >>> "Air.Flow" in robfit.fit("stack.loss ~ .", stackloss, lam="robebic").support
    True
    """

    gamma: float = 0.5

    def formula(self, tracer: Tracer) -> Formula:
        n, p = tracer.problem.data.sample.count, max(1, int(tracer.penalized.sum()))
        scale, charge = tracer.problem.datafit.family.scale, (log(n) + self.gamma * log(p)) / n
        return lambda losses, freedom, _: losses.sum() / n / scale / scale + freedom * charge

    @property
    def label(self) -> str:
        return f"by RobEBIC (gamma = {self.gamma:g})"


def _calibration(problem: Problem, candidates: int) -> float:
    """E psi' / E psi^2 at the start, in the units of the losses.

    An estimated scale makes the gain of the best useless term an F variable near 2 log p. The
    last factor brings it to the chi-square with the same tail.
    """
    start, n = problem.start.fit, problem.data.sample.count
    moments = problem.datafit.scored(start.eta).expected(start.eta)
    curvature, square = (moment.mean() for moment in moments)
    if problem.datafit.family.linear:
        freedom = max(n - start.rank, 1)
        square = square * n / freedom + rounding_scale(problem.data.sample) ** 2
        square *= 1 + log(max(candidates, 1)) / freedom
    return float(curvature / square / problem.datafit.excess_variance(start.eta))


def _overflowing(datafit: DataFit, start: Floats) -> Bools:
    """The few rows whose responses are too far out for an unbounded robust loss to score."""
    losses = datafit.losses(start)
    usual = max(datafit.family.scale**2, float(np.quantile(losses, 0.75)))
    return datafit.loss.robust & (losses > _OVERFLOW * usual)


class _Search:
    """The solutions met so far, by falling lambda, and their criterion values."""

    def __init__(self, tracer: Tracer, formula: Formula, clustering: Clustering) -> None:
        self._clustering = clustering
        self._tracer, self._problem, self._formula = tracer, tracer.problem, formula
        self._by_support: dict[bytes, float] = {}
        self._scored_fit = tracer.problem.datafit.scored(tracer.problem.start.fit.eta)
        self._most = tracer.problem.data.most_terms
        self._overflowing = _overflowing(self._scored_fit, tracer.problem.start.fit.eta)
        self.solutions: list[Solution] = []
        self.values: list[float] = []

    def best(self) -> int:
        """The minimum; of equal ones, the least shrunk."""
        values = np.array(self.values)
        return int(np.flatnonzero(values <= values.min() + _TIE * min(1, abs(values.min())))[-1])

    def trace(self) -> None:
        """Go up to the empty model, then down until the criterion cannot recover."""
        tracer = self._tracer
        grid = tracer.grid(_GRID_SIZE)
        above = tracer.split(grid)
        upper = [tracer.start_lam] * bool(tracer.start_lam) + [*grid[:above][::-1]]
        for solution in tracer.walk(upper):
            self._insert(0, solution)
        lattice = islice(tracer.lattice(_GRID_SIZE), above, 4 * _GRID_SIZE)
        lower = [lam for lam in lattice if lam < tracer.start_lam]
        walk = tracer.walk(lower, self.solutions[-1] if tracer.start_lam else None)
        for solution in with_bar(walk, self._problem.settings.progress, "path", _GRID_SIZE - above):
            self._insert(len(self.solutions), solution)
            if self._hopeless(solution):
                break

    def _hopeless(self, last: Solution) -> bool:
        tracer, best = self._tracer, self.best()
        size, best_size = (len(tracer.terms(solution)) for solution in (last, self.solutions[best]))
        if np.isinf(self.values[-1]) or size > best_size + max(5, best_size // 2):
            return True
        if self._problem.settings.relax and size == tracer.penalized.sum():
            return True
        recent = min(self.values[-3:]) < min(self.values[:-3], default=np.inf) - 100 * _TIE
        return last.lam < tracer.bottom and not recent

    def refine(self) -> None:
        """Bisect beside the minimum wherever the support changes by more than one term."""
        for _ in range(_MOST_BISECTIONS):
            gap = next(filter(self._skips_a_support, self._edges()), None)
            if gap is None:
                return
            upper, lower = self.solutions[gap : gap + 2]
            origin = lower if lower.lam >= self._tracer.start_lam else upper
            middle = np.sqrt(upper.lam) * np.sqrt(lower.lam)
            self._insert(gap + 1, next(self._tracer.walk([middle], origin)))

    def _edges(self) -> list[int]:
        """The gaps at either end of the stretch of the path that has the minimum."""
        last = self.best()
        first = self.values.index(self.values[last])
        return [gap for gap in (last, first - 1) if 0 <= gap < len(self.values) - 1]

    def _skips_a_support(self, gap: int) -> bool:
        upper, lower = self.solutions[gap : gap + 2]
        changed = set(self._tracer.terms(upper)) ^ set(self._tracer.terms(lower))
        return len(changed) > 1 and upper.lam > 1.003 * lower.lam

    def _insert(self, position: int, solution: Solution) -> None:
        self.solutions.insert(position, solution)
        self.values.insert(position, self._value(solution))

    def _value(self, solution: Solution) -> float:
        problem = self._problem
        if not problem.settings.relax:
            eta = problem.columns.predict(solution, problem.data.sample.offset)
            return self._scored(solution, eta, _effective_freedom(problem, solution, eta))
        support = solution.support
        if len(support) > self._most:
            return np.inf
        if (key := support.tobytes()) not in self._by_support:
            refit = problem.refit(problem.columns.to_data(solution), ROUGH, stabilized=True)
            freedom = refit.rank - problem.data.intercept
            self._by_support[key] = self._scored(solution, refit.eta, freedom, refit.charge)
        return self._by_support[key]

    def _scored(self, solution: Solution, eta: Floats, freedom: float, charge: float = 0) -> float:
        freedom *= self._problem.datafit.family.dimensions
        losses, terms = self._scored_fit.losses(eta), self._tracer.terms(solution)
        terms = self._problem.columns.with_margins(terms)
        terms = terms[self._tracer.penalized[terms]]
        losses = np.where(self._overflowing, 0, losses)
        charge += self._clustering.loss(eta, solution.support)
        value = self._formula(losses + charge / len(losses), freedom, terms)
        return float(value) if freedom <= self._most and np.isfinite(value) else np.inf


def _effective_freedom(problem: Problem, solution: Solution, eta: Floats) -> float:
    """The number of slopes, each counted only in part if a ridge term holds it back."""
    support = solution.support
    ridge = problem.shrinkage.scales[problem.columns.group_of[support], RIDGE] * solution.lam
    ridged = ridge > 0
    if not ridged.any():
        return len(support)
    weights = problem.datafit.irls_weights(eta) / problem.datafit.total
    columns, inverse = support[ridged], 1 / ridge[ridged]
    if len(columns) < len(weights):
        products = problem.columns.gram(columns, weights)
    else:
        products, inverse = problem.columns.matrix.outer(columns, inverse), weights
    sizes = np.linalg.eigvalsh(products * np.sqrt(np.outer(inverse, inverse)))
    return float(np.sum(~ridged) + np.sum(sizes / (1 + sizes)))
