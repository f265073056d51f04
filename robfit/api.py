"""The functions that users call. `robfit.pipeline` does their work."""

from os import PathLike
from typing import Any

from robfit.call import Call, caller
from robfit.results import Fit, Path
from robfit.results.fit import fitted, loaded
from robfit.results.path import traced


def fit(formula: str, data: Any, **options: Any) -> Fit:
    """Fit a robust penalized regression, choosing the start, the scale and lambda from the data.

    Options are keywords. A string, in any letter case, is short for its object with default
    settings. An unknown option or value is an error.

    Parameters
    ----------
    formula : str
        As in R, such as ``"y ~ . + log(x) + offset(t)"``. It is code, and can use the caller's
        variables and functions.
    data : frame or mapping of arrays
        Of pandas, polars or Arrow. A column may be a matrix.
    loss : str or loss, default "auto"
        "auto" is Tukey's, on a scale that varies from row to row if the data show that it does.
        For a GLM it is the classical loss, on rows that are weighted by their tail
        probability. The smooth losses are "tukey" ("bisquare"), "huber", "welsch",
        "cauchy" and "hampel", or ``Tukey(c=)``, ``Tukey(efficiency=)`` and so on. Others are "lad"
        and ``Quantile(tau)``; "lts" and ``Trimmed(keep=)``; and "classical" ("ls"), which is least
        squares or maximum likelihood.
    penalty : str or penalty, default "auto"
        "auto" is the simplest fit that predicts about as well as the best: SCAD's refit, a refit
        on more terms, or a shrunken fit. It is SCAD if `lam`, `relax`, `l1_bound` or `limits` is
        given, and under the check and trimmed losses. "learned" is the fit under a prior learned
        from the data. The others are
        "scad" ``SCAD(a=, alpha=)``, "mcp" ``MCP(a=, alpha=)``, "lasso", "enet"
        ``ElasticNet(alpha=)`` with one alpha or several, "ridge", "adaptive" (the adaptive lasso)
        or "none".
    family : str or family, default "gaussian"
        "gaussian", "binomial" ``Binomial(link=)``, "poisson" ``Poisson(overdispersion=)``,
        "negbin", "quasipoisson", "quasibinomial", "gamma" or "tweedie" ``Tweedie(power=)``. Each
        of these classes takes ``link=``. "multinomial" ``Multinomial(baseline=)`` is for several
        classes, and "cox" for ``Surv(time, event) ~ x + strata(g)``.
    lam : str, rule or float, default "ebic", or "cv" for ridge
        "ebic" ``EBIC(gamma=)``, "robebic" ``RobEBIC(gamma=)``, "cv" ``CV(folds=, groups=, rule=)``
        or a number, in glmnet's units.
    relax : bool, default True under "ebic" and otherwise False
        Score and return the unpenalized refit on the selected terms, not the penalized solution.
    leverage : str or leverage weights, optional
        "mallows" ``Mallows(b=, B=)``, "hill-ryan" ``HillRyan(b=, B=)`` or "schweppe"
        ``Schweppe(b=, B=)``: give less weight to rows that are far out in the predictors.
    scale : float, optional
        Fix the residual scale instead of estimating it.
    standardize : bool, default True
        False penalizes coefficients in the data's units. Results are always in those units.
    unpenalized : str or list of str, optional
        Terms that are always in the model and never shrunk.
    treatment : str or list of str, optional
        Terms whose effect is the question. They are unpenalized, and so are the terms that predict
        them (double selection).
    penalty_factor : mapping, optional
        From a term's name to the factor on its penalty, used as given. Other terms have 1.
    group_terms : bool, default True
        A factor, polynomial or spline enters or leaves whole. False selects single columns.
    hierarchy : bool, default True
        An interaction is selected only with those of its lower terms that the formula has.
    l1_bound : float, optional
        The side constraint ``sum(abs(beta)) <= l1_bound`` on the penalized coefficients.
    limits : (lower, upper) or mapping, optional
        Limits on every slope, or such pairs by term, with 0 between them; None is no limit. They
        hold in the refit too, and need a smooth loss.
    subset : str or array of bool, optional
        The rows to fit: an expression such as ``'wool == "A"'``, or a mask.
    offset : str or array, optional
        Added to the linear predictor: a column, an expression such as ``"log(t)"``, or numbers.
    cluster : str, array or a pair of them, optional
        The groups of dependent rows. Cross-validation keeps each in one fold.
    weights : str or array, optional
        Prior weights as in R's `lm` and `glm`, or their column's name. 0 deletes the row.
        On two classes their overall size does not matter, unless they are a table's counts.
    frequencies : str or array, optional
        Each row counts as that many copies, which may be fractional.
    na_action : {"auto", "fill", "drop", "raise"}, default "auto"
        What to do with a row that lacks a predictor. "fill" keeps it, with what the rest of the
        row predicts. "auto" drops such rows if they are few, or if there is no penalty and rows
        are plenty, and else fills. A response, weight or offset is never filled.
    seed : int, default 0
        For folds and random subsets. The same call always gives the same answer.
    n_jobs : int, default 1
        Workers for cross-validation and resampling; -1 is every core. The answer is the same.
    progress : bool or "auto", default "auto"
        "auto" shows a bar once work passes about 2 s, in a terminal or notebook.

    Returns
    -------
    Fit

    Raises
    ------
    InputError
        If the formula, the data or an option cannot be used.

    Warns
    -----
    RobfitWarning
        If the solver does not converge, the classes are separated, over a quarter of the rows are
        dropped, a label is spelt in two ways, or a row holds the totals of the others.

    See Also
    --------
    fit_matrix : The same for arrays.
    path : The solutions at many lambdas, with none chosen.

    Examples
    --------
    >>> import robfit
    >>> stars = robfit.datasets.load("starsCYG")
    >>> m = robfit.fit("log.light ~ log.Te", stars, penalty="none")
    >>> m.coef.round(2).to_dict()
    {'(Intercept)': -4.97, 'log.Te': 2.25}
    >>> m.outliers().index.tolist()
    [10, 19, 29, 33]
    """
    return fitted(Call(formula, options, data=data, variables=caller()))


