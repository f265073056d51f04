"""The terms of a formula side by side, in the storage that suits them."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from scipy.sparse import csc_array, hstack

from robfit.arrays import Bools, Floats, Ints
from robfit.design.coding import Coding, entries_a_row, term_column, term_entries, with_gaps
from robfit.design.values import Value
from robfit.sizes import require_size
from robfit.sparsity import Stored, is_sparse, stored


def assembled(
    rows: int,
    terms: Ints,
    within: Ints,
    codings: Mapping[int, Sequence[Coding]],
    values: Mapping[int, Value],
    copy_plain: Callable[[Floats, Ints], None],
    incomplete: Bools | None = None,
) -> Stored:
    """Columns that are given by their terms, and their places within those.

    `copy_plain` writes the columns of the terms without a coding to some rows of an array. The
    others are NaN in the `incomplete` rows.
    """
    coded = np.isin(terms, list(codings))
    plain, used = np.flatnonzero(~coded), np.unique(terms[coded]).tolist()
    entries = rows * (len(plain) + sum(entries_a_row(codings[term], values) for term in used))
    incomplete = np.zeros(rows, dtype=bool) if incomplete is None else incomplete
    if not is_sparse(rows, len(terms), entries):
        require_size(rows, len(terms))
        x = np.empty((len(terms), rows))
        copy_plain(x, plain)
        for place in np.flatnonzero(coded).tolist():
            x[place] = term_column(codings[terms[place]], values, within[place])
        x[np.ix_(coded, incomplete)] = np.nan
        return stored(x.T)
    require_size(rows, len(terms), entries)
    copy_plain(x := np.empty((len(plain), rows)), np.arange(len(plain)))
    places = [np.flatnonzero(terms == term) for term in used]
    parts = (
        with_gaps(term_entries(codings[term], values, rows)[:, within[own]], incomplete)
        for term, own in zip(used, places, strict=True)
    )
    order = np.argsort(np.concatenate([plain, *places]))
    return stored(hstack([csc_array(x.T), *parts], "csc")[:, order])
