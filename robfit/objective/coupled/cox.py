"""Cox's proportional hazards model."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import ndtri_exp, xlogy

from robfit.arrays import Bools, Floats, Ints
from robfit.errors import InputError
from robfit.objective.coupled.base import CoupledFamily
from robfit.objective.coupled.baseline import Baseline
from robfit.objective.coupled.concordance import concordance
from robfit.objective.coupled.risk_sets import RiskSets, keys
from robfit.objective.families import Family, Gaussian, Response
from robfit.objective.glm.family import even_shares, refuse
from robfit.objective.glm.poisson import Poisson
from robfit.objective.glm.surprise import Surprise
from robfit.objective.sample import Sample

_FOLLOWED = 1.0  # the cumulative hazard at which the exponential surrogate censors
_MOSTLY_SEEN = 0.4  # with fewer events, the linear one would take them for outliers
_SAME_TIME = 1.5e-8  # relative to the usual time: R's survival takes closer ones as tied too


@dataclass(frozen=True)
class Cox(CoupledFamily):
    """Proportional hazards for right-censored times, by the partial likelihood with Efron's ties.

    The response is `Surv(time, event)`, or for `fit_matrix` the two columns of times and events.
    Events are coded as in R: 0 and 1, False and True, or 1 and 2. A term `strata(g)` gives each
    level of g a baseline hazard of its own.

    Examples
    --------
    >>> import robfit
    >>> data = {"t": [5, 8, 3, 9, 4, 7], "dead": [1, 0, 1, 1, 1, 1], "x": [1, 0, 2, 0, 0, 1]}
    >>> robfit.fit("Surv(t, dead) ~ x", data, family="cox", penalty="none").coef.index.tolist()
    ['x']
    """

    baseline: Baseline | None = field(default=None, kw_only=True, repr=False, compare=False)
    event: float = field(default=1.0, kw_only=True, repr=False, compare=False)  # its code

    has_level = False
    ratio = "Hazard ratio"
    refusals: ClassVar[dict[str, str]] = {
        "debiased": 'method="debiased", which takes rows as independent. Use "bootstrap"',
        "forecast": 'prediction interval. Use type="survival" for the law of a new time',
        "margins": "margins(), as a hazard has no level. Use summary(exponentiate=True)",
    }

    @property
    def label(self) -> str:
        return "Cox (Efron's ties)"

    def for_response(self, y: Floats, weights: Floats) -> Self:
        return replace(self, event=2.0 if y.ndim > 1 and y[:, 1].max() == 2 else 1.0)

    def checked(self, response: Response) -> tuple[Floats, Floats]:
        if response.values.ndim == 1:
            raise InputError(
                f"The response {response.name!r} is one column, but the Cox family needs times and "
                f"events. Write Surv({response.name}, event), or give fit_matrix both columns."
            )
        times, codes = response.values.T
        time, event = (replace(response, name=name) for name in _names(response.name))
        refuse(time, times, times < 0, "A time cannot be negative: correct it.")
        remedy = (
            "Events are coded 0 and 1, False and True, or 1 and 2 with 2 for the event. For one "
            f"of several causes write Surv({time.name}, {event.name} == 2)."
        )
        refuse(event, codes, ~np.isin(codes, (self.event - 1, self.event)), remedy)
        if not np.any(events := codes == self.event):
            raise InputError(
                f"{event.name!r} shows no event in the rows used, so there is nothing to fit. "
                "Check its coding: 1 or True is the event, and 0 or False a censored time."
            )
        return 1.0 * events, response.weights

    def sample(self, response: Response, offset: Floats) -> Sample:
        sample = super().sample(response, offset)
        times, places = np.unique(response.values[:, 0], return_inverse=True)
        new = np.diff(times, prepend=-np.inf) > _SAME_TIME * np.median(times)
        return replace(sample, times=times[new][np.cumsum(new) - 1][places], strata=response.strata)

    def likelihood(self, sample: Sample, weights: Floats) -> RiskSets:
        assert sample.times is not None
        return RiskSets(keys(sample.strata, sample.times), sample.y, weights)

    def _fitted(self, sample: Sample, eta: Floats, kept: Floats | None) -> Baseline:
        sets = self.counted(sample, kept)
        assert isinstance(sets, RiskSets)
        return Baseline.of(sets, eta)

    def _baseline(self, sample: Sample, eta: Floats) -> Baseline:
        return self.baseline or self._fitted(sample, eta, sample.kept)

    def with_law(
        self, sample: Sample, eta: Floats, kept: Floats, eligible: Bools, fitted: int
    ) -> Self:
        return replace(self, baseline=self._fitted(sample, eta, kept), surprise=Surprise())

    def completed(self, sample: Sample, eta: Floats) -> Self:
        return replace(self, baseline=self._fitted(sample, eta, sample.kept))

    def surrogates(self, sample: Sample) -> list[tuple[Family, Sample]]:
        """Two models on the clock of the hazard that the rows have without any term.

        One is exponential, and follows the rows only until most have died, so that no long life
        has much pull. The other is linear in the normal scores of the times, which are expected
        ones for the censored.
        """
        expected = (
            self.likelihood(sample, sample.weights * sample.copies).at(sample.offset).expected
        )
        clock = np.maximum(expected, expected[expected > 0].min(initial=1) / 2)
        events, offset = sample.y * (clock <= _FOLLOWED), np.log(np.minimum(clock, _FOLLOWED))
        found: list[tuple[Family, Sample]] = [
            (Poisson(overdispersion=0), replace(sample, y=events, offset=offset))
        ]
        if sample.y.mean() > _MOSTLY_SEEN:
            scores = ndtri_exp(-clock)
            beyond = -np.exp(clock - scores**2 / 2) / np.sqrt(2 * np.pi)
            y = np.where(sample.y > 0, scores, beyond)
            found.append((Gaussian(), replace(sample, y=y, offset=0 * y)))
        return found

    def log_densities(self, sample: Sample, eta: Floats, kept: Floats) -> Floats:
        share = np.average(kept, weights=sample.y * sample.weights * sample.copies)
        baseline = self._fitted(sample, eta, kept)
        hazards = share * baseline.shares(replace(sample, kept=kept), eta)
        return xlogy(sample.y, hazards) - baseline.expected(sample, eta)

    def strata(self, sample: Sample) -> Ints:
        return sample.y.astype(int)

    def mean(self, eta: Floats) -> Floats:
        """The risk, relative to that of a row at the predictors' means."""
        return np.exp(np.clip(eta, -700, 700))

    mean_slope = mean  # type: ignore[assignment]

    def fitted(self, sample: Sample, eta: Floats) -> tuple[Floats, Floats]:
        return self._baseline(sample, eta).expected(sample, eta), sample.y

    def fits_all(self, sample: Sample, eta: Floats) -> bool:
        return False

    def remarks(self, sample: Sample, eta: Floats) -> str:
        events = self.observations(sample)
        return f"Events: {events:,.0f}   Concordance: {concordance(sample, eta):.3f}"

    def observations(self, sample: Sample) -> float:
        return float(np.sum(sample.y * sample.copies))

    def reasons(self, sample: Sample, eta: Floats, scores: Floats) -> dict[str, Any]:
        return {"time": np.where(scores > 0, "early", "late")}

    def working(self, sample: Sample, eta: Floats) -> tuple[Floats, Floats]:
        """A row's weight is halfway between its deaths and its expected ones."""
        known = sample.kept is None
        baseline = self._baseline(sample, eta) if known else self._fitted(sample, eta, sample.kept)
        expected = baseline.expected(sample, eta)
        weights = (sample.y + expected) / 2
        return sample.weights * weights, (sample.y - expected) / np.maximum(weights, 1e-300)

    def deviance_residuals(self, sample: Sample, eta: Floats) -> Floats:
        if eta.ndim > 1:
            return np.array([self.deviance_residuals(sample, each) for each in eta])
        expected = np.maximum(self.fitted(sample, eta)[0], 1e-300)
        halves = expected - sample.y - xlogy(sample.y, expected)
        return np.copysign(np.sqrt(2 * sample.weights * np.maximum(halves, 0)), sample.y - expected)

    def pearson_residuals(self, sample: Sample, eta: Floats) -> Floats:
        expected = np.maximum(self.fitted(sample, eta)[0], 1e-300)
        return (sample.y - expected) * np.sqrt(sample.weights / expected)

    def normal_scores(self, sample: Sample, eta: Floats) -> Floats:
        return self._baseline(sample, eta).normal_scores(sample, eta)

    def randomized(self, sample: Sample, eta: Floats, scores: Floats) -> Floats:
        """A censored row lives on for a random time."""
        shares = even_shares(len(sample))
        hazards = self.fitted(sample, eta)[0] - (1 - sample.y) * np.log(shares)
        return np.where(np.abs(scores) > 2.5, scores, ndtri_exp(-hazards))


def _names(response: str) -> tuple[str, str]:
    """Of the times and of the events, if the response is a call on two of them."""
    inner = response.partition("(")[2].removesuffix(")").split(", ")
    inner = [name.rpartition(" = ")[2] for name in inner]
    return (inner[0], inner[1]) if len(inner) == 2 else (response, response)
