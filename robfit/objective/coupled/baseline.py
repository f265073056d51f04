"""The baseline hazard of a Cox fit, and how improbable a row's time is under it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtri_exp

from robfit.arrays import Bools, Floats, Ints
from robfit.compiled import kernel
from robfit.objective.coupled.risk_sets import FARTHEST, RiskSets, keys, last_moments
from robfit.objective.sample import Sample

_NOTABLE = 2.0  # a smaller cumulative hazard is no surprise, so it need not be exact
_SLIGHT = 0.01  # a row's share of a risk set, below which log(1 + share) is the share


@dataclass(frozen=True)
class Baseline:
    """Efron's estimate for a row whose eta is `level`. Arrays have an entry for each moment."""

    strata: Ints
    times: Floats
    hazards: Floats
    spared: Floats  # the part of the hazard that those who die at this moment are not exposed to
    totals: Floats  # the risk of those at risk
    level: float

    @classmethod
    def of(cls, sets: RiskSets, eta: Floats) -> Self:
        local, moments = sets.at(eta), sets.moments
        sums = (np.bincount(sets.at_moment, local.hazards * part) for part in (1, sets.gone))
        hazards, spared = (each.astype(float) for each in sums)
        totals = local.totals[sets.starts]
        return cls(
            moments.real.astype(int), moments.imag.copy(), hazards, spared, totals, local.level
        )

    @cached_property
    def _moments(self) -> np.ndarray:
        return keys(self.strata, self.times)

    @cached_property
    def _cumulative(self) -> Floats:
        """With a last entry of 0, for the rows that are at risk at no moment."""
        return np.append(pd.Series(self.hazards).groupby(self.strata).cumsum(), 0)

    def _risks(self, eta: Floats) -> Floats:
        return np.exp(np.clip(eta - self.level, -FARTHEST, FARTHEST))

    def cumulative(self, strata: Ints | None, times: Floats, eta: Floats) -> Floats:
        """The cumulative hazard up to and with these times. The arguments broadcast."""
        return self._cumulative[last_moments(self._moments, keys(strata, times))] * self._risks(eta)

    def _placed(self, sample: Sample) -> tuple[Ints, Bools]:
        """Each row's last moment, and whether it dies at that very one."""
        assert sample.times is not None
        places = last_moments(self._moments, rows := keys(sample.strata, sample.times))
        return places, (np.append(self._moments, np.nan)[places] == rows) & (sample.y > 0)

    def expected(self, sample: Sample, eta: Floats) -> Floats:
        """The deaths that each row was expected to die: its Cox-Snell residual."""
        places, dying = self._placed(sample)
        return (self._cumulative[places] - dying * np.append(self.spared, 0)[places]) * self._risks(
            eta
        )

    def _others(self, sample: Sample) -> Floats:
        """The risk of those at risk at each row's own time, as far as the moments tell."""
        assert sample.times is not None
        following = np.searchsorted(self._moments, keys(sample.strata, sample.times))
        strata = 0 if sample.strata is None else sample.strata
        return np.append(self.totals, 0)[following] * (
            np.append(self.strata, -1)[following] == strata
        )

    def shares(self, sample: Sample, eta: Floats) -> Floats:
        """The chance that a death at each row's own time is that row's."""
        risks = self._risks(eta)
        return risks / np.maximum(
            self._others(sample) + np.maximum(1 - _counts(sample), 0) * risks, risks
        )

    def normal_scores(self, sample: Sample, eta: Floats) -> Floats:
        """Positive for a death that is early, and negative for a life that is long.

        Both chances are those of the row's rank among the others. Its own part of the risk sets is
        known from `sample.kept`; a row without that is taken as a new one.
        """
        (places, dying), risks, own = self._placed(sample), self._risks(eta), _counts(sample)
        early = self._cumulative[places] * risks
        early += np.maximum(1 - own, 0) * self.shares(sample, eta)
        firsts = np.diff(self.strata, prepend=-1) != 0
        before = np.where(dying & np.append(firsts, True)[places], -1, places - dying)
        tables = self.hazards, self.totals, self._cumulative, firsts
        late = _outlived(*tables, before, risks, own * risks)
        soon = np.where(sample.y > 0, -ndtri_exp(np.log(-np.expm1(-early))), 0)
        return np.where(soon > 0, soon, np.minimum(ndtri_exp(-late), 0))


def _counts(sample: Sample) -> Floats:
    """What the rows count for in the risk sets."""
    kept = 0.0 if sample.kept is None else sample.kept
    return kept * sample.leverage * sample.weights * sample.copies


@kernel
def _outlived(
    hazards: Floats,
    totals: Floats,
    cumulative: Floats,
    firsts: Bools,
    places: Ints,
    risks: Floats,
    own: Floats,
) -> Floats:
    """Minus the log chance that at each moment up to its place, another row dies and not this one.

    That is the cumulative hazard, but for the moments at which the row's risk is near the others'.
    """
    result = np.empty(len(places))
    for i in range(len(places)):
        g, total = places[i], 0.0
        while (
            g >= 0
            and cumulative[g] * risks[i] + total > _NOTABLE
            and risks[i] > _SLIGHT * totals[g]
        ):
            others = max(totals[g] - own[i], 1e-12 * totals[g])
            total += hazards[g] * totals[g] * np.log1p(risks[i] / others)
            g = -1 if firsts[g] else g - 1
        result[i] = total + cumulative[g] * risks[i]
    return result
