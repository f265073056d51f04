"""The variables behind the selected columns, so that they can be set to other values."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from robfit.arrays import Floats, Ints
from robfit.design import Design
from robfit.design.encoder import FormulaEncoder
from robfit.design.source import Source
from robfit.design.tree import Node
from robfit.design.values import Factor, Matrix, Value, take
from robfit.sparsity import column, dense

_OFFSET = "(offset)"
_MOST_LEVELS = 30  # a number with more values is not taken for a factor, even under cut()


@dataclass(frozen=True)
class Predictors:
    """A column that comes from a matrix, not from variables, is a variable itself."""

    design: Design
    columns: Ints  # of the design
    coded: Ints  # the places among them of those that the encoder builds
    frame: pd.DataFrame  # the rows of the fit, with the variables of the offset too
    terms: list[tuple[list[str], Ints]]  # each term's variables, and its places among the columns
    factors: set[str]

    @classmethod
    def of(cls, design: Design, source: Source, columns: Ints) -> Self:
        encoder = design.encoder if isinstance(design.encoder, FormulaEncoder) else None
        values, coded, factors = dict[str, Any](), [], set()
        terms: list[tuple[list[str], Ints]] = []
        for term in np.unique(design.term_of[columns]):
            places = np.flatnonzero(design.term_of[columns] == term)
            numbers = [each.variable for each in encoder.codings.get(term, ())] if encoder else []
            nodes = [encoder.variables[number] for number in numbers if encoder]
            found = variables_of(design, source, nodes)
            if encoder and found and all(np.ndim(value) == 1 for value in found.values()):
                values |= found
                terms.append((list(found), places))
                coded += places.tolist()
                labelled = (encoder.variables[n] for n in numbers if n in encoder.levels)
                factors |= {name for node in labelled for name in node.names() if name in found}
            else:
                values |= {design.names[j]: column(design.x, j) for j in columns[places]}
                terms += [([design.names[columns[j]]], np.array([j])) for j in places]
        values |= variables_of(design, source, encoder.offsets if encoder else [])
        frame = pd.DataFrame(values, pd.RangeIndex(len(design.y)))
        numeric = set(frame.select_dtypes("number"))
        factors = {name for name in factors if frame[name].nunique() <= _MOST_LEVELS}
        factors |= set(frame) - numeric
        written = encoder.encode(frame, columns[:0]).offset if encoder and encoder.offsets else 0
        if not np.allclose(design.offset, written, rtol=1e-12, atol=0):  # some was given as numbers
            frame[_OFFSET] = design.offset - written
        return cls(design, columns, np.array(coded, dtype=int), frame, terms, factors)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for names, _ in self.terms for name in names))

    def encode(self, frame: pd.DataFrame) -> tuple[Floats, Floats]:
        """The selected columns and the offset at these values of the variables."""
        x = np.empty((len(frame), len(self.columns)))
        offset: Floats = np.zeros(len(frame))
        plain = np.delete(np.arange(len(self.columns)), self.coded)
        x[:, plain] = frame[self.design.names[self.columns[plain]]]
        if self.design.formula is not None:
            rows = self.design.encoder.encode(frame, self.columns[self.coded])
            x[:, self.coded], offset = dense(rows.x), rows.offset
        return x, offset + (frame[_OFFSET].to_numpy() if _OFFSET in self.frame else 0)


def variables_of(design: Design, source: Source, nodes: list[Node]) -> dict[str, Any]:
    """The values, in the rows of the fit, of the variables that parts of its formula name."""
    found, encoder = dict[str, Any](), design.encoder
    for name in (name for node in nodes for name in node.names()):
        assert isinstance(encoder, FormulaEncoder)
        value = source.values.get(name, encoder.memory.outside.get(name))
        if value is not None:
            found[name] = _array(take(value, design.positions))
        elif name in encoder.data_names:
            term = np.argmax(encoder.source_of == encoder.data_names.get_loc(name))
            found[name] = column(design.x, int(np.searchsorted(design.term_of, term)))
    return found


def _array(value: Value) -> Any:
    if not isinstance(value, Factor):
        return value.values.T if isinstance(value, Matrix) else value
    value = value.used()
    if value.kind == "logical" and value.codes.min() >= 0:
        return value.codes == 1
    return pd.Categorical.from_codes(value.codes, list(value.levels), value.kind == "ordered")
