"""Every family and link against R: glm, glm.nb, statmod's tweedie, glmrob and mgcv's density."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import robfit
from robfit.options import FAMILIES

R = json.loads((Path(__file__).parents[1] / "reference/families.json").read_text())
DATA = pd.DataFrame(R["data"])


def name_of(case):
    return "-".join(str(case.get(key, "")) for key in ("family", "link", "response", "weighted"))


def fitted(case, loss, **settings):
    family = FAMILIES[case["family"]](link=case["link"], **settings)
    weights = "w" if case.get("weighted") else None
    formula = case["response"] + " ~ x + z"
    return robfit.fit(formula, DATA, family=family, loss=loss, penalty="none", weights=weights)


@pytest.mark.parametrize("case", R["classical"], ids=name_of)
def test_the_classical_fit_is_rs(case):
    m = fitted(case, "classical", **({"power": case["power"]} if "power" in case else {}))
    np.testing.assert_allclose(m.coef, case["coef"], rtol=2e-6)
    np.testing.assert_allclose(m.summary(kind="model").table["std_error"], case["se"], rtol=2e-6)
    assert m.scale**2 == pytest.approx(case["dispersion"], rel=2e-6)
    if "size" in case:
        assert m.family.size == pytest.approx(case["size"], rel=2e-6)


@pytest.mark.parametrize("case", R["huber"], ids=name_of)
def test_hubers_loss_is_glmrob_under_other_links(case):
    m = fitted(case, "huber", **({} if case["family"] == "gamma" else {"overdispersion": 0}))
    np.testing.assert_allclose(m.coef, case["coef"], rtol=1e-4)


def test_poisson_overdispersion_is_estimated_under_the_classical_loss_when_asked_for():
    case = next(case for case in R["classical"] if case["family"] == "negbin")
    m = fitted(case | {"family": "poisson"}, "classical", overdispersion="auto")
    np.testing.assert_allclose([*m.coef, 1 / m.family.theta], [*case["coef"], case["size"]], 2e-6)


def test_the_tweedie_density_is_mgcvs():
    for y, power, phi, expected in pd.DataFrame(R["tweedie"]).to_numpy():
        density = robfit.Tweedie(power).log_density(*np.array([[y], [2.0], [1 / phi]]))
        assert density[0] == pytest.approx(expected, rel=1e-7, abs=1e-7)
