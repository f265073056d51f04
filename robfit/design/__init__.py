"""From a formula and a frame, or from arrays, to a frozen Design."""

from robfit.design.arguments import clusters_of
from robfit.design.formula import from_formula
from robfit.design.matrix import from_matrix
from robfit.design.record import Design, Encoder, NewRows
from robfit.design.rows import row_values
from robfit.design.update import updated_formula

__all__ = [
    "Design",
    "Encoder",
    "NewRows",
    "clusters_of",
    "from_formula",
    "from_matrix",
    "row_values",
    "updated_formula",
]
