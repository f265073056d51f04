"""A summary as text, HTML, Markdown or LaTeX."""

import html
import re
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from tabulate import tabulate

from robfit.arrays import Floats, Ints
from robfit.report import wording

_WIDTH = 100
_LONGEST_NAME = 48
_GAP = "   "  # between two statements on one line; only plain text keeps it as it is
_ESTIMATES = ("std_error", "estimate", "refit", "debiased", "lower", "upper")
_HEADINGS = {
    "estimate": "Estimate",
    "refit": "Refit",
    "debiased": "Debiased",
    "std_error": "Std. Error",
    "z": "z value",
    "p_value": "Pr(>|z|)",
    "p_adjusted": "Adjusted",
}
_LATEX = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    | {sign: "{" + sign + "}" for sign in "[]*"}
    | {"`": "{\\textasciigrave}", "\\": "{\\textbackslash}", "|": "{\\textbar}"}
    | {"~": "{\\textasciitilde}", "^": "{\\textasciicircum}"}
    | {"<": "{\\textless}", ">": "{\\textgreater}"}
)


class Report(ABC):
    """A table between paragraphs, as text, HTML, Markdown or LaTeX."""

    @abstractmethod
    def _tabulated(self, style: str, escape: Callable[[str], str]) -> str: ...

    @abstractmethod
    def _lines(self) -> tuple[list[str], ...]:
        """The heading, the remarks on the table, and a last paragraph."""

    def _paragraphs(self, escape: Callable[[str], str]) -> list[list[str]]:
        return [[escape(printable(line)) for line in lines] for lines in self._lines()]

    def __str__(self) -> str:
        heading, remarks, findings = self._paragraphs(_wrapped)
        table = self._tabulated("plain", shortened)
        blocks = (heading, [table, *remarks], findings)
        return "\n\n".join(filter(None, ("\n".join(filter(None, block)) for block in blocks)))

    __repr__ = __str__

    def to_html(self) -> str:
        """The table and its notes as an HTML fragment.

        Examples
        --------
        >>> import robfit
        >>> m = robfit.fit("stack.loss ~ .", robfit.datasets.load("stackloss"))
        >>> "<table>" in m.summary().to_html()
        True
        """
        top, *rest = self._paragraphs(_html)
        heading, *notes = (
            f"<p>{'<br>'.join(lines)}</p>" if lines else ""
            for lines in ([*(f"<b>{title}</b>" for title in top[:1]), *top[1:]], *rest)
        )
        body = "\n".join(
            filter(None, [heading, self._tabulated("unsafehtml", html.escape), *notes])
        )
        # The classes keep MathJax from reading dollar signs in names as formulas.
        return f'<div class="tex2jax_ignore mathjax_ignore">\n{body}\n</div>'

    _repr_html_ = to_html

    def to_markdown(self) -> str:
        """The table and its notes as Markdown, with a pipe table.

        Examples
        --------
        >>> import robfit
        >>> m = robfit.fit("stack.loss ~ .", robfit.datasets.load("stackloss"))
        >>> "| Air.Flow " in m.summary().to_markdown()
        True
        """
        heading, *rest = ("  \n".join(lines) for lines in self._paragraphs(_markdown))
        return "\n\n".join(filter(None, [heading, self._tabulated("pipe", _markdown), *rest]))

    def to_latex(self) -> str:
        """The table and its notes as LaTeX that needs no package.

        Examples
        --------
        >>> import robfit
        >>> m = robfit.fit("stack.loss ~ .", robfit.datasets.load("stackloss"))
        >>> "begin{tabular}" in m.summary().to_latex()
        True
        """
        heading, *rest = ("\\\\\n".join(lines) for lines in self._paragraphs(_latex))
        blocks = filter(None, [heading, self._tabulated("latex_raw", _latex), *rest])
        return "\n\n".join(f"\\noindent {block}" for block in blocks)


