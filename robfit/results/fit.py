"""A fitted model and the questions that can be put to it."""

from typing import Any, Self

import numpy as np
import pandas as pd

from robfit.arrays import Ints
from robfit.design import row_values
from robfit.errors import InputError, one_of, require, require_number, suggestion, warn
from robfit.inference.basis import selected_columns
from robfit.inference.covariance import Wald
from robfit.inference.influence import Expansion, diagnostics
from robfit.inference.outliers import KINDS, Outliers
from robfit.inference.significance import coefficient_tests, term_tests
from robfit.parallel import numerics
from robfit.report.concerns import concerns
from robfit.report.describe import wald_summary
from robfit.report.summary import Summary
from robfit.results.call import Call, Context, caller
from robfit.results.model import Model
from robfit.results.points import influence_at
from robfit.selection.data import Data
from robfit.selection.estimate import estimate


class Fit(Model):
    """A fitted model, as `robfit.fit` returns it. It pickles, with its data.

    Attributes
    ----------
    coef, penalized_coef : Series
        All coefficients, in the data's units. They differ only in a relaxed fit.
    support : list of str
    lam, scale, objective : float
    converged : bool
    nobs : int
    formula : str or None
    family : Family
    path : Path
    fitted, residuals, pearson_residuals, deviance_residuals : Series
    robustness_weights, leverage_weights : Series
        Like the residuals, these have a value for each row used, under the data's index.

    Examples
    --------
    >>> import robfit
    >>> m = robfit.fit("stack.loss ~ .", robfit.datasets.load("stackloss"), penalty="none")
    >>> m.coef.round(2).to_dict()
    {'(Intercept)': -41.52, 'Air.Flow': 0.94, 'Water.Temp': 0.58, 'Acid.Conc.': -0.11}
    """

    @classmethod
    def _of(cls, call: Call, context: Context) -> Self:
        call, design, options = call.prepared(context)
        with numerics():
            result = estimate(Data.of(design, options), options)
            messages = concerns(design, result)
        for message in messages:
            warn(message)
        return cls(call, design, result)

    def _wald(self, kind: str, cluster: Any) -> Wald:
        if cluster is None:
            return Wald(self._estimate, kind)
        design, data = self._design, self._call.data
        if isinstance(data, pd.DataFrame) and not (
            len(data) == design.n_input and data.index[design.positions].equals(design.index)
        ):
            raise InputError("The data's rows have changed since the fit: fit again to cluster.")
        codes = pd.factorize(row_values(design, data, cluster, "cluster"))[0]
        return Wald(self._estimate, kind, codes)

    def _numbers(self, parm: Any) -> Ints:
        """The columns that names of coefficients or terms stand for; by default the selected."""
        if parm is None:
            return selected_columns(self._estimate)
        design, names, found = self._design, self._names, []
        for name in map(str, parm if np.iterable(parm) and not isinstance(parm, str) else [parm]):
            if name in names[self._first :]:
                found.append(names[self._first :].get_loc(name) + self._first)
            elif name in design.term_names:
                found += list(np.flatnonzero(design.term_of == design.term_names.get_loc(name)) + 1)
            else:
                hint = suggestion(name, names[self._first :])
                raise InputError(f"parm names {name!r}, which is no coefficient or term.{hint}")
        return np.array(list(dict.fromkeys(found)), dtype=int)

    @numerics()
    def summary(
        self,
        *,
        level: float = 0.95,
        kind: str = "sandwich",
        cluster: Any = None,
        max_rows: int | None = 40,
    ) -> Summary:
        """Describe the fit: its coefficients with tests and intervals, its scale and outliers.

        Parameters
        ----------
        level : float
        kind, cluster
            The standard errors, as for `vcov`.
        max_rows : int or None
            How many coefficients to print: the strongest. `Summary.table` has them all.

        Returns
        -------
        Summary

        Examples
        --------
        >>> import robfit
        >>> m = robfit.fit("log.light ~ log.Te", robfit.datasets.load("starsCYG"), penalty="none")
        >>> print(str(m.summary()).splitlines()[-1])
        4 outliers: 4 bad leverage (10, 19, 29, 33)
        """
        require_number("level", level, 0, 1)
        if max_rows is not None:
            require_number("max_rows", max_rows, whole=True)
        wald = self._wald(kind, cluster)
        return wald_summary(self._design, self._estimate, wald, level, max_rows)

    @numerics()
    def vcov(self, kind: str = "sandwich", cluster: Any = None) -> pd.DataFrame:
        """The covariance matrix of the unpenalized refit on the selected terms.

        Parameters
        ----------
        kind : {"sandwich", "hc0", "model"}
            "sandwich" holds under heteroscedasticity and a wrong variance function, and is
            corrected for small samples; for least squares it is HC3. "hc0" has no correction.
            "model" takes expectations under the model, as `lm`, `glm` and `glmrob` do.
        cluster : str or array, optional
            A column's name, or a label for each input row. Rows of one cluster may be dependent.

        Returns
        -------
        DataFrame
            NaN for a coefficient that is aliased or that only rejected rows bear on.

        Raises
        ------
        InputError
            Under separation, or with as many selected coefficients as rows.

        Examples
        --------
        >>> import robfit
        >>> stars = robfit.datasets.load("starsCYG")
        >>> m = robfit.fit("log.light ~ log.Te", stars, loss="classical", penalty="none")
        >>> m.vcov("model").round(2)
                     (Intercept)  log.Te
        (Intercept)         1.53   -0.35
        log.Te             -0.35    0.08
        """
        wald = self._wald(kind, cluster).require()
        return pd.DataFrame(wald.covariance, self._names[wald.numbers], self._names[wald.numbers])

    @numerics()
    def confint(
        self,
        parm: Any = None,
        level: float = 0.95,
        method: str = "wald",
        *,
        kind: str = "sandwich",
        cluster: Any = None,
    ) -> pd.DataFrame:
        """Confidence intervals for coefficients.

        Parameters
        ----------
        parm : str or list of str, optional
            Names of coefficients or terms. The default is the intercept and the selected ones.
        level : float
        method : {"wald"}
            "wald" is centred on the unpenalized refit, and takes the selection as given.
        kind, cluster
            The standard errors of Wald intervals, as for `vcov`.

        Returns
        -------
        DataFrame
            The columns `lower` and `upper`.

        Examples
        --------
        >>> import robfit
        >>> m = robfit.fit("stack.loss ~ .", robfit.datasets.load("stackloss"), penalty="none")
        >>> m.confint("Air.Flow").round(1)
                  lower  upper
        Air.Flow    0.6    1.3
        """
        one_of("method", method, ("wald",))
        require_number("level", level, 0, 1)
        numbers, wald = self._numbers(parm), self._wald(kind, cluster).require()
        if len(absent := np.setdiff1d(numbers, wald.numbers)):
            raise InputError(
                f"{self._names[absent[0]]!r} is not selected, so it has no Wald interval. "
                'Use method="debiased".'
            )
        tests, places = coefficient_tests(wald, level), np.searchsorted(wald.numbers, numbers)
        bounds = {end: tests[end][places] for end in ("lower", "upper")}
        return pd.DataFrame(bounds, self._names[numbers])

    @numerics()
    def anova(self, *, kind: str = "sandwich", cluster: Any = None) -> pd.DataFrame:
        """A robust Wald test of each selected term, given the others and the selection.

        Parameters
        ----------
        kind, cluster
            As for `vcov`.

        Returns
        -------
        DataFrame
            The columns `df`, `chi_square` and `p_value`.

        Examples
        --------
        >>> import robfit
        >>> carrots = robfit.datasets.load("carrots")
        >>> formula = "cbind(success, total - success) ~ logdose + block"
        >>> robfit.fit(formula, carrots, family="binomial", penalty="none").anova()["df"].to_dict()
        {'logdose': 1, 'block': 2}
        """
        return term_tests(self._design, self._wald(kind, cluster).require())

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
            for name, given in (("weights", weights), ("offset", offset)):
                require(given is None, name, "...", "newdata too; the fit's rows have their own")
            values, index = expansion.at_data(), self._design.index
        else:
            values, index = influence_at(self, expansion, newdata, weights, offset)
        names = self._names[expansion.basis.numbers]
        return pd.DataFrame(expansion.basis.to_data(values), index, names)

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

    def update(self, formula: str | None = None, data: Any = None, **options: Any) -> Self:
        """Fit again with changes.

        Parameters
        ----------
        formula : str, optional
            As in R, a dot stands for that side of the old formula.
        data : DataFrame, optional
        **options
            Any option of `robfit.fit`; None restores its default. A fit to a matrix takes `X`
            and `y` too.

        Returns
        -------
        Fit

        Examples
        --------
        >>> import robfit
        >>> m = robfit.fit("stack.loss ~ .", robfit.datasets.load("stackloss"))
        >>> m.update(". ~ . - Acid.Conc.", loss="huber", penalty="none").support
        ['Air.Flow', 'Water.Temp']
        """
        return self._of(self._call.updated(formula, data, options), caller())
