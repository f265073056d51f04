"""How the design's columns rest on the data's variables, which the screen of cells must respect."""

from collections import Counter
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from robfit.arrays import Bools, Floats, Ints
from robfit.design.coding import Coding
from robfit.design.encoder import FormulaEncoder
from robfit.design.record import Design
from robfit.sparsity import Stored, dense


@dataclass(frozen=True)
class Layout:
    tested: Bools  # the numeric columns that alone stand for their variable, but for products
    products: dict[int, tuple[int, ...]]  # an interaction's column -> those that it multiplies
    gaps: bool  # may a cell be NaN?
    unscreened: Ints | None = None  # the columns of a sparse design that are left as they are

    @classmethod
    def of(cls, design: Design) -> Self:
        encoder, tested = design.encoder, np.ones(len(design.names), dtype=bool)
        if not isinstance(encoder, FormulaEncoder) or not encoder.codings:
            return cls(tested, {}, design.fills)
        products = _products(encoder)
        bounds = np.searchsorted(design.term_of, np.arange(len(design.term_names) + 1))
        own = {
            term: names for term, names in sources(encoder).items() if bounds[term] not in products
        }
        uses = Counter(name for names in own.values() for name in names)
        plain = encoder.source_of[design.term_of] >= 0
        tested[plain] = ~encoder.data_names.isin(list(uses))
        for term, (first, *others) in encoder.codings.items():
            numeric = not others and first.variable not in encoder.levels
            single = len(first.names) == 1 or term in design.matrices
            alone = all(uses[n] == 1 and n not in encoder.data_names for n in own.get(term, ()))
            tested[bounds[term] : bounds[term + 1]] = numeric and single and alone
        return cls(tested, products, design.fills)

    @property
    def base(self) -> Ints | slice:
        """The columns that are screened, and are not products."""
        if not self.products and self.unscreened is None:
            return slice(None)
        others = [*self.products, *([] if self.unscreened is None else self.unscreened)]
        return np.delete(np.arange(len(self.tested)), others)

    def cells(self, x: Stored) -> Floats:
        """The base columns of x."""
        return dense(x[:, self.base])

    def multiply(self, x: Floats) -> None:
        """Bring the products up to date, in place."""
        for column, parts in self.products.items():
            rows = np.isfinite(values := x[:, parts].prod(axis=1))
            x[rows, column] = values[rows]

    def slopes(self, x: Stored, coef: Floats, rows: Ints, columns: Ints) -> Floats:
        """The derivative of x @ coef in each of these cells, with the products that it is in."""
        slopes = coef[columns]
        for column, parts in self.products.items():
            for part in parts if coef[column] else ():
                cells, others = columns == part, [each for each in parts if each != part]
                slopes[cells] += coef[column] * dense(x[:, others][rows[cells]]).prod(axis=1)
        return slopes


def sources(encoder: FormulaEncoder) -> dict[int, list[str]]:
    """For each coded term, the names of the variables in it that have a value for each row."""
    constants = {node.value for node in encoder.memory.constants if node.kind == "name"}
    names = {
        number: [name for name in node.names() if name not in constants]
        for number, node in encoder.variables.items()
    }
    return {
        term: list(dict.fromkeys(name for each in parts for name in names[each.variable]))
        for term, parts in encoder.codings.items()
    }


def _products(encoder: FormulaEncoder) -> dict[int, tuple[int, ...]]:
    """Those of the interactions whose every part is also a term, under the same coding."""
    starts = np.searchsorted(encoder.term_of, np.arange(len(encoder.term_names))).tolist()
    plain = np.flatnonzero(encoder.source_of >= 0)
    main = {(p[0].variable, len(p[0].names)): t for t, p in encoder.codings.items() if len(p) == 1}

    def columns(part: Coding) -> range | None:
        node, term = encoder.variables[part.variable], main.get((part.variable, len(part.names)))
        if term is None and node.kind == "name" and node.value in encoder.data_names:
            term = plain[encoder.data_names.get_loc(node.value)]
        return None if term is None else range(starts[term], starts[term] + len(part.names))

    found: dict[int, tuple[int, ...]] = {}
    for term, parts in encoder.codings.items():
        ranges = [each for each in map(columns, parts[::-1]) if each is not None]
        if len(ranges) == len(parts) > 1:
            found |= dict(enumerate(product(*ranges), starts[term]))
    return found
