"""The part of a Fit that describes the model and predicts from it."""

from typing import Any

import pandas as pd

from robfit.arrays import Floats, Ints
from robfit.design import Design, NewRows
from robfit.errors import InputError, one_of, require, require_number
from robfit.inference.basis import selected_columns
from robfit.inference.covariance import Wald
from robfit.inference.prediction import Bounds, confidence_bounds, prediction_bounds
from robfit.objective.families import Family
from robfit.parallel import numerics
from robfit.results.call import Call
from robfit.results.path import Path
from robfit.results.rows import checked_type, linear_predictor, on_scale, prior_weights, rows_of
from robfit.results.saved import Result
from robfit.selection.estimate import Estimate
from robfit.solvers.solution import Solution


class Model(Result):
    def __init__(self, call: Call, design: Design, estimate: Estimate) -> None:
        self._call, self._design, self._estimate = call, design, estimate

    def _by_name(self, coef: Solution, name: str) -> pd.Series:
        values = coef.dense(len(self._names))
        return pd.Series(values[self._first :], self._names[self._first :], name=name)

    def _by_row(self, values: Floats, name: str) -> pd.Series:
        return pd.Series(values, self._design.index, name=name, copy=True)

    @property
    def _slopes(self) -> Ints:
        """The design's columns that are in the model."""
        columns = selected_columns(self._estimate)
        return columns[columns > 0] - 1

    @property
    def coef(self) -> pd.Series:
        """All coefficients, zeros included."""
        return self._by_name(self._estimate.coef, "coef")

    @property
    def penalized_coef(self) -> pd.Series:
        """The stationary point of the objective at `lam`; `coef` itself unless relaxed."""
        return self._by_name(self._estimate.penalized, "penalized_coef")

    @property
    def support(self) -> list[str]:
        """The names of the non-zero coefficients, without the intercept."""
        return self._design.names[self._estimate.coef.support - 1].tolist()

    @property
    def lam(self) -> float:
        """The lambda that was chosen or given."""
        return float(self._estimate.penalized.lam)

    @property
    def family(self) -> Family:
        """The family with its estimates, such as the Poisson's overdispersion `theta`."""
        return self._estimate.datafit.family

    @property
    def scale(self) -> float:
        """The residual scale: the root of the Gamma's dispersion, and 1 for counts and classes."""
        return float(self.family.scale)

    @property
    def objective(self) -> float:
        """The mean loss plus the penalty, at `penalized_coef`."""
        return float(self._estimate.objective)

    @property
    def converged(self) -> bool:
        """Did the solver converge at `lam`, and in the refit?"""
        return bool(self._estimate.converged)

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return len(self._design.index)

    @property
    def formula(self) -> str | None:
        """None for a fit to a matrix."""
        return self._design.formula

    @property
    def path(self) -> Path:
        """The penalized solutions among which `lam` was chosen."""
        return Path(self._design, self._estimate.path)

    @property
    @numerics()
    def fitted(self) -> pd.Series:
        """The fitted means."""
        return self._by_row(self.family.mean(self._estimate.eta), "fitted")

    @property
    def residuals(self) -> pd.Series:
        """The response minus the fitted mean; for the binomial, in proportions."""
        return self._by_row(self._estimate.data.sample.y - self.fitted.to_numpy(), "residuals")

    @property
    @numerics()
    def pearson_residuals(self) -> pd.Series:
        """The residuals over their standard deviations at `scale` 1, as in R."""
        values = self.family.pearson_residuals(self._estimate.data.sample, self._estimate.eta)
        return self._by_row(values, "pearson_residuals")

    @property
    @numerics()
    def deviance_residuals(self) -> pd.Series:
        """The signed roots of the rows' classical deviances."""
        values = self.family.deviance_residuals(self._estimate.data.sample, self._estimate.eta)
        return self._by_row(values, "deviance_residuals")

    @property
    @numerics()
    def robustness_weights(self) -> pd.Series:
        """psi(u) / u: 1 for a row that counts fully, 0 for one that is rejected."""
        weights = self._estimate.datafit.robustness_weights(self._estimate.eta)
        return self._by_row(weights, "robustness_weights")

    @property
    def leverage_weights(self) -> pd.Series:
        """w(x) under the `leverage` option; else 1, but 0 for a row too extreme to be kept."""
        return self._by_row(self._estimate.datafit.sample.leverage, "leverage_weights")

    @numerics()
    def predict(
        self,
        newdata: Any = None,
        type: str = "response",
        interval: str | None = None,
        level: float = 0.95,
        *,
        weights: Any = None,
        offset: Any = None,
    ) -> pd.Series | pd.DataFrame:
        """Predict at new rows, or at the rows of the fit.

        Parameters
        ----------
        newdata : DataFrame or array, optional
            A frame needs only the variables of the selected terms and of the offset.
        type : {"response", "link", "class"}
            The mean, the linear predictor, or for the binomial the likelier of the labels.
        interval : {None, "confidence", "prediction"}
            For the mean, centred like `confint` on the unpenalized refit; or for the response of
            a new row that is no outlier.
        level : float
        weights : float, str or array, optional
            The new rows' prior weights or binomial trials, for a prediction interval. By default
            they are the column that the fit took its weights from, or 1 if it had none.
        offset : float, str or array, optional
            The new rows' offset, if `fit_matrix` was given one.

        Returns
        -------
        Series or DataFrame
            A value for each input row, NaN if the row lacks one that is needed. With `interval`,
            the columns `fit`, `lower` and `upper`.

        Examples
        --------
        >>> import robfit
        >>> stars = robfit.datasets.load("starsCYG")
        >>> m = robfit.fit("log.light ~ log.Te", stars, penalty="none")
        >>> m.predict({"log.Te": [4.4]}, interval="prediction").round(1)
           fit  lower  upper
        0  4.9    4.1    5.8
        """
        design, columns, kind = self._design, self._slopes, checked_type(type, self.family)
        if interval is not None:
            interval = one_of("interval", interval, ("confidence", "prediction"))
            suits = kind == "response" or (kind == "link" and interval == "confidence")
            wanted = f'"response" for a {interval} interval'
            require(suits or self.family.linear, "type", type, wanted)
        if weights is not None and interval != "prediction":
            raise InputError('weights matter only to interval="prediction": add it, or drop them.')
        require_number("level", level, 0, 1)
        rows = rows_of(design, newdata, columns, offset)
        own = newdata is None
        eta = self._estimate.eta if own else linear_predictor(self._estimate.coef, rows, columns)
        fit = on_scale(kind, design, self.family, eta)
        if interval is None:
            return pd.Series(fit, rows.index, name="fit", copy=True)
        if interval == "confidence":
            wald = Wald(self._estimate).require()
            bounds = confidence_bounds(wald, rows.x, columns, rows.offset, level)
            lower, upper = (on_scale(kind, design, self.family, bound) for bound in bounds)
        else:
            lower, upper = self._prediction_bounds(newdata, rows, eta, weights, level)
        return pd.DataFrame({"fit": fit, "lower": lower, "upper": upper}, rows.index)

    def _prediction_bounds(
        self, newdata: Any, rows: NewRows, eta: Floats, weights: Any, level: float
    ) -> Bounds:
        own = newdata is None and weights is None
        prior = self._estimate.data.sample.weights if own else self._prior(newdata, rows, weights)
        return prediction_bounds(self._estimate, rows.x, self._slopes, eta, prior, level)

    def _prior(self, newdata: Any, rows: NewRows, weights: Any) -> Floats:
        fitted = self._call.options.get("weights")
        return prior_weights(self._design, newdata, rows, weights, fitted)

    def __repr__(self) -> str:
        options, size = self._estimate.options, len(self._estimate.coef.support)
        formula = " ".join((self.formula or f"{self._design.response} ~ X").split())
        formula = formula if len(formula) <= 40 else formula[:37] + "..."
        parts = (options.family, options.loss, options.penalty)
        kinds = ", ".join(part.__class__.__name__ for part in parts)
        return (
            f"<robfit.Fit: {formula}; {kinds}; {size:,} of {len(self._design.names):,} columns, "
            f"{self.nobs:,} rows, lambda = {self.lam:.4g}>"
        )
