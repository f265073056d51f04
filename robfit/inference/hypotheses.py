"""Linear hypotheses on the coefficients: those that the user writes, and a smaller model."""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse
lazy from formulaic.errors import FormulaicError
lazy from formulaic.utils.constraints import LinearConstraints

from robfit.arrays import Floats
from robfit.errors import InputError, require, suggestion
from robfit.estimate.record import Estimate
from robfit.inference.basis import Basis
from robfit.inference.covariance import Wald
from robfit.inference.significance import JointTests, f_test
from robfit.objective.families import Family
from robfit.sparsity import Stored, dense

_SPANNED = 1e-7  # the share of a column that rounding leaves
_SUMS = 8  # that each row of a sparse design enters, so that no two rare ones are confounded
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_EXAMPLE = 'text such as "a = b, c = 0"'


def linear_test(wald: Wald, names: pd.Index, family: Family, hypothesis: Any) -> dict[str, float]:
    """`names` are by column of a Solution."""
    contrasts, values = _parsed(hypothesis, family.named(names[wald.numbers]).tolist(), names)
    if np.linalg.matrix_rank(contrasts) < len(contrasts):
        raise InputError(
            f"In {hypothesis!r} a constraint is empty, or follows from or contradicts the "
            "others: drop it."
        )
    return JointTests(wald).test(contrasts, values)


def _parsed(hypothesis: Any, selected: list[str], names: pd.Index) -> tuple[Floats, Floats]:
    """R's names, such as log(x):groupb, are no names to formulaic: each gets a stand-in."""
    parts = hypothesis if isinstance(hypothesis, list | tuple) else [hypothesis]
    require(
        parts and all(isinstance(p, str) and p.strip() for p in parts),
        "hypothesis",
        hypothesis,
        _EXAMPLE,
    )
    stand_ins: Mapping[str, str] = {name: f"b{place}" for place, name in enumerate(selected)}
    known = "|".join(map(re.escape, sorted(selected, key=len, reverse=True))) or "(?!)"
    ends = r"(?=\s*(?:[-+*/=,)]|$))"
    token = rf"`([^`]*)`|(?={_NUMBER}{ends})({_NUMBER})|({known}){ends}|([^-+*/=,()\s][^-+*/=,]*)"

    def replaced(match: re.Match[str]) -> str:
        if match[2]:
            return np.format_float_positional(float(match[2]), trim="-")
        name = (match[1] or match[3] or match[4] or "").strip()
        if name in stand_ins:
            return stand_ins[name]
        if name in names[1:]:
            raise InputError(
                f"{name!r} is not selected, so it has no Wald test. Fit it as unpenalized."
            )
        raise InputError(
            f"The hypothesis names {name!r}, which is no selected coefficient."
            + suggestion(name, selected)
        )

    text = re.sub(token, replaced, ", ".join(parts).replace("==", "="))
    # formulaic reads "= -" as one operator, and "a = b = c" as a difference of all three.
    sides = [re.sub(r"([*/])\s*-", r"* (-1) \1", each).split("=") for each in text.split(",")]
    pairs = (pair for each in sides for pair in pairwise(each if len(each) > 1 else [*each, "0"]))
    text = ", ".join(f"({left}) = ({right})" for left, right in pairs)
    try:
        found = LinearConstraints.from_spec(text, list(stand_ins.values()))
    except FormulaicError, RuntimeError, KeyError, ZeroDivisionError:
        raise InputError(f"{hypothesis!r} is no linear hypothesis: give {_EXAMPLE}.") from None
    return found.constraint_matrix.astype(float), found.constraint_values.astype(float)


def nested_test(wald: Wald, larger: Estimate, smaller: Estimate) -> dict[str, float]:
    """That the larger fit's linear predictor lies in the span of the smaller one's columns."""
    larger.family.refuse("nested")
    contrasts, values = _restrictions(wald, larger, smaller)
    test = JointTests(wald).test(contrasts, values)
    if wald.kind != "model" or larger.settings.loss.robust or smaller.settings.loss.robust:
        return test
    family, refits = larger.family, (smaller.refit(), larger.refit())
    assert refits[0] is not None and refits[1] is not None
    sample = larger.data.sample
    before, after = (
        family.total_deviance(sample, r.eta, np.ones(len(sample))) for r in refits if r
    )
    drop = max(before - after, 0) / family.scale**2  # the likelihood ratio, as in R's anova
    return f_test(len(contrasts), drop, drop / len(contrasts), wald.freedom)


def _restrictions(wald: Wald, larger: Estimate, smaller: Estimate) -> tuple[Floats, Floats]:
    ours, theirs = larger.data.sample, smaller.data.sample
    if not (np.array_equal(ours.y, theirs.y) and np.array_equal(ours.weights, theirs.weights)):
        raise InputError(
            f"The fits differ in their rows ({len(ours):,} and {len(theirs):,}), response or "
            "weights. Fit both to the same complete rows."
        )
    if larger.settings.family != smaller.settings.family:
        raise InputError("The fits differ in their family: give both the same.")
    basis = wald.basis
    z, inside = basis.rows(larger.data.x), Basis.of(smaller, smaller.selected).rows(smaller.data.x)
    blocks = [z, inside, (theirs.offset - ours.offset)[:, None]]
    if issparse(z) and larger.family.has_level:
        blocks = _sketched(blocks)
    z, inside = dense(blocks[0]), np.hstack([dense(block) for block in blocks[1:]])
    if not larger.family.has_level:
        z, inside = z - z.mean(axis=0), inside - inside.mean(axis=0)
    sizes = np.abs(z).max(axis=1, initial=1)[:, None]  # so that no far row hides the others
    z, inside = z / sizes, inside / sizes
    spans = np.linalg.lstsq(z, inside)[0]
    if np.any(
        np.linalg.norm(inside - z @ spans, axis=0) > _SPANNED * np.linalg.norm(inside, axis=0)
    ):
        raise InputError(
            "The other fit's selected terms are not within this one's. Call larger.anova(smaller); "
            'if a penalty has dropped terms, refit with penalty="none", or compare by aic.'
        )
    free = np.linalg.svd(spans[:, :-1])[0][:, np.linalg.matrix_rank(spans[:, :-1]) :].T
    if not len(free):
        raise InputError("The two fits span the same columns, so there is nothing to test.")
    free[np.abs(free) < 1e-12] = 0
    contrasts = np.zeros((len(free), len(wald.numbers)))
    to_basis = np.array([basis.from_data(unit) for unit in np.eye(len(basis.numbers))])
    contrasts[:, np.searchsorted(wald.numbers, basis.numbers)] = free @ to_basis.T
    return contrasts, free @ spans[:, -1]


def _sketched(blocks: list[Stored]) -> list[Stored]:
    """Random sums of the rows: few, but enough to keep every linear relation among the columns."""
    n, size = blocks[0].shape[0], 2 * sum(block.shape[1] for block in blocks)
    rng, rows = np.random.default_rng(0), np.tile(np.arange(n), _SUMS)
    mixer = csr_array((rng.normal(size=len(rows)), (rng.integers(size, size=len(rows)), rows)))
    return [mixer @ block for block in blocks]
