"""A fit as the marginaleffects package sees it. Importing this module imports that package."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from robfit.arrays import Floats
from robfit.design.source import Source
from robfit.design.tree import Node
from robfit.design.values import label
from robfit.errors import InputError, require
from robfit.estimate.record import Estimate
from robfit.extras import needing
from robfit.inference.covariance import Wald
from robfit.inference.predictors import Predictors, variables_of
from robfit.report.describe import coefficient_names

with needing("marginaleffects", "effects"):
    import polars as pl
    from marginaleffects.classes import ModelAbstract, ModelVault

_MOST_UNSELECTED = 100  # of a formula with more terms, only the selected variables are passed on
# marginaleffects refuses data with the names of its own columns.
_RESERVED = {"rowid", "type", "group", "term", "contrast", "estimate", "statistic", "std_error"}
_RESERVED |= {"p_value", "s_value", "conf_low", "conf_high"}


class _Factor(pl.Series):
    @property
    def cat(self) -> Any:
        levels = self.dtype
        assert isinstance(levels, pl.Enum)
        return SimpleNamespace(get_categories=lambda: levels.categories)


class _Frame(pl.DataFrame):
    """marginaleffects 0.6 asks a factor for `cat.get_categories()`, which polars 2 has dropped."""

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)
        return _Factor(found) if isinstance(key, str) and found.dtype == pl.Enum else found

    def with_columns(self, *columns: Any, **named: Any) -> _Frame:
        return _Frame(super().with_columns(*columns, **named))


class Margins(ModelAbstract):
    """The refit on the selected terms, on the scale of the response or of the link."""

    def __init__(
        self, predictors: Predictors, source: Source, estimate: Estimate, wald: Wald, link: bool
    ) -> None:
        self._predictors, self._family, self._link = predictors, estimate.family, link
        design, frame = predictors.design, predictors.frame
        if not predictors.names:
            raise InputError("No term is selected, so there are no effects: see summary().")
        for name in sorted(_RESERVED & set(frame)):
            raise InputError(
                f"marginaleffects keeps the name {name!r} for itself: rename that column "
                "and fit again."
            )
        others = _unselected(predictors, source)
        columns = {
            name: _series(name, pd.Series(values))
            for name, values in (others | dict(frame.items())).items()
        }
        response = (
            design.response if design.response not in _RESERVED | set(frame) else "(response)"
        )
        columns[response] = pl.Series(response, estimate.data.sample.y)
        used, self._intercept = np.isin(wald.numbers, wald.basis.numbers), int(design.intercept)
        freedoms = wald.references[1][used]
        self.df_resid = float(np.nanmedian(freedoms)) if np.isfinite(freedoms).any() else np.inf
        vault = ModelVault(
            coef=wald.coef,
            coefnames=coefficient_names(design, wald.numbers).to_numpy(),
            vcov=np.where(np.outer(used, used), wald.covariance, 0),  # the others are held fixed
            formula="~ " + " + ".join(["1", *(f"`{name}`" for name in frame if "`" not in name)]),
            modeldata=_Frame(columns),
            variable_names=[response, *frame],
            variables_type={
                name: _kind(column, name in predictors.factors) for name, column in columns.items()
            },
            package="robfit",
        )
        super().__init__(None, vault)

    def validation(self) -> None:
        """The package's own checks read the formula as Python, and robfit's are R."""
        self.validate_coef()
        self.validate_response_name()

    def find_predictors(self) -> list[str]:
        """Without the variables of the offset."""
        return self._predictors.names

    def get_vcov(self, vcov: Any = True) -> Floats | None:
        require(
            isinstance(vcov, bool),
            "vcov",
            vcov,
            "True or False, and kind= or cluster= to margins()",
        )
        return self.vault.vcov if vcov else None

    def get_exog(self, newdata: pl.DataFrame) -> Floats:
        """The offset, and then a column for each coefficient."""
        known = self._predictors.frame
        for name in (name for name in known if name not in newdata.columns):
            raise InputError(f"newdata has no column {name!r}, which the model needs: add it.")
        frame = pd.DataFrame(
            {name: newdata[name].to_numpy() for name in known}, range(len(newdata))
        )
        x, offset = self._predictors.encode(frame)
        return np.column_stack([offset, np.ones((len(x), self._intercept)), x])

    def get_predict(self, params: Floats, newdata: Any) -> pl.DataFrame:
        exog = newdata if isinstance(newdata, np.ndarray) else self.get_exog(newdata)
        eta = exog[:, 0] + exog[:, 1:] @ params
        rows = np.arange(len(eta), dtype=np.int32)
        return pl.DataFrame(
            {"rowid": rows, "estimate": eta if self._link else self._family.mean(eta)}
        )

    def __repr__(self) -> str:
        return f"<robfit fit for marginaleffects: {', '.join(self._predictors.names)}>"


def _unselected(predictors: Predictors, source: Source) -> dict[str, Any]:
    """The formula's other variables, by which results may be grouped."""
    design = predictors.design
    if design.formula is None or len(design.term_names) > _MOST_UNSELECTED:
        return {}
    names = [name for name in (*source.values, *design.term_names) if name not in _RESERVED]
    found = variables_of(design, source, [Node("name", name) for name in names])
    return {name: values for name, values in found.items() if np.ndim(values) == 1}


def _series(name: str, values: pd.Series) -> pl.Series:
    if not isinstance(values.dtype, pd.CategoricalDtype):
        return pl.Series(name, values.to_numpy())
    labels = [label(level) for level in values.cat.categories]
    return pl.Series(name, [*labels, None], pl.Enum(labels)).gather(values.cat.codes.to_numpy())


def _kind(column: pl.Series, factor: bool) -> str:
    """In the package's words."""
    if column.dtype == pl.Boolean:
        return "boolean"
    if factor or not column.dtype.is_numeric():
        return "character"
    return "binary" if np.isin(column.to_numpy(), (0, 1)).all() else "numeric"
