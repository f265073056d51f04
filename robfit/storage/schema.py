"""The kinds of entry that a record may hold, by the names under which they are stored.

A class may move or be renamed freely. Its stored name and the names of its fields are the format:
a new field needs a default, and any other change needs a migration.
"""

from dataclasses import fields, is_dataclass
from typing import Any

from robfit.call import Call
from robfit.design.coding import Coding
from robfit.design.encoder import FormulaEncoder
from robfit.design.evaluate import Memory
from robfit.design.grouping import Grouping
from robfit.design.layout import Layout
from robfit.design.matrix import MatrixEncoder
from robfit.design.record import Design
from robfit.design.source import Source
from robfit.design.tree import Node
from robfit.design.values import Factor, Matrix
from robfit.estimate.assessment import Assessment
from robfit.estimate.record import Estimate, Model
from robfit.inference.basis import Basis
from robfit.inference.covariance import Wald
from robfit.inference.goodness import Goodness
from robfit.inference.posterior import WidePosterior
from robfit.inference.prediction import Forecast
from robfit.inference.satterthwaite import Law
from robfit.matrix.columns import Standardization
from robfit.matrix.groups import Groups
from robfit.matrix.solution import Solution
from robfit.model.data import Data
from robfit.model.settings import Settings
from robfit.model.spread import Spread
from robfit.objective.coupled import TwoClasses
from robfit.objective.coupled.baseline import Baseline
from robfit.objective.glm.shapes import AmountShape, CountShape, Trend
from robfit.objective.glm.surprise import Surprise
from robfit.objective.leverage import Limit, Norm, WeighedSample, Weigher
from robfit.objective.losses import TailWeighted
from robfit.objective.sample import Sample
from robfit.objective.scatter import Distance
from robfit.objective.trimmed import Cut
from robfit.options import FAMILIES, LEVERAGES, LOSSES, PENALTIES, RULES, Options
from robfit.report.describe import Description
from robfit.screen.filler import Filler
from robfit.screen.new_rows import NewGaps
from robfit.screen.normal import FactorNormal, FullNormal
from robfit.solvers.shrinkage import Bound, Shrinkage
from robfit.tuning.automatic import Automatic, ByEvidence
from robfit.tuning.rules import Fixed, Trace

_OPTIONS: dict[str, dict[str, Any]] = {
    "loss": LOSSES,
    "penalty": {name: kind for name, kind in PENALTIES.items() if name != "auto"},
    "family": FAMILIES,
    "leverage": LEVERAGES,
    "lam": RULES | {"given": Fixed, "auto": Automatic, "evidence": ByEvidence},
}
KINDS: dict[str, Any] = {
    "call": Call,
    "source columns": Source,
    "options": Options,
    "settings": Settings,
    "design": Design,
    "formula encoding": FormulaEncoder,
    "matrix encoding": MatrixEncoder,
    "contrasts": Coding,
    "fixed effects": Grouping,
    "groups": Groups,
    "formula state": Memory,
    "expression": Node,
    "factor": Factor,
    "matrix": Matrix,
    "model": Model,
    "estimate": Estimate,
    "data": Data,
    "column layout": Layout,
    "filler": Filler,
    "gaps of new rows": NewGaps,
    "normal law": FullNormal,
    "factor law": FactorNormal,
    "rows": Sample,
    "rows with leverage weights": WeighedSample,
    "leverage rule": Weigher,
    "leverage limit": Limit,
    "norm": Norm,
    "robust distance": Distance,
    "trimming": Cut,
    "spread": Spread,
    "tail-weighted loss": TailWeighted,
    "tail weights": Surprise,
    "law of counts": CountShape,
    "law of amounts": AmountShape,
    "trend": Trend,
    "two classes": TwoClasses,
    "baseline hazard": Baseline,
    "assessment": Assessment,
    "coefficients": Solution,
    "standardization": Standardization,
    "penalty tables": Shrinkage,
    "l1 bound": Bound,
    "path": Trace,
    "basis": Basis,
    "covariance": Wald,
    "posterior covariance": WidePosterior,
    "t references": Law,
    "fit statistics": Goodness,
    "prediction errors": Forecast,
    "summary text": Description,
} | {f"{option}={name}": kind for option, table in _OPTIONS.items() for name, kind in table.items()}
NAMES = {kind: name for name, kind in reversed(KINDS.items())}


def stored_fields(kind: Any) -> list[str]:
    """Those from which the class's constructor makes an equal object."""
    if is_dataclass(kind):
        return [field.name for field in fields(kind) if field.metadata.get("stored", True)]
    return list(kind._fields)
