"""The part of a Fit that draws."""

from typing import TYPE_CHECKING, Any

from robfit.parallel import numerics
from robfit.results.examined import Examined

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Plotted(Examined):
    @numerics()
    def plot(
        self,
        kind: str = "overview",
        ax: "Axes | None" = None,
        *,
        labels: int | None = None,
        standardize: bool = True,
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
        ax : matplotlib Axes, optional
            Where to draw. The default is a new figure.
        labels : int, optional
            The most terms or rows to name. The largest coefficients and residuals come first.
        standardize : bool, default True
            Multiply each coefficient by its column's standard deviation, so that sizes compare.
            False keeps the units of `coef`.

        Returns
        -------
        Axes, or the Figure of the overview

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
        from robfit.report import plots

        settings = plots.Settings(labels, standardize)
        return plots.FitPlots(self._names, self._design.index, self._estimate, settings).plot(
            kind, ax
        )
