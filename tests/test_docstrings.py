"""Every public name is documented, with an example. The examples run as doctests."""

import doctest
import inspect
import re

import pytest

import robfit

ESTIMATORS = [getattr(robfit.sklearn, name) for name in robfit.sklearn.__all__]
RESULTS = [robfit.Fit, robfit.Path, robfit.Stability, robfit.Summary]
EXPORTED = [getattr(robfit, name) for name in robfit.__all__ if name != "datasets"]
NAMES = [*EXPORTED, *ESTIMATORS, robfit.datasets.load, robfit.datasets.listing]


def members(kind):
    """Of the objects that users hold. Those of a loss, family or rule serve the solvers."""
    owners = [base for each in RESULTS + ESTIMATORS for base in each.__mro__]
    return [
        pytest.param(member, id=f"{owner.__name__}.{name}")
        for owner in dict.fromkeys(owners)
        for name, member in vars(owner).items()
        if owner.__module__.startswith("robfit") and not name.startswith("_") and kind(member)
    ]


def written_here(member):
    return inspect.isfunction(member) and member.__module__.startswith("robfit")


def described(text):
    """The names in the Parameters section."""
    section = re.search(r"^Parameters\n-+\n(.*?)\n\n\w[\w ]*\n-+\n", text, re.DOTALL | re.MULTILINE)
    heads = re.findall(r"^\*{0,2}(\w[\w, ]*)", section[1] if section else "", re.MULTILINE)
    return {name.strip() for head in heads for name in head.split(",")}


@pytest.mark.parametrize("public", [*NAMES, *members(written_here)])
def test_has_a_summary_line_and_an_example(public):
    text = inspect.cleandoc(public.__doc__)
    assert re.match(r".+[.?]\n\n", text)
    assert doctest.DocTestParser().get_examples(text.partition("\nExamples\n--------\n")[2])


@pytest.mark.parametrize(
    "public", [*filter(inspect.isfunction, NAMES), *ESTIMATORS, *members(written_here)]
)
def test_every_parameter_is_described(public):
    parameters = inspect.signature(public).parameters.values()
    named = {each.name for each in parameters if each.kind != each.VAR_KEYWORD} - {"self"}
    assert named <= described(inspect.cleandoc(public.__doc__))


@pytest.mark.parametrize("attribute", members(lambda member: isinstance(member, property)))
def test_attributes_are_described(attribute):
    assert attribute.__doc__