def fit_matrix(X: Any, y: Any, **options: Any) -> Fit:
    """Fit as `fit` does, to a matrix of numbers.

    Parameters
    ----------
    X : array, sparse matrix or DataFrame of shape (rows, columns)
        Without a column for the intercept. Unnamed columns are called x1, x2 and so on.
    y : array of shape (rows,)
        Or (rows, 2), for successes and failures or for times and events.
    offset : array, optional
        Added to the linear predictor.
    intercept : bool, default True
    **options
        Those of `fit`.

    Returns
    -------
    Fit

    Examples
    --------
    >>> import numpy as np, robfit
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((100, 500))
    >>> y = 2 * X[:, 0] - X[:, 6] + rng.standard_normal(100)
    >>> y[:10] += 30
    >>> robfit.fit_matrix(X, y).support
    ['x1', 'x7']
    """
    return fitted(Call(None, options, matrix=True, data=X, y=y))


def path(formula: str, data: Any, **options: Any) -> Path:
    """Trace the penalized solutions along a grid of lambdas, and choose none.

    Parameters
    ----------
    formula, data
        As for `fit`.
    lam : float or array, optional
        The grid. By default it falls from the lambda at which the first term enters.
    **options
        Those of `fit`, but for `relax`.

    Returns
    -------
    Path

    Examples
    --------
    >>> import robfit
    >>> path = robfit.path("stack.loss ~ .", robfit.datasets.load("stackloss"), penalty="lasso")
    >>> path.sizes[[0, -1]]
    array([0, 3])
    """
    return traced(Call(formula, options, data=data, variables=caller()))


def path_matrix(X: Any, y: Any, **options: Any) -> Path:
    """Trace a path as `path` does, for a matrix of numbers.

    Parameters
    ----------
    X, y
        As for `fit_matrix`.
    **options
        Those of `path` and of `fit_matrix`.

    Returns
    -------
    Path

    Examples
    --------
    >>> import numpy as np, robfit
    >>> X = np.random.default_rng(0).standard_normal((50, 3))
    >>> robfit.path_matrix(X, X[:, 0] + np.sin(np.arange(50)), lam=[0.5, 0.1]).coef.columns.tolist()
    ['(Intercept)', 'x1', 'x2', 'x3']
    """
    return traced(Call(None, options, matrix=True, data=X, y=y))


def load(path: str | PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` wrote. The file is plain data, so no code of its own is run.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    Fit

    Raises
    ------
    RobfitError
        If the file is damaged, or in a newer format than this version of robfit reads.

    Examples
    --------
    >>> import robfit, tempfile
    >>> m = robfit.fit("stack.loss ~ .", robfit.datasets.load("stackloss"))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     m.save(f"{folder}/model.robfit")
    ...     robfit.load(f"{folder}/model.robfit").fitted.equals(m.fitted)
    True
    """
    return loaded(path)
