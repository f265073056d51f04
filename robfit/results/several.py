"""What takes several fits."""

from typing import Any

from robfit.errors import require
from robfit.parallel import numerics
from robfit.report.comparison import Comparison, side_by_side
from robfit.results.arguments import check_table_options, fit_names
from robfit.results.fit import Fit


def compare(
    *fits: Fit,
    names: list[str] | None = None,
    cluster: Any = None,
    exponentiate: bool = False,
    max_rows: int | None = 40,
) -> Comparison:
    """Put fits side by side: their estimates with standard errors, and how well they fit.

    Parameters
    ----------
    *fits : Fit
    names : list of str, optional
        The headings of their columns; by default (1), (2) and so on.
    cluster, exponentiate, max_rows
        As for `Fit.summary`.

    Returns
    -------
    Comparison
        It has `to_html()`, `to_markdown()` and `to_latex()`.

    Examples
    --------
    >>> import robfit
    >>> full = robfit.fit("stack.loss ~ .", robfit.datasets.load("stackloss"), penalty="none")
    >>> both = robfit.compare(full.update(". ~ Air.Flow"), full, names=["Air", "All"])
    >>> str(both).split()[:3]
    ['Air', 'All', '(Intercept)']
    """
    require(fits and all(isinstance(fit, Fit) for fit in fits), "fits", fits, "compare(a, b, ...)")
    check_table_options(exponentiate, max_rows)
    columns = dict(
        zip(fit_names(names, len(fits)), (fit._column(cluster) for fit in fits), strict=True)
    )
    with numerics():
        return side_by_side(columns, exponentiate, max_rows)
