"""Gauss rules for integrals and for sums, on a number of panels that differs by row."""

from collections.abc import Callable
from functools import cache

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.objective.losses import SmoothLoss


@cache
def _legendre(order: int) -> tuple[Floats, Floats]:
    """Nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2


ORDER = 8
NODES, NODE_WEIGHTS = _legendre(ORDER)
_LONGEST = 256  # the longest run of integers that has a rule of its own
_BLOCK = 1024  # rows at a time: their nodes fit in the processor's cache


def runs(lengths: Ints) -> tuple[Ints, Ints]:
    """For runs of these lengths laid end to end, each item's run and its place in the run."""
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - (np.cumsum(lengths) - lengths)[run]


def panels(edges: Floats) -> tuple[Ints, Floats, Floats]:
    """The row, start and width of every gap between the edges of a row."""
    edges = np.sort(edges, axis=1)
    widths = edges[:, 1:] - edges[:, :-1]
    row, column = np.nonzero(widths)
    return row, edges[row, column], widths[row, column]


def in_blocks(function: Callable[..., Floats], *columns: Floats | Ints) -> Floats:
    """A function of rows, whose last axis is the row, applied to a block of them at a time."""
    starts = range(0, max(len(columns[0]), 1), _BLOCK)
    blocks = [function(*(values[i : i + _BLOCK] for values in columns)) for i in starts]
    return np.concatenate(blocks, axis=-1)


def integral_rule(start: Floats, width: Floats, order: int = ORDER) -> tuple[Floats, Floats]:
    """Nodes and weights, a row for each panel."""
    nodes, weights = _legendre(order)
    return start[:, None] + width[:, None] * nodes, width[:, None] * weights


def sum_rule(start: Floats, width: Floats) -> tuple[Floats, Floats]:
    """Nodes and weights for the sum of a smooth function over `width` integers from `start`."""
    rule, long = np.minimum(width, _LONGEST).astype(int), np.flatnonzero(width > _LONGEST)
    nodes, weights = (table.take(rule, axis=0) for table in _sum_rules())
    if len(long):  # the rules approach the integral's as 1 / width^2
        times = width[long, None] / _LONGEST
        rest = _LONGEST * (times - 1 / times)
        nodes[long] = rest * NODES + (nodes[long] + 0.5) / times - 0.5
        weights[long] = rest * NODE_WEIGHTS + weights[long] / times
    return start[:, None] + nodes, weights


@cache
def _sum_rules() -> tuple[Floats, Floats]:
    """Golub and Welsch's rules for the sum over the first integers from 0, by their number."""
    parts, degree = np.maximum(np.arange(_LONGEST + 1), 1)[:, None], np.arange(1, ORDER)
    recurrence = np.zeros((len(parts), ORDER, ORDER))
    squares = np.maximum(1 - (degree / parts) ** 2, 0) / (16 - 4 / degree**2)
    recurrence[:, degree, degree - 1] = np.sqrt(squares)
    values, vectors = np.linalg.eigh(recurrence)
    return np.clip(parts * (values + 0.5) - 0.5, 0, parts - 1), parts * vectors[:, 0] ** 2


@cache
def loss_breaks(loss: SmoothLoss) -> Floats:
    """Sizes of psi's argument between which a Gauss rule can follow it."""
    multiples = np.array([0.5, 1, 2, 4, 8, 16, 64, 256])
    curved = loss.psi_prime(0.5 * loss.c * multiples) != 0
    beyond = 0.5 * multiples > max(loss.knots, default=0)
    return loss.c * np.union1d(loss.knots, multiples[curved & beyond])