@dataclass(frozen=True, repr=False, eq=False)
class Summary(Report):
    """What `Fit.summary` returns. It prints as text, and shows as HTML in a notebook.

    Attributes
    ----------
    table : DataFrame
        A row for each coefficient, with the columns `estimate`, `std_error`, `z`, `p_value`,
        `lower` and `upper`. If the tests are not centred on `estimate`, the column `refit` or
        `debiased` has their centre. `z` is the estimate over its standard error, whether its
        reference is normal or t.
    df : Series
        The degrees of freedom of those references; infinite for the normal.

    Examples
    --------
    >>> import robfit
    >>> summary = robfit.fit("stack.loss ~ .", robfit.datasets.load("stackloss")).summary()
    >>> summary.table.columns.tolist()
    ['estimate', 'std_error', 'z', 'p_value', 'lower', 'upper']
    """

    heading: list[str]  # the title, then the settings
    names: pd.Index
    columns: dict[str, Floats]
    level: float
    shown: Ints  # the rows to print
    remarks: list[str]  # on the table
    findings: list[str]  # on the fit and the data
    freedom: Floats  # of each row's t reference
    ratio: str  # what the estimates are, if they are exponentiated

    @property
    def table(self) -> pd.DataFrame:
        """Every coefficient, printed or not, at full precision."""
        return pd.DataFrame(self.columns, self.names)

    @property
    def df(self) -> pd.Series:
        """The degrees of freedom of each coefficient's t reference."""
        return pd.Series(self.freedom, self.names, name="df")

    def _cells(self) -> dict[str, list[str]]:
        """The printed columns by heading, without those that have no value."""
        columns = {name: values[self.shown] for name, values in self.columns.items()}
        alike = [name for name in _ESTIMATES if name in columns]
        cells = dict(zip(alike, wording.estimates([columns[name] for name in alike]), strict=True))
        for name in columns.keys() - cells:
            write = wording.statistic if name == "z" else wording.p_value
            cells[name] = [write(value) for value in columns[name]]
        tail = 50 * (1 - self.level)
        headings = _HEADINGS | {"lower": f"{tail:.6g} %", "upper": f"{100 - tail:.6g} %"}
        headings["estimate"], order = self.ratio or "Estimate", list(columns)
        if np.isfinite(freedom := self.freedom[self.shown]).any():
            headings |= {"z": "t value", "df": "df", "p_value": "Pr(>|t|)"}
            cells["df"] = [wording.number(df, ".1f" if df < 9.95 else ".0f") for df in freedom]
            order.insert(order.index("p_value"), "df")
        return {headings[name]: cells[name] for name in order if any(cells[name])}

    def _tabulated(self, style: str, escape: Callable[[str], str]) -> str:
        if not len(self.shown):
            return ""
        cells = self._cells()
        names = [escape(printable(name)) for name in self.names[self.shown]]
        body = ([escape(cell) if "<" in cell else cell for cell in each] for each in cells.values())
        return tabulated(list(zip(names, *body, strict=True)), ["", *map(escape, cells)], style)

    def _lines(self) -> tuple[list[str], ...]:
        return self.heading, self.remarks, self.findings


def tabulated(rows: Sequence[Sequence[str]], headings: list[str], style: str) -> str:
    aligned = ["left", *["right"] * (len(headings) - 1)]
    return tabulate(rows, headings, style, disable_numparse=True, colalign=aligned)


def printable(text: str) -> str:
    """Line breaks and terminal codes in a user's names are shown, not obeyed."""
    if text.isprintable():
        return text
    return "".join(sign if sign.isprintable() else repr(sign)[1:-1] for sign in text)


def shortened(name: str, longest: int = _LONGEST_NAME) -> str:
    half = longest // 2
    return name if len(name) <= longest else f"{name[: half - 3]}...{name[-half:]}"


def _wrapped(line: str) -> str:
    if len(line) <= _WIDTH:
        return line
    if _GAP in line:
        return "\n".join(map(_wrapped, line.split(_GAP)))
    return "\n".join(textwrap.wrap(line, _WIDTH, subsequent_indent="  ", break_on_hyphens=False))


def _html(line: str) -> str:
    """The parts of a line stay apart, and wrap whole."""
    if _GAP not in line:
        return html.escape(line)
    style = "display: inline-block; margin-right: 1.5em"
    return " ".join(
        f'<span style="{style}">{html.escape(part)}</span>' for part in line.split(_GAP)
    )


def _markdown(text: str) -> str:
    text = re.sub(r"[\\`*_\[\]|~$#^@]", r"\\\g<0>", text)
    return html.escape(text, quote=False).replace(_GAP, " &emsp;")


def _latex(text: str) -> str:
    return text.translate(_LATEX).replace(_GAP, r"\quad{} ")


def strongest(sizes: Floats, terms: Ints, most: int | None) -> Ints:
    """The places of the whole terms with the largest sizes that fit in `most` rows, in order."""
    room, counts = len(sizes) if most is None else most, np.bincount(terms)
    chosen = np.zeros(len(counts), dtype=bool)
    for term in pd.unique(terms[np.argsort(-np.nan_to_num(sizes), kind="stable")]):
        if counts[term] <= room:
            chosen[term], room = True, room - counts[term]
    return np.flatnonzero(chosen[terms])
