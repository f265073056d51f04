"""The part of a Fit that examines single rows: outliers and influence."""

from typing import Any

import numpy as np
import pandas as pd

from robfit.arrays import Floats
from robfit.design import NewRows
from robfit.errors import require
from robfit.inference.influence import Expansion, diagnostics
from robfit.inference.outliers import KINDS, Outliers
from robfit.parallel import numerics
from robfit.results.model import Model
from robfit.results.rows import checked_sample, linear_predictor, refuse_without_rows, rows_of


class Examined(Model):
    @numerics()
    def outliers(self, all: bool = False) -> pd.DataFrame:
        """The rows whose response is more than 3 scales from the fit, or as improbable as that.

        Parameters
        ----------
        all : bool
            List the other rows too.

        Returns
        -------
        DataFrame
            `residual` is in scales; in a GLM it is the normal quantile of the response's tail
            probability. `weight` is the robustness weight, and `distance` the robust distance in
            the selected columns. `kind` is "vertical", or "bad leverage" if the distance is large
            too; the other rows are "regular" or "good leverage".

        Examples
        --------
        >>> import robfit
        >>> m = robfit.fit("Y ~ .", robfit.datasets.load("hbk"), penalty="none")
        >>> m.outliers(all=True)["kind"][8:12].tolist()
        ['bad leverage', 'bad leverage', 'good leverage', 'good leverage']
        """
        require(isinstance(all, bool | np.bool_), "all", all, "True or False")
        outliers = Outliers(self._estimate)
        rows = np.flatnonzero(outliers.flagged | all)
        distances, kinds = outliers.placed(rows)
        table = {
            "residual": outliers.scores[rows],
            "weight": self.robustness_weights.to_numpy()[rows],
            "distance": distances,
            "kind": np.array(KINDS)[kinds],
        }
        return pd.DataFrame(table, self._design.index[rows])

    @numerics()
    def influence(
        self, newdata: Any = None, *, weights: Any = None, offset: Any = None
    ) -> pd.DataFrame:
        """The influence function of `coef`, with the penalty's terms unless the fit is relaxed.

        One more row at a point moves the coefficients by about its influence over `nobs`. Lambda,
        the scale, the standardization and the selection are held fixed.

        Parameters
        ----------
        newdata : DataFrame or (X, y), optional
            Points with their responses. The default is the rows of the fit.
        weights, offset
            Those of the new points, as for `predict`.

        Returns
        -------
        DataFrame
            A row for each point; a column for the intercept and each selected coefficient.

        Examples
        --------
        >>> import robfit
        >>> m = robfit.fit("log.light ~ log.Te", robfit.datasets.load("starsCYG"), penalty="none")
        >>> m.influence({"log.Te": [4.4], "log.light": [100]}).abs()
           (Intercept)  log.Te
        0          0.0     0.0
        """
        expansion = Expansion.of(self._estimate)
        if newdata is None:
            refuse_without_rows(weights=weights, offset=offset)
            values, index = expansion.at_data(), self._design.index
        else:
            values, index = self._influence_at(expansion, newdata, weights, offset)
        names = self._names[expansion.basis.numbers]
        return pd.DataFrame(expansion.basis.to_data(values), index, names)

    def _influence_at(
        self, expansion: Expansion, newdata: Any, weights: Any, offset: Any
    ) -> tuple[Floats, pd.Index]:
        """In the expansion's basis; NaN for a point that lacks a value."""
        design, estimate = self._design, self._estimate
        weigher = getattr(estimate.datafit.sample, "weigher", None)
        columns = expansion.basis.slopes if weigher is None else np.arange(len(design.names))
        given = rows_of(design, newdata, columns, offset, response=True)
        prior = self._prior(newdata, given, weights)
        assert given.y is not None
        known = ~np.isnan(np.column_stack([given.x, given.y, given.offset, prior])).any(axis=1)
        values = np.full((len(prior), len(expansion.basis.numbers)), np.nan)
        if known.any():
            rows = NewRows(given.x[known], given.offset[known], given.index[known], given.y[known])
            sample = checked_sample(design, estimate.datafit.family, rows, prior[known])
            sample = sample if weigher is None else weigher.applied(sample, rows.x)
            eta = linear_predictor(estimate.coef, rows, columns)
            score = estimate.datafit.on(sample).derivatives(eta)[0]
            z = expansion.basis.rows(rows.x, columns)
            values[known] = expansion.influence(z, score, sample.weights)
        return values, given.index

    @numerics()
    def diagnostics(self) -> pd.Series:
        """Check that the solution is a strict local minimum, and how much one row can move it.

        Returns
        -------
        Series
            `kkt_residual` is the largest breach of the first-order conditions, and
            `smallest_eigenvalue` that of the objective's Hessian M + P2, positive at a strict
            local minimum; both are at `penalized_coef`, on standardized columns.
            `gross_error_sensitivity` is the largest norm of a row of `influence()`.

        Examples
        --------
        >>> import robfit
        >>> checks = robfit.fit("stack.loss ~ .", robfit.datasets.load("stackloss")).diagnostics()
        >>> bool(checks.kkt_residual < 1e-6 < checks.smallest_eigenvalue)
        True
        """
        return pd.Series(diagnostics(self._estimate))
