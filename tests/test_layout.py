"""Imports run one way, and the built-in names mean what the tables say."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import numpy as np

import robfit
from robfit.objective.datafits import datafit_for
from robfit.objective.losses import Loss
from robfit.objective.sample import Sample

PACKAGE = Path(robfit.__file__).parent
MODULES = {
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): file
    for file in PACKAGE.rglob("*.py")
}


def imported(file):
    """Also inside functions and under TYPE_CHECKING."""
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        for alias in node.names if isinstance(node, ast.ImportFrom) else ():
            inner = f"{node.module}.{alias.name}"
            yield inner if inner in MODULES else node.module


def test_no_module_and_no_package_imports_in_a_circle():
    graph = {name: set(imported(file)) & MODULES.keys() for name, file in MODULES.items()}
    assert set(TopologicalSorter(graph).static_order()) == MODULES.keys()
    packages = {}
    for name in graph.keys() - {"robfit"}:
        own = name.split(".")[1]
        packages.setdefault(own, set()).update({used.split(".")[1] for used in graph[name]} - {own})
    order = list(TopologicalSorter(packages).static_order())
    assert order.index("solvers") < order.index("tuning") < order.index("pipeline")


def test_a_users_class_answers_to_its_own_names_only(monkeypatch):
    monkeypatch.setattr(Loss, "custom", {})

    class Wide(robfit.Huber):
        names = ("Wide", "tukey")
        usual_c = 2.0

    stackloss = robfit.datasets.load("stackloss")
    own, usual = (robfit.fit("stack.loss ~ .", stackloss, loss=name) for name in ("wide", "tukey"))
    assert "c = 2," in str(own.summary())
    assert "Tukey bisquare" in str(usual.summary())


def test_a_subclass_with_another_psi_does_not_get_its_parents_closed_form():
    class Soft(robfit.Huber):
        rho, psi, psi_prime = robfit.Cauchy.rho, robfit.Cauchy.psi, robfit.Cauchy.psi_prime
        weight = robfit.Cauchy.weight

    sample, eta = Sample.plain(np.arange(4.0), np.ones(4), np.zeros(4)), np.linspace(-1, 1, 4)
    scores = [
        datafit_for(robfit.Poisson(0), loss, sample).derivatives(eta)[0]
        for loss in (Soft(c=2), robfit.Cauchy(c=2))
    ]
    np.testing.assert_allclose(*scores, atol=1e-4)
