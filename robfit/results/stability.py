"""The result of stability selection."""

lazy from matplotlib.axes import Axes

from robfit.resampling.stability import Frequencies
lazy from robfit.report import plots

_SHOWN = 10


class Stability(Frequencies):
    """How often each penalized term is selected in half of the rows.

    Attributes
    ----------
    frequencies : Series
        The share of half-samples that select each term, in the design's order.
    threshold : float
        The frequency that a term must reach.
    bound : float
        The expected number of false selections is at most this.
    terms : int
        How many terms each half-sample selects.
    subsamples : int
        The number of half-samples.

    Examples
    --------
    >>> import robfit
    >>> m = robfit.fit("stack.loss ~ .", robfit.datasets.load("stackloss"))
    >>> m.stability(subsamples=20).frequencies.idxmax()
    'Air.Flow'
    """

    def plot(self, ax: Axes | None = None, *, labels: int | None = None) -> Axes:
        """Plot the highest frequencies against the threshold.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. The default is a new figure.
        labels : int, optional
            How many terms to show: by default the selected ones and a few more.

        Returns
        -------
        Axes

        Examples
        --------
        >>> import robfit
        >>> m = robfit.fit("stack.loss ~ .", robfit.datasets.load("stackloss"))
        >>> m.stability(subsamples=20).plot().get_yticklabels()[0].get_text()
        'Air.Flow'
        """
        return plots.plot_stability(self, ax, plots.Style(labels))

    def __repr__(self) -> str:
        count = len(self.selected)
        shown = self._ranked().iloc[: max(_SHOWN, count + 3)]
        width = max(map(len, shown.index))
        lines = [
            f"Stability selection: {self.subsamples} half-samples, each selecting {self.terms} "
            f"of {len(self.frequencies)} terms",
            f"{count} selected (*) at a frequency of {self.threshold:.3g} or more; "
            f"expected false selections at most {self.bound:.3g}",
            "",
        ]
        for rank, (name, frequency) in enumerate(shown.items()):
            lines.append(f"{name:<{width}}  {frequency:.2f}{' *' * (rank < count)}")
        rest = len(self.frequencies) - len(shown)
        return "\n".join(lines + [f"... and {rest} more"] * bool(rest))
