"""A fitted model. It labels results, and leaves the work to `inference` and `report`."""

from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import Any, ClassVar

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from robfit import pipeline
from robfit.absorb.rows import refuse_with_effects
from robfit.arrays import Floats, Ints
from robfit.call import Call, caller
from robfit.design import Design, NewRows
from robfit.design.source import Source
from robfit.errors import InputError, one_of, require, require_number, warn
from robfit.estimate.record import Estimate, Model
from robfit.inference.cells import labelled_cells, replaced_cells, source_as_used
from robfit.inference.covariance import Wald
from robfit.inference.goodness import Goodness
from robfit.inference.hypotheses import linear_test, nested_test
from robfit.inference.influence import Expansion, diagnostics
from robfit.inference.outliers import KINDS, Outliers
from robfit.inference.posterior import intervals_of
from robfit.inference.prediction import Forecast, confidence_bounds
from robfit.inference.predictors import Predictors
from robfit.inference.significance import coefficient_tests, term_tests
from robfit.inference.terms import column_means
from robfit.matrix.solution import Solution
from robfit.objective.families import Family
from robfit.objective.penalties import Penalty
from robfit.options import Options
from robfit.parallel import numerics
from robfit.report.comparison import Column, Comparison, side_by_side
from robfit.report.concerns import concerns
from robfit.report.describe import Description, as_ratios, debiased_summary, wald_summary
from robfit.report.summary import Summary
from robfit.resampling.bootstrap import bootstrap_intervals
from robfit.resampling.debiased import debiased_table
from robfit.resampling.stability import stability
from robfit.results import tables
from robfit.results.arguments import (
    check_table_options,
    checked_method,
    classical_options,
    cluster_codes,
    named_columns,
    settings_for,
)
from robfit.results.influence import columns_read, influence_at
from robfit.results.path import Path
from robfit.results.rows import (
    checked_interval,
    checked_type,
    errors_on_scale,
    mean_bounds,
    on_scale,
    predicted,
    prior_weights,
    refuse_without_rows,
    rows_of,
    strata_of,
    survival_frame,
    term_frame,
    with_effects,
)
from robfit.results.saved import Result
from robfit.results.stability import Stability
from robfit.screen.new_rows import NewGaps
from robfit.sparsity import Stored
from robfit.storage import archive, record
lazy from robfit.report import plots

_WORK = ("n_jobs", "progress")
_METHODS = {"wald": (), "debiased": _WORK, "bootstrap": ("resamples", "seed", *_WORK)}


