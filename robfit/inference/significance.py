"""Wald tests and intervals."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr, ndtri

from robfit.arrays import Floats
from robfit.design import Design
from robfit.inference.basis import inverted
from robfit.inference.covariance import Wald


def critical_value(level: float) -> float:
    return float(-ndtri((1 - level) / 2))


def coefficient_tests(wald: Wald, level: float) -> dict[str, Floats]:
    """The columns of a table of the refit's coefficients."""
    errors = wald.errors
    z, reach = wald.coef / errors, critical_value(level) * errors
    return {
        "std_error": errors,
        "z": z,
        "p_value": 2 * ndtr(-np.abs(z)),
        "lower": wald.coef - reach,
        "upper": wald.coef + reach,
    }


def term_tests(design: Design, wald: Wald) -> pd.DataFrame:
    """For each selected term, the test that its coefficients are all 0, given the other terms."""
    units = np.where(wald.errors > 0, wald.errors, 1)  # the data's own may overflow when squared
    coef, covariance = wald.coef / units, wald.covariance_in(units)
    term_of = np.append(-1, design.term_of)[wald.numbers]
    terms, known = np.unique(term_of[term_of >= 0]), np.isfinite(np.diag(covariance))
    freedom, statistics = np.zeros(len(terms), dtype=int), np.full(len(terms), np.nan)
    for place, term in enumerate(terms):
        own = np.flatnonzero((term_of == term) & known)
        precision, loose = inverted(covariance[np.ix_(own, own)])
        freedom[place] = len(own)
        if len(own) and not len(loose):
            statistics[place] = coef[own] @ precision @ coef[own]
    table = {"df": freedom, "chi_square": statistics, "p_value": chdtrc(freedom, statistics)}
    return pd.DataFrame(table, design.term_names[terms])
