"""A fit in the words of the maketables package."""

import pandas as pd

from robfit.inference.covariance import Wald
from robfit.inference.goodness import Goodness
from robfit.report.comparison import Column

_COLUMNS = {"estimate": "b", "std_error": "se", "z": "t", "p_value": "p"}
_COLUMNS |= {"lower": "ci95l", "upper": "ci95u"}


def coefficients(column: Column) -> pd.DataFrame:
    return column.table.rename(index={"(Intercept)": "Intercept"}, columns=_COLUMNS)


def statistic(key: str, goodness: Goodness, wald: Wald) -> float | str | None:
    known: dict[str, float | str | None] = {
        "N": goodness.nobs,
        "n_clusters": wald.clusters or None,
        "se_type": "clustered" if wald.clusters else "HC3",
        "r2": goodness.r_squared,
        "ll": goodness.loglik,
        "aic": goodness.aic,
        "bic": goodness.bic,
        "deviance": goodness.deviance,
    }
    return known.get(key)