class Fit(Result):
    """A fitted model, as `robfit.fit` returns it. It can be saved or pickled.

    Attributes
    ----------
    coef, penalized_coef : Series
        All coefficients, in the data's units. They differ only in a relaxed fit. Under the
        multinomial family they are frames with a column for each class, and so are `fitted` and
        `residuals`.
    fixed_effects : dict of Series
    support : list of str
    lam, scale, objective : float
    converged : bool
    nobs : int
    deviance, loglik, aic, bic, r_squared : float
        R's under the classical loss. Under a robust one, outliers have a bounded part in them.
    concordance : float
        Of a Cox model.
    formula : str or None
    family : Family
    penalty : Penalty
    path : Path
    fitted, residuals, pearson_residuals, deviance_residuals : Series
    robustness_weights, leverage_weights : Series
        Like the residuals, these have a value for each row used, under the data's index.

    Examples
    --------
    >>> import robfit
    >>> stackloss = robfit.datasets.load("stackloss")
    >>> m = robfit.fit("stack.loss ~ .", stackloss, loss="tukey", penalty="none")
    >>> m.coef.round(2).to_dict()
    {'(Intercept)': -41.52, 'Air.Flow': 0.94, 'Water.Temp': 0.58, 'Acid.Conc.': -0.11}
    """

    _parts = ("call", "design", "options", "model", "asymptotic")
    _asymptotic = False  # True in a fit from before the small-sample references

    def __init__(self, call: Call, design: Design, options: Options, model: Model) -> None:
        self._call, self._design, self._options, self._model = call, design, options, model

    @property
    def coef(self) -> pd.Series:
        """All coefficients, zeros included."""
        return self._by_name(self._model.coef, "coef")

    @property
    def penalized_coef(self) -> pd.Series:
        """The stationary point of the objective at `lam`; `coef` itself unless relaxed."""
        return self._by_name(self._model.penalized, "penalized_coef")

    @property
    def fixed_effects(self) -> dict[str, pd.Series]:
        """For each term after the formula's bar, the effects of its levels, on the link scale."""
        grouping = self._design.grouping
        return {} if grouping is None else grouping.labelled(self._model.effects or [])

    @property
    def support(self) -> list[str]:
        """The names of the non-zero coefficients, without the intercept."""
        return self._design.names[self._model.coef.support - 1].tolist()

    @property
    def lam(self) -> float:
        """The lambda that was chosen or given."""
        return float(self._model.penalized.lam)

    @property
    def penalty(self) -> Penalty:
        """The penalty that was used."""
        return self._model.settings.penalty

    @property
    def family(self) -> Family:
        """The family with its estimates, such as the Poisson's overdispersion `theta`."""
        return self._model.family

    @property
    def scale(self) -> float:
        """The residual scale: the root of a GLM's dispersion phi, or 1 if it has none."""
        return float(self.family.scale)

    @property
    def objective(self) -> float:
        """The mean loss plus the penalty, at `penalized_coef`."""
        return float(self._model.objective)

    @property
    def converged(self) -> bool:
        """Did the solver converge at `lam`, and in the refit?"""
        return bool(self._model.converged)

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._model.nobs

    @property
    def deviance(self) -> float:
        """The deviance; under a robust loss, with each row's capped at that of 3 scales."""
        return self._goodness.deviance

    @property
    def loglik(self) -> float:
        """The log-likelihood that goes with `deviance`, as R's `logLik` has it."""
        return self._goodness.loglik

    @property
    def aic(self) -> float:
        """-2 `loglik` + 2 k, for k effective coefficients and dispersions."""
        return self._goodness.aic

    @property
    def bic(self) -> float:
        """-2 `loglik` + k log(`nobs`)."""
        return self._goodness.bic

    @property
    def r_squared(self) -> float:
        """The share of the null deviance explained; under a robust loss, without the outliers."""
        return self._goodness.r_squared

    @property
    def concordance(self) -> float:
        """The share of comparable pairs whose deaths a Cox model puts in the right order."""
        if self._goodness.concordance is None:
            raise AttributeError('Only a fit with family="cox" has a concordance.')
        return self._goodness.concordance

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
        """The fitted means; in a Cox model, the events expected in each row's time."""
        return self._by_row(
            self.family.fitted(self._estimate.sample, self._estimate.eta)[0], "fitted"
        )

    @property
    @numerics()
    def residuals(self) -> pd.Series:
        """The response minus `fitted`: in proportions, or in a Cox model martingale residuals."""
        fitted, observed = self.family.fitted(self._estimate.sample, self._estimate.eta)
        return self._by_row(observed - fitted, "residuals")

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
        """w(x) under the `leverage` option; else 1, but 0 for a row too extreme to be kept.

        In a GLM, a row with replaced cells has the share of its information that is left.
        """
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
        unseen: str = "raise",
        se: bool = False,
        kind: str = "sandwich",
        cluster: Any = None,
        times: Any = None,
    ) -> pd.Series | pd.DataFrame:
        """Predict at new rows, or at the rows of the fit.

        Parameters
        ----------
        newdata : DataFrame or array, optional
            A frame needs only the variables of the selected terms and of the offset.
        type : {"response", "link", "class", "terms", "risk", "survival"}
            The mean, the linear predictor, or the likeliest label. The multinomial family has a
            column for each class in the first two. A Cox model's mean is the "risk" beside a row
            at the predictors' means, and "survival" has the chance to outlive each of the `times`.
            "terms" has a column for each selected term's part of the linear predictor, centred as
            in R. With the offset and `attrs["constant"]` they add up to it.
        interval : {None, "confidence", "prediction"}
            For the mean, centred like `confint` on the unpenalized refit; or for the response of
            a new row that is no outlier.
        level : float
        weights : float, str or array, optional
            The new rows' prior weights or binomial trials, for a prediction interval. By default
            they are the column that the fit took its weights from, or 1 if it had none.
        offset : float, str or array, optional
            The new rows' offset, if the fit was given its own as numbers.
        unseen : {"raise", "nan"}
            What a row gives that has a level which the fit has not seen.
        se : bool, default False
            Add the standard error of the refit's prediction.
        kind, cluster
            As for `vcov`. A prediction interval takes `cluster` only.
        times : float or list of float, optional
            For `type="survival"`. The default is every time at which a row of the fit died.

        Returns
        -------
        Series or DataFrame
            A value for each input row, NaN if the row lacks one that is needed, unless the fit
            filled its own gaps. With `interval`, the columns `fit`, `lower` and `upper`;
            with `se`, `fit` and `se`.

        Examples
        --------
        >>> import robfit
        >>> stars = robfit.datasets.load("starsCYG")
        >>> m = robfit.fit("log.light ~ log.Te", stars, penalty="none")
        >>> m.predict({"log.Te": [4.4]}, interval="prediction").round(1)
           fit  lower  upper
        0  4.9    4.1    5.8
        """
        design, columns, family = self._design, self._model.slopes, self.family
        type = checked_type(type, family, "terms", "survival")
        require(times is None or type == "survival", "times", times, 'them with type="survival"')
        interval = checked_interval(interval, type, family, se, weights)
        require_number("level", level, 0, 1)
        needs_wald = se or interval == "confidence"
        require(
            needs_wald or kind == "sandwich", "kind", kind, 'it with se or interval="confidence"'
        )
        if cluster is not None and not (se or interval):
            raise InputError("cluster matters only to se and interval: add one, or drop it.")
        own = self._estimate.eta if newdata is None else None
        rows = self._rows(newdata, columns, offset, unseen=unseen)
        if (se or interval) and type != "terms":
            refuse_with_effects(design, "intervals")
        elif type != "terms":
            rows = with_effects(design, self._model, rows, newdata, unseen)
        wald = self._wald(kind, cluster).require() if needs_wald else None
        if type == "terms":
            return term_frame(design, self._model, rows, self._means, wald)
        eta = self._model.coef.predict(rows.x, columns) + rows.offset if own is None else own
        if type == "survival":
            return survival_frame(family, rows, strata_of(design, newdata, unseen), eta, times)
        if not (se or interval):
            return predicted(type, design, family, eta, rows.index, "fit")
        table = {"fit": on_scale(type, design, family, eta)}
        if wald and se:
            table["se"] = errors_on_scale(type, family, wald, rows, columns)
        if wald and interval == "confidence":
            bounds = confidence_bounds(wald, rows.x, columns, rows.offset, level)
            table["lower"], table["upper"] = (
                bounds if type == "link" else mean_bounds(family, *bounds)
            )
        elif interval:
            same = newdata is None and weights is None
            prior = self._estimate.sample.weights if same else self._prior(newdata, rows, weights)
            forecast = self._forecast if cluster is None else Forecast.of(self._clustered(cluster))
            table["lower"], table["upper"] = forecast.bounds(rows.x, columns, eta, prior, level)
        return pd.DataFrame(table, rows.index)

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
        exponentiate: bool = False,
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
            As for `vcov`. Debiased standard errors take `cluster` only.
        exponentiate : bool, default False
            Show exp of the estimates and limits: odds ratios under the logit link, and rate ratios
            under the log link.
        max_rows : int or None
            How many coefficients to print: the strongest terms, each whole or not at all.
            `Summary.table` has them all.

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
        check_table_options(exponentiate, max_rows)
        design, model, about = self._design, self._model, self._description
        if checked_method(method, ("wald", "debiased"), kind) == "debiased":
            refuse_with_effects(design, "resampling")
            numbers, work = self._numbers(parm), settings_for(model.settings, {}, _WORK, method)
            fit = design, self._clustered(cluster), self._options
            table = debiased_table(*fit, numbers, level=level, adjust=adjust, **work)
            found = debiased_summary(design, model, about, numbers, table, level, max_rows, adjust)
        elif parm is not None or adjust is not None:
            raise InputError('parm and adjust need method="debiased": add it, or drop them.')
        else:
            found = wald_summary(design, model, about, self._wald(kind, cluster), level, max_rows)
        return as_ratios(found, self.family) if exponentiate else found

    @numerics()
    def vcov(self, kind: str = "sandwich", cluster: Any = None) -> pd.DataFrame:
        """The covariance matrix of the unpenalized refit on the selected terms.

        Parameters
        ----------
        kind : {"sandwich", "hc0", "model"}
            "sandwich" holds under heteroscedasticity and a wrong variance function, and is
            corrected for small samples; for least squares it is HC3. "hc0" has no correction.
            "model" takes expectations under the model, as `lm`, `glm` and `glmrob` do.
        cluster : str, array, or a list of two, optional
            A column's name, or a label for each input row. Rows of one cluster may be dependent.
            Two cluster in two ways. The default is the fit's own, and False is none.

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
        names = self.family.named(self._names[wald.numbers])
        return pd.DataFrame(wald.covariance, names, names)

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
            As for `vcov`. Only Wald intervals take `kind`.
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
        Air.Flow    0.3    1.2
        """
        method, numbers = checked_method(method, _METHODS, kind), self._numbers(parm)
        require_number("level", level, 0, 1)
        settings = settings_for(
            self._model.settings, resampling, _METHODS[method], f'method="{method}"'
        )
        if method != "wald":
            refuse_with_effects(self._design, "resampling")
            intervals = debiased_table if method == "debiased" else bootstrap_intervals
            table = intervals(
                self._design,
                self._clustered(cluster),
                self._options,
                numbers,
                level=level,
                **settings,
            )
            return table[["lower", "upper"]]
        with numerics():
            wald = self._wald(kind, cluster).require()
            tests = coefficient_tests(wald, level)
        if len(absent := np.setdiff1d(numbers, wald.numbers)):
            raise InputError(
                f"{self._names[absent[0]]!r} is not selected, so it has no Wald interval. "
                'Use method="debiased".'
            )
        each = len(self.family.repeated(np.zeros(1)))
        places = (np.searchsorted(wald.numbers, numbers)[:, None] + np.arange(each)).ravel()
        bounds = {end: tests[end][places] for end in ("lower", "upper")}
        return pd.DataFrame(bounds, self.family.named(self._names[wald.numbers[places]]))

    @numerics()
    def anova(
        self, smaller: Fit | None = None, *, kind: str = "sandwich", cluster: Any = None
    ) -> pd.DataFrame:
        """A robust Wald test of each selected term, given the others and the selection.

        Parameters
        ----------
        smaller : Fit, optional
            Test this fit against one that it contains, in place of each term. Under the classical
            loss with `kind="model"` that is R's comparison of deviances.
        kind, cluster
            As for `vcov`.

        Returns
        -------
        DataFrame
            `chi_square` is the Wald statistic. `p_value` is that of `F`, its form for small
            samples, on `df` and `df_error` degrees of freedom.

        Examples
        --------
        >>> import robfit
        >>> carrots = robfit.datasets.load("carrots")
        >>> formula = "cbind(success, total - success) ~ logdose + block"
        >>> robfit.fit(formula, carrots, family="binomial", penalty="none").anova()["df"].to_dict()
        {'logdose': 1, 'block': 2}
        """
        wald = self._wald(kind, cluster).require()
        if smaller is not None:
            require(isinstance(smaller, Fit), "smaller", smaller, "a Fit that this one contains")
            for fit in (self, smaller):
                refuse_with_effects(fit._design, "anova")
            test = nested_test(wald, self._estimate, smaller._estimate)
            return pd.DataFrame(test, [f"against {smaller.formula or 'the smaller fit'}"])
        usual = kind == "sandwich" and cluster is None and wald.has_matrix
        table = dict(self._term_tests if usual else term_tests(self._design, wald))
        return pd.DataFrame(table, self._design.term_names[table.pop("terms")])

    @numerics()
    def test(
        self, hypothesis: str | list[str], *, kind: str = "sandwich", cluster: Any = None
    ) -> pd.DataFrame:
        """A Wald test of linear hypotheses on the selected coefficients, all at once.

        Parameters
        ----------
        hypothesis : str or list of str
            Equations in the names of `coef`, such as "a = b, 2 * c = 1". A side that is left out
            is 0.
        kind, cluster
            As for `vcov`.

        Returns
        -------
        DataFrame
            One row, with the columns of `anova`.

        Examples
        --------
        >>> import robfit
        >>> m = robfit.fit("stack.loss ~ .", robfit.datasets.load("stackloss"), penalty="none")
        >>> bool(m.test("Air.Flow = Water.Temp, Acid.Conc. = 0")["p_value"].iloc[0] > 0.05)
        True
        """
        self._estimate  # noqa: B018  (the degrees of freedom need the rows)
        test = linear_test(
            self._wald(kind, cluster).require(), self._names, self.family, hypothesis
        )
        return pd.DataFrame(
            test, [hypothesis if isinstance(hypothesis, str) else ", ".join(hypothesis)]
        )

    @numerics()
    def compare(self, *, exponentiate: bool = False, max_rows: int | None = 40) -> Comparison:
        """This fit beside the classical one of the same formula and penalty.

        Parameters
        ----------
        exponentiate, max_rows
            As for `summary`.

        Returns
        -------
        Comparison

        Examples
        --------
        >>> import robfit
        >>> m = robfit.fit("log.light ~ log.Te", robfit.datasets.load("starsCYG"), penalty="none")
        >>> m.compare().statistics.loc["Outliers"].to_dict()
        {'Robust': 4.0, 'Classical': 0.0}
        """
        self._estimate  # noqa: B018  (a fit without its rows has lost its options too)
        check_table_options(exponentiate, max_rows)
        classical = self.update(**classical_options(self._options))
        columns = {"Robust": self._column(), "Classical": classical._column()}
        return side_by_side(columns, exponentiate, max_rows)

    @numerics()
    def margins(
        self, type: str = "response", *, kind: str = "sandwich", cluster: Any = None
    ) -> Any:
        """The refit on the selected terms, as a model for the marginaleffects package.

        Parameters
        ----------
        type : {"response", "link"}
            The scale of the predictions, slopes and comparisons.
        kind, cluster
            As for `vcov`.

        Returns
        -------
        marginaleffects.classes.ModelAbstract

        Examples
        --------
        >>> import robfit
        >>> from marginaleffects import avg_slopes
        >>> m = robfit.fit("log.light ~ log.Te", robfit.datasets.load("starsCYG"), penalty="none")
        >>> round(avg_slopes(m.margins())["estimate"][0], 2)
        2.25
        """
        from robfit.results.margins import Margins

        refuse_with_effects(self._design, "margins")
        self.family.refuse("margins")
        link = one_of("type", type, ("response", "link")) == "link"
        estimate, (design, source), wald = self._estimate, self._as_used, self._wald(kind, cluster)
        assert source is not None
        predictors = Predictors.of(design, source, estimate.slopes)
        return Margins(predictors, source, estimate, wald.require(), link)

    def stability(self, *, cluster: Any = None, **settings: Any) -> Stability:
        """How often each penalized term is selected in random halves of the rows.

        Parameters
        ----------
        cluster
            As for `vcov`. The halves then hold whole clusters.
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
        refuse_with_effects(self._design, "resampling")
        valid = ("subsamples", "false_selections", "terms", "seed", *_WORK)
        settings = settings_for(self._model.settings, settings, valid, "stability()")
        estimate = self._clustered(cluster)
        return Stability(**vars(stability(self._design, estimate, **settings)))

    def update(self, formula: str | None = None, data: Any = None, **options: Any) -> Fit:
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
        self._estimate  # noqa: B018  (a fit without its rows has lost its options too)
        return fitted(self._call.with_data(self._design).updated(formula, data, options, caller()))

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
            too; the other rows are "regular" or "good leverage". The multinomial family adds the
            class `given` and the `likeliest`, and a Cox model whether the `time` is early or late.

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
        reasons = self.family.reasons(self._estimate.sample, self._estimate.eta, outliers.scores)
        table |= {name: values[rows] for name, values in reasons.items()}
        return pd.DataFrame(table, self._design.index[rows])

    def cells(self) -> pd.DataFrame:
        """The predictors' cells that were filled, or replaced as wrong.

        Returns
        -------
        DataFrame
            Indexed by the row's label and the column's name, with the value `given`, the value
            `used` and the `reason`: "missing", "missing-value code" (such as -999) or "outlying".
            For a factor, `used` is the likeliest level, though the fit takes all levels by their
            chances. Under a transform it is the observed value that comes nearest.

        Examples
        --------
        >>> import robfit
        >>> stackloss = robfit.datasets.load("stackloss")
        >>> stackloss.loc[6, "Air.Flow"] = -999
        >>> robfit.fit("stack.loss ~ .", stackloss).cells()["reason"].to_dict()
        {(6, 'Air.Flow'): 'missing-value code'}
        """
        return labelled_cells(self._design, self._cells)

    @numerics()
    def influence(
        self, newdata: Any = None, *, weights: Any = None, offset: Any = None
    ) -> pd.DataFrame:
        """The influence function of `coef`, with the penalty's terms unless the fit is relaxed.

        One more row at a point moves the coefficients by about its influence over `nobs`. Lambda,
        the scale, the standardization and the selection stay fixed.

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
            refuse_with_effects(self._design, "influence")
            columns = columns_read(self._estimate, expansion)
            rows = self._rows(newdata, columns, offset, response=True)
            given = self._prior(newdata, rows, weights), strata_of(self._design, newdata, "raise")
            values = influence_at(self._design, self._estimate, expansion, rows, *given)
            index = rows.index
        names = self.family.named(self._names[self.family.repeated(expansion.basis.numbers)])
        return pd.DataFrame(expansion.basis.to_data(values), index, names)

    @numerics()
    def diagnostics(self) -> pd.Series:
        """Check that the solution is a strict local minimum, and how much one row can move it.

        Returns
        -------
        Series
            `kkt_residual` is the largest violation of the first-order conditions, and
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

    @numerics()
    def plot(
        self,
        kind: str = "overview",
        ax: Axes | None = None,
        *,
        labels: int | None = None,
        standardize: bool = True,
        variables: str | list[str] | None = None,
    ) -> Any:
        """Plot the fit with matplotlib.

        Parameters
        ----------
        kind : str, default "overview"
            "path" has the penalized coefficients against lambda, and "criterion" what chose it.
            "coef" has the selected coefficients with their 95% Wald intervals.
            "outliers" has the residuals of `outliers` against the robust distances, "residuals"
            has them against the fit, and "qq" against normal quantiles; the last two randomize
            those of counts and classes. "influence" shows how one more row moves each of the
            largest coefficients. "overview" is a figure with all but the last.
            "effects" is a figure of each selected variable's effect, with its band and the partial
            residuals. "cells" maps the filled and the replaced cells. "survival" has a Cox model's
            curves at low, middle and high risk, or for each stratum, beside Kaplan and Meier's.
        ax : matplotlib Axes, optional
            Where to draw. The default is a new figure.
        labels : int, optional
            The most terms or rows to name. The largest coefficients and residuals come first.
        standardize : bool, default True
            Multiply each coefficient by its column's standard deviation, so that sizes compare.
            False keeps the units of `coef`.
        variables : str or list of str, optional
            Whose effects to plot. The default is the nine strongest.

        Returns
        -------
        Axes, or the Figure of the overview or of the effects

        Raises
        ------
        InputError
            For "path" and "criterion", if the fit has only one lambda.

        Examples
        --------
        >>> import robfit
        >>> m = robfit.fit("log.light ~ log.Te", robfit.datasets.load("starsCYG"), penalty="none")
        >>> len(m.plot().axes)
        4
        >>> m.plot("outliers").get_xlabel()
        'Robust distance'
        """
        fit = self._names, *self._as_used, self._estimate, lambda: self._sandwich, self._cells
        return plots.FitPlots(*fit, plots.Style(labels, standardize)).plot(kind, ax, variables)

    @numerics()
    def save(self, path: str | PathLike[str], data: bool = True) -> None:
        """Write the fit to a file of plain data, which `robfit.load` reads without running code.

        Parameters
        ----------
        path : str or path
            An earlier file there is replaced only once the new one is complete.
        data : bool, default True
            False leaves the rows out. The fit then still summarizes and predicts, with intervals.

        Raises
        ------
        InputError
            If the fit rests on a function or class of your own. Pickle such a fit.

        Examples
        --------
        >>> import robfit, tempfile
        >>> m = robfit.fit("stack.loss ~ .", robfit.datasets.load("stackloss"))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     m.save(f"{folder}/model.robfit", data=False)
        ...     robfit.load(f"{folder}/model.robfit").coef.equals(m.coef)
        True
        """
        require(isinstance(data, bool | np.bool_), "data", data, "True or False")
        archive.write(path, record.encoded(self._state() if data else self._state_without_rows()))

    def __repr__(self) -> str:
        options, size = self._model.settings, len(self._model.coef.support)
        formula = " ".join((self.formula or f"{self._design.response} ~ X").split())
        formula = formula if len(formula) <= 40 else formula[:37] + "..."
        names = (type(part).__name__ for part in (options.loss, options.penalty))
        kinds = ", ".join([options.family.name, *names])
        return (
            f"<robfit.Fit: {formula}; {kinds}; {size:,} of {len(self._design.names):,} columns, "
            f"{self.nobs:,} rows, lambda = {self.lam:.4g}>"
        )

    # How the maketables package reads a model.

    @property
    def __maketables_coef_table__(self) -> pd.DataFrame:
        return tables.coefficients(self._column())

    @property
    def __maketables_depvar__(self) -> str:
        return self._design.response

    @property
    def __maketables_fixef_string__(self) -> str | None:
        return "+".join(self.fixed_effects) or None

    __maketables_default_stat_keys__: ClassVar[list[str]] = ["N", "r2"]

    @numerics()
    def __maketables_stat__(self, key: str) -> float | str | None:
        return tables.statistic(key, self._goodness, self._sandwich)

    @numerics()
    def _column(self, cluster: Any = None) -> Column:
        return Column.of(self._design, self._model, self._wald("sandwich", cluster), self._goodness)

    @property
    def _estimate(self) -> Estimate:
        if not isinstance(self._model, Estimate):
            raise InputError(
                "This needs the rows of the fit, but it was saved with data=False. Load a fit "
                "that was saved with its data, or fit again."
            )
        return self._model

    # What summaries and predictions need of the rows. A fit that is saved without them keeps it.

    @cached_property
    def _sandwich(self) -> Wald:
        return intervals_of(self._estimate, asymptotic=self._asymptotic)

    @cached_property
    def _term_tests(self) -> dict[str, Any]:
        return term_tests(self._design, self._sandwich.require())

    @cached_property
    @numerics()
    def _goodness(self) -> Goodness:
        return Goodness.of(self._estimate)

    @cached_property
    def _means(self) -> Floats:
        return column_means(self._estimate)

    @cached_property
    def _forecast(self) -> Forecast:
        return Forecast.of(self._estimate)

    @cached_property
    def _description(self) -> Description:
        return Description.of(self._design, self._estimate, self._cells)

    @cached_property
    @numerics()
    def _gaps(self) -> NewGaps | None:
        if not isinstance(self._model, Estimate):  # one that was saved with it has it already
            return None
        return NewGaps.of(self._design, self._used)

    @property
    def _used(self) -> Stored:
        """x with the screen's stand-ins."""
        data = self._estimate.data
        return self._design.x if data.given is None else data.x

    @cached_property
    @numerics()
    def _cells(self) -> pd.DataFrame:
        return replaced_cells(self._design, self._call.source, self._used)

    @property
    def _as_used(self) -> tuple[Design, Source | None]:
        design, source = replace(self._design, x=self._used), self._call.source
        return design, source and source_as_used(design, source, self._cells)

    def _rows(self, newdata: Any, columns: Ints, offset: Any, **how: Any) -> NewRows:
        if newdata is None:
            return rows_of(replace(self._design, x=self._used), None, columns, offset, False)
        has_offset = self._model.has_offset
        return rows_of(self._design, newdata, columns, offset, has_offset, gaps=self._gaps, **how)

    def _state(self) -> dict[str, Any]:
        has_rows = isinstance(self._model, Estimate)
        return super()._state() if has_rows else self._state_without_rows()

    def _state_without_rows(self) -> dict[str, Any]:
        refused = {"interval", "forecast"} & self.family.refusals.keys()
        return {
            "call": self._call.without_rows(),
            "design": self._design.without_rows(),
            "model": self._model.without_rows(),
            "sandwich": self._sandwich.without_rows(),
            "term_tests": self._term_tests if self._sandwich.has_matrix else {},
            "goodness": self._goodness,
            "means": self._means,
            "forecast": None if refused else self._forecast.without_rows(),
            "description": self._description,
            "gaps": self._gaps,
        }

    def _wald(self, kind: str, cluster: Any) -> Wald:
        if kind == "sandwich" and cluster is None:
            return self._sandwich
        return intervals_of(self._clustered(cluster), kind, self._asymptotic)

    def _clustered(self, cluster: Any) -> Estimate:
        """The estimate, with these clusters in place of its own."""
        estimate = self._estimate
        if cluster is None:
            return estimate
        codes = cluster_codes(self._design, self._call.frame(self._design), cluster)
        return replace(estimate, data=replace(estimate.data, clusters=codes))

    def _numbers(self, parm: Any) -> Ints:
        return self._model.selected if parm is None else named_columns(self._design, parm)

    def _prior(self, newdata: Any, rows: NewRows, weights: Any) -> Floats:
        return prior_weights(
            self._design, newdata, rows, weights, self._call.options.get("weights")
        )

    def _by_name(self, coef: Solution, name: str) -> pd.Series:
        values, names = coef.dense(len(self._names))[..., self._first :], self._names[self._first :]
        if (classes := self.family.classes) is not None:
            return pd.DataFrame(classes.of(values).T, names, list(classes.labels))
        return pd.Series(values, names, name=name)

    def _by_row(self, values: Floats, name: str) -> pd.Series:
        if (classes := self.family.classes) is not None and values.ndim > 1:
            return pd.DataFrame(values.T, self._design.index, list(classes.labels))
        return pd.Series(values, self._design.index, name=name, copy=True)


def fitted(call: Call) -> Fit:
    """Run the pipeline, and warn of what is wrong with its result."""
    with numerics():
        design, options, estimate = pipeline.fit(call)
        messages = concerns(design, estimate)
    for message in messages:
        warn(message)
    return Fit(call.made(design), design, options, estimate)


def loaded(path: str | PathLike[str]) -> Fit:
    fit = Fit.__new__(Fit)
    with archive.reading(path) as plain:
        fit._take(record.decoded(plain))
        repr(fit)  # touches every part
    return fit
