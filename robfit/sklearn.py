"""Estimators for scikit-learn's pipelines and searches. They wrap `robfit.fit_matrix`."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from scipy.special import softmax

from robfit.api import fit_matrix
from robfit.arrays import Floats
from robfit.design.frames import as_column, is_frame
from robfit.design.table import as_frame
from robfit.errors import InputError, require, require_number
from robfit.extras import needing
from robfit.objective.coupled import Multinomial
from robfit.objective.glm import Binomial
from robfit.parallel import Progress, numerics
from robfit.storage import format_1

with needing("scikit-learn", "sklearn"):
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import check_array, check_random_state
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data

__all__ = ["RobustClassifier", "RobustRegressor"]

format_1.supply_classes()  # an estimator's pickle names its options' classes before its fit

_ACCEPTED = {"accept_sparse": ["csr", "csc"], "dtype": np.float64, "ensure_all_finite": "allow-nan"}


def _seed(state: Any) -> int:
    if state is None or isinstance(state, np.random.RandomState):
        return check_random_state(state).randint(2**31 - 1)
    require_number("random_state", state, ends="[)", whole=True)
    return int(state)


def _readable(given: Any) -> Any:
    """A frame or a column of any library as pandas', which scikit-learn reads by name."""
    return as_frame(given, "X") if is_frame(given) else as_column(given)


