"""Fit and Path."""

import numpy as np
import pandas as pd

from robfit.design import Design
from robfit.selection.estimate import Estimate, PathRecord


class Path:
    def __init__(self, design: Design, record: PathRecord) -> None:
        self._design, self._record = design, record
        self.lams = np.array([coef.lam for coef in record.coefs])


class Fit:
    def __init__(self, design: Design, estimate: Estimate) -> None:
        self._design, self._estimate = design, estimate

    @property
    def coef(self) -> pd.Series:
        design = self._design
        values = self._estimate.coef.dense(len(design.names) + 1)
        return pd.Series(values, design.names.insert(0, "(Intercept)")).iloc[1 - design.intercept :]

    @property
    def support(self) -> list[str]:
        return self._design.names[self._estimate.coef.support - 1].tolist()
