"""A fitted model and the questions that can be put to it."""

from typing import Any, Self

import numpy as np
import pandas as pd

from robfit.arrays import Ints
from robfit.errors import InputError, require_number, warn
from robfit.inference.basis import selected_columns
from robfit.inference.bootstrap import bootstrap_intervals
from robfit.inference.covariance import Wald
from robfit.inference.debiased import debiased_table
from robfit.inference.significance import coefficient_tests, term_tests
from robfit.inference.stability import stability
from robfit.parallel import numerics
from robfit.report.concerns import concerns
from robfit.report.describe import debiased_summary, wald_summary
from robfit.report.summary import Summary
from robfit.results.arguments import checked_method, cluster_codes, named_columns, settings_for
from robfit.results.call import Call, Context, caller
from robfit.results.plotted import Plotted
from robfit.results.stability import Stability
from robfit.selection.data import Data
from robfit.selection.estimate import estimate

_WORK = ("n_jobs", "progress")
_METHODS = {"wald": (), "debiased": _WORK, "bootstrap": ("resamples", "seed", *_WORK)}


class Fit(Plotted):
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
        return Wald(self._estimate, kind, cluster_codes(self._design, self._call.data, cluster))

    def _numbers(self, parm: Any) -> Ints:
        if parm is None:
            return selected_columns(self._estimate)
        return named_columns(self._design, parm)

    @numerics()
    def summary(
        self,
        *,
        method: str = "wald",
        parm: Any = None,
        adjust: str | None = None,
        level: float = 0.95,
        kind: str = "sandwich",
        cluster: Any = None,
        max_rows: int | None = 40,
    ) -> Summary:
        """Describe the fit: its coefficients with tests and intervals, its scale and outliers.

        Parameters
        ----------
        method : {"wald", "debiased"}
            As for `confint`.
        parm : str or list of str, optional
            The coefficients or terms to debias; ``m.coef.index`` names them all.
        adjust : {None, "holm", "bh"}
            Adjust the debiased p-values for their number.
        level : float
        kind, cluster
            Wald standard errors, as for `vcov`.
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
        design, result = self._design, self._estimate
        if checked_method(method, ("wald", "debiased"), kind, cluster) == "debiased":
            numbers, work = (
                self._numbers(parm),
                settings_for(self._estimate.options, {}, _WORK, method),
            )
            table = debiased_table(design, result, numbers, level=level, adjust=adjust, **work)
            return debiased_summary(design, result, numbers, table, level, max_rows, adjust)
        if parm is not None or adjust is not None:
            raise InputError('parm and adjust need method="debiased": add it, or drop them.')
        return wald_summary(design, result, self._wald(kind, cluster), level, max_rows)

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

    def confint(
        self,
        parm: Any = None,
        level: float = 0.95,
        method: str = "wald",
        *,
        kind: str = "sandwich",
        cluster: Any = None,
        **resampling: Any,
    ) -> pd.DataFrame:
        """Confidence intervals for coefficients.

        Parameters
        ----------
        parm : str or list of str, optional
            Names of coefficients or terms. The default is the intercept and the selected ones.
        level : float
        method : {"wald", "debiased", "bootstrap"}
            "wald" is centred on the unpenalized refit, and takes the selection as given. The
            others do not, and suit any coefficient, selected or not.
        kind, cluster
            The standard errors of Wald intervals, as for `vcov`.
        **resampling
            `n_jobs` and `progress`; for the bootstrap also `seed` and `resamples` (400). The
            first three default to the fit's own.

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
        method, numbers = checked_method(method, _METHODS, kind, cluster), self._numbers(parm)
        require_number("level", level, 0, 1)
        settings = settings_for(
            self._estimate.options, resampling, _METHODS[method], f'method="{method}"'
        )
        if method != "wald":
            intervals = debiased_table if method == "debiased" else bootstrap_intervals
            table = intervals(self._design, self._estimate, numbers, level=level, **settings)
            return table[["lower", "upper"]]
        with numerics():
            wald = self._wald(kind, cluster).require()
            tests = coefficient_tests(wald, level)
        if len(absent := np.setdiff1d(numbers, wald.numbers)):
            raise InputError(
                f"{self._names[absent[0]]!r} is not selected, so it has no Wald interval. "
                'Use method="debiased".'
            )
        places = np.searchsorted(wald.numbers, numbers)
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

    def stability(self, **settings: Any) -> Stability:
        """How often each penalized term is selected in random halves of the rows.

        Parameters
        ----------
        subsamples : int, default 100
            The number of half-samples, which come in complementary pairs.
        false_selections : float, default 1
            The expected number of false selections to allow. It sets the threshold.
        terms : int, optional
            How many terms each half-sample selects.
        seed, n_jobs, progress
            By default the fit's own.

        Returns
        -------
        Stability
            With `frequencies`, `threshold` and `selected`.

        Examples
        --------
        >>> import robfit
        >>> m = robfit.fit("stack.loss ~ .", robfit.datasets.load("stackloss"))
        >>> m.stability(subsamples=20).frequencies.idxmax()
        'Air.Flow'
        """
        valid = ("subsamples", "false_selections", "terms", "seed", *_WORK)
        settings = settings_for(self._estimate.options, settings, valid, "stability()")
        return Stability(**vars(stability(self._design, self._estimate, **settings)))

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