def _checked_weights(given: Any) -> Floats | None:
    """By position, as scikit-learn has it, even if they carry an index.

    Boosting gives weights that sum to 1: weights that average less than 1 are scaled up to that.
    """
    if given is None:
        return None
    weights = check_array(
        as_column(given), ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if not weights.any():
        raise InputError("Every sample_weight is zero: give some rows a positive weight.")
    return weights / min(weights[weights != 0].mean(), 1.0) if weights.min() >= 0 else weights


class _Robust(BaseEstimator):
    limits: Any = None  # for a pickle that is older than the parameter

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _fit(self, given: Any, X: Any, y: Any, weights: Any, options: dict[str, Any]) -> Floats:
        """The intercept, then the slopes. X is `given` as scikit-learn has checked it."""
        if isinstance(given, pd.DataFrame) or hasattr(self, "feature_names_in_"):
            index = given.index if isinstance(given, pd.DataFrame) else None
            names = getattr(self, "feature_names_in_", None)
            X = X if issparse(X) else pd.DataFrame(X, index, names, copy=False)
        seed, intercept = _seed(options.pop("random_state")), options.pop("fit_intercept")
        require(isinstance(intercept, bool | np.bool_), "fit_intercept", intercept, "True or False")
        weights = _checked_weights(weights)
        options["na_action"] = "fill"  # so that every new row has a prediction
        self.fit_ = fit_matrix(X, y, frequencies=weights, intercept=intercept, seed=seed, **options)
        self.lam_ = self.fit_.lam
        coef = self.fit_.coef.to_numpy().T
        return coef.copy() if intercept else np.insert(coef, 0, 0.0, axis=-1)

    def _eta(self, X: Any) -> Floats:
        check_is_fitted(self, "coef_")
        X = validate_data(self, _readable(X), reset=False, **_ACCEPTED)
        eta = X @ np.atleast_2d(self.coef_).T + self.intercept_
        if (gaps := np.isnan(eta).any(axis=1)).any():
            filled = self.fit_.predict(X[gaps], type="link").to_numpy().reshape(gaps.sum(), -1)
            eta[gaps] = filled if filled.shape[1] == eta.shape[1] else np.diff(filled)
        return eta[:, 0] if eta.shape[1] == 1 else eta

    @numerics()
    def _mean(self, eta: Floats) -> Floats:
        return self.fit_.family.mean(eta)


class RobustRegressor(RegressorMixin, _Robust):
    """Robust penalized regression, which chooses its own lambda and selects features.

    Parameters
    ----------
    loss, penalty, lam, relax, leverage, scale, standardize, l1_bound, n_jobs, progress
        As for `robfit.fit`, with the same defaults.
    family : str or family, default "gaussian"
        "gaussian", "poisson", "negbin", "quasipoisson", "gamma" or "tweedie".
    unpenalized, penalty_factor, limits
        As for `robfit.fit`. Features without names are called x1, x2 and so on.
    fit_intercept : bool, default True
    random_state : int, RandomState or None, default 0
        A number is the `seed` of `robfit.fit`.

    Attributes
    ----------
    coef_ : ndarray of shape (features,)
    intercept_, lam_ : float
    fit_ : Fit
        The whole result, with its summary, intervals, outliers and plots.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> import robfit
    >>> stars = robfit.datasets.load("starsCYG")
    >>> model = robfit.sklearn.RobustRegressor(penalty="none")
    >>> model.fit(stars[["log.Te"]], stars["log.light"]).coef_.round(2)
    array([2.25])
    >>> model.fit_.outliers().index.tolist()
    [10, 19, 29, 33]
    """

    def __init__(
        self,
        *,
        loss: Any = "auto",
        penalty: Any = "auto",
        family: Any = "gaussian",
        lam: Any = None,
        relax: bool | None = None,
        leverage: Any = None,
        scale: float | None = None,
        standardize: bool = True,
        unpenalized: Any = None,
        penalty_factor: Mapping[str, float] | None = None,
        l1_bound: float | None = None,
        limits: Any = None,
        fit_intercept: bool = True,
        random_state: Any = 0,
        n_jobs: int = 1,
        progress: Progress = "auto",
    ) -> None:
        self.loss, self.penalty, self.family, self.scale = loss, penalty, family, scale
        self.lam, self.relax, self.leverage, self.l1_bound = lam, relax, leverage, l1_bound
        self.unpenalized, self.penalty_factor, self.limits = unpenalized, penalty_factor, limits
        self.standardize, self.fit_intercept = standardize, fit_intercept
        self.random_state, self.n_jobs, self.progress = random_state, n_jobs, progress

    def fit(self, X: Any, y: Any, sample_weight: Any = None, cluster: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (rows, features)
        y : array of shape (rows,)
        sample_weight : array of shape (rows,), optional
            The `frequencies` of `robfit.fit`: a row of weight 2 counts as two rows.
        cluster : array of shape (rows,) or (rows, 2), optional
            As for `robfit.fit`.

        Returns
        -------
        RobustRegressor

        Examples
        --------
        >>> import robfit
        >>> X = robfit.datasets.load("stackloss")
        >>> y = X.pop("stack.loss")
        >>> robfit.sklearn.RobustRegressor().fit(X, y).fit_.support
        ['Air.Flow', 'Water.Temp']
        """
        X, y = _readable(X), _readable(y)
        checked, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=2, **_ACCEPTED)
        coef = self._fit(
            X,
            checked,
            y,
            sample_weight,
            self.get_params(deep=False) | {"cluster": as_column(cluster)},
        )
        self.intercept_, self.coef_ = float(coef[0]), coef[1:]
        return self

    def predict(self, X: Any) -> Floats:
        """The mean of the response at each row of X.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (rows, features)

        Examples
        --------
        >>> import robfit
        >>> stars = robfit.datasets.load("starsCYG").to_numpy()
        >>> model = robfit.sklearn.RobustRegressor(penalty="none").fit(stars[:, :1], stars[:, 1])
        >>> model.predict([[4.4]]).round(1)
        array([4.9])
        """
        return self._mean(self._eta(X))


class RobustClassifier(ClassifierMixin, _Robust):
    """Robust penalized logistic regression; with more than two classes, the multinomial model.

    Parameters
    ----------
    loss, penalty, lam, relax, leverage, standardize, l1_bound, n_jobs, progress
        As for `robfit.fit`, with the same defaults.
    link : str, default "logit"
        As for `robfit.Binomial`. More than two classes take only the logit link.
    unpenalized, penalty_factor, limits, fit_intercept, random_state
        As for `RobustRegressor`.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        Of two, the second is the event.
    coef_ : ndarray of shape (1, features), or (classes, features) for more than two
    intercept_ : ndarray of shape (1,) or (classes,)
    lam_, fit_, n_features_in_, feature_names_in_
        As for `RobustRegressor`.

    Examples
    --------
    >>> import robfit
    >>> X = robfit.datasets.load("foodstamp")[["income", "participation"]]
    >>> y = X.pop("participation")
    >>> robfit.sklearn.RobustClassifier(penalty="none").fit(X, y).coef_.shape
    (1, 1)
    """

    def __init__(
        self,
        *,
        loss: Any = "auto",
        penalty: Any = "auto",
        link: str = "logit",
        lam: Any = None,
        relax: bool | None = None,
        leverage: Any = None,
        standardize: bool = True,
        unpenalized: Any = None,
        penalty_factor: Mapping[str, float] | None = None,
        l1_bound: float | None = None,
        limits: Any = None,
        fit_intercept: bool = True,
        random_state: Any = 0,
        n_jobs: int = 1,
        progress: Progress = "auto",
    ) -> None:
        self.loss, self.penalty, self.link = loss, penalty, link
        self.lam, self.relax, self.leverage, self.l1_bound = lam, relax, leverage, l1_bound
        self.unpenalized, self.penalty_factor, self.limits = unpenalized, penalty_factor, limits
        self.standardize, self.fit_intercept = standardize, fit_intercept
        self.random_state, self.n_jobs, self.progress = random_state, n_jobs, progress

    def fit(self, X: Any, y: Any, sample_weight: Any = None, cluster: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (rows, features)
        y : array of shape (rows,)
            The labels.
        sample_weight : array of shape (rows,), optional
            What each row's loss counts for. 0 deletes the row.
        cluster : array of shape (rows,) or (rows, 2), optional
            As for `robfit.fit`.

        Returns
        -------
        RobustClassifier

        Examples
        --------
        >>> import robfit
        >>> X, y = [[1], [2], [3], [4], [5], [6]], ["no", "no", "yes", "no", "yes", "yes"]
        >>> robfit.sklearn.RobustClassifier(penalty="none").fit(X, y).classes_.tolist()
        ['no', 'yes']
        """
        X, y = _readable(X), _readable(y)
        checked, y = validate_data(self, X, y, ensure_min_samples=2, **_ACCEPTED)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        options = self.get_params(deep=False) | {"cluster": as_column(cluster)}
        options["family"] = Binomial(link=(link := options.pop("link")))
        if len(classes) > 2:
            require(
                options["family"].link == "logit", "link", link, '"logit" for more than two classes'
            )
            options["family"] = Multinomial()
        labels = pd.Categorical.from_codes(codes, classes)
        coef = np.atleast_2d(self._fit(X, checked, labels, sample_weight, options))
        if (fitted := self.fit_.family.classes) is not None:  # without those of weight 0
            classes = classes[pd.Index(classes).get_indexer(fitted.labels)]
            coef = np.diff(coef, axis=0) if len(classes) == 2 else coef
        self.classes_, self.intercept_, self.coef_ = classes, coef[:, 0], coef[:, 1:]
        return self

    def decision_function(self, X: Any) -> Floats:
        """The linear predictor, less its value at even odds: positive for the second class.

        With more than two classes, each has a column.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (rows, features)

        Examples
        --------
        >>> import robfit
        >>> X, y = [[1], [2], [3], [4], [5], [6]], [0, 0, 1, 0, 1, 1]
        >>> model = robfit.sklearn.RobustClassifier(penalty="none").fit(X, y)
        >>> model.decision_function([[1], [6]]) > 0
        array([False,  True])
        """
        eta = self._eta(X)
        return (
            eta if eta.ndim > 1 else eta - self.fit_.family.initial_eta(np.array([0.5]), np.ones(1))
        )

    def predict_proba(self, X: Any) -> Floats:
        """For each row of X, the probability of each of `classes_`.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (rows, features)

        Examples
        --------
        >>> import robfit
        >>> X, y = [[1], [2], [3], [4], [5], [6]], [0, 0, 1, 0, 1, 1]
        >>> model = robfit.sklearn.RobustClassifier(penalty="none").fit(X, y)
        >>> model.predict_proba([[3.5]]).round(2)
        array([[0.5, 0.5]])
        """
        if (eta := self._eta(X)).ndim > 1:
            return softmax(eta, axis=1)
        event = self._mean(eta)
        return np.column_stack([1 - event, event])

    def predict(self, X: Any) -> np.ndarray:
        """For each row of X, the likeliest class.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (rows, features)

        Examples
        --------
        >>> import robfit
        >>> X, y = [[1], [2], [3], [4], [5], [6]], ["no", "no", "yes", "no", "yes", "yes"]
        >>> robfit.sklearn.RobustClassifier(penalty="none").fit(X, y).predict([[1], [6]]).tolist()
        ['no', 'yes']
        """
        eta = self.decision_function(X)
        return self.classes_[eta.argmax(axis=1) if eta.ndim > 1 else (eta > 0).astype(int)]
