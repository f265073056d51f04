"""Public data sets that ship with robfit."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd

from robfit.errors import one_of

__all__ = ["listing", "load"]

_PACKAGE = Path(__file__).parent
_FOLDER = _PACKAGE / "_data" if (_PACKAGE / "_data").is_dir() else _PACKAGE.parent / "datasets"

# R's level order, where it is not alphabetical.
_LEVELS: dict[str, dict[str, list]] = {
    "possumDiv": {"eucalyptus": ["regnans", "delegatensis", "nitens"]},
    "CrohnD": {"sex": ["M", "F"], "treat": ["placebo", "d1", "d2"]},
    "pbc": {"sex": ["m", "f"]},
    "Insurance": {
        "District": [1, 2, 3, 4],
        "Group": ["<1l", "1-1.5l", "1.5-2l", ">2l"],
        "Age": ["<25", "25-29", "30-35", ">35"],
    },
}


def listing() -> pd.DataFrame:
    """List the shipped data sets.

    Returns
    -------
    DataFrame
        A row for each name, with its size, description, source, credit and licence.

    Examples
    --------
    >>> import robfit
    >>> robfit.datasets.listing().loc[["hbk", "nci60"], "rows"].tolist()
    [75, 59]
    """
    lines = (_FOLDER / "README.md").read_text(encoding="utf-8").splitlines()
    header, *rows = (line[2:-2].split(" | ") for line in lines if line.startswith("| "))
    return (
        pd.DataFrame(rows, columns=header).astype({"rows": int, "columns": int}).set_index("name")
    )


def load(name: str) -> pd.DataFrame:
    """Load a shipped data set.

    Parameters
    ----------
    name : str
        A name from `listing()`, in any letter case.

    Returns
    -------
    DataFrame
        A new frame. Factors are Categoricals with R's level order.

    Examples
    --------
    >>> import robfit
    >>> robfit.datasets.load("stackloss").columns.tolist()
    ['Air.Flow', 'Water.Temp', 'Acid.Conc.', 'stack.loss']
    """
    paths = {path.name.split(".")[0].lower(): path for path in sorted(_FOLDER.glob("*.csv*"))}
    path = paths[one_of("name", name, paths)]
    if path.name == "nci60.csv.gz":  # one block of numbers: far quicker to read and to use
        with gzip.open(path, "rt", encoding="utf-8") as file:
            names = file.readline().strip().split(",")
            return pd.DataFrame(np.loadtxt(file, delimiter=","), columns=names)
    frame = pd.read_csv(path)
    if path.name.startswith("nci60_"):  # labels, not factors
        return frame
    text = frame.select_dtypes(exclude="number")
    levels = {column: sorted(text[column].dropna().unique(), key=str.lower) for column in text}
    levels |= _LEVELS.get(path.stem, {})
    return frame.astype({column: pd.CategoricalDtype(order) for column, order in levels.items()})
