"""Results saved in each released format; tests/reference/make_saved.py makes the files."""

import gzip
import pickle
import sys
from pathlib import Path

import cloudpickle
import numpy as np
import pytest

import robfit
from tests.reference.make_saved import array, of_fit, of_path

REFERENCE = Path(__file__).parents[1] / "reference"
WIDE = {
    f"{file.name[6]} {name}": case
    for file in sorted(REFERENCE.glob("saved_*_*.pickle.gz"))
    for name, case in pickle.loads(gzip.decompress(file.read_bytes())).items()
}


@pytest.mark.filterwarnings("ignore::robfit.RobfitWarning")
@pytest.mark.parametrize("name", WIDE)
def test_any_options_open_whole_and_can_be_stored_again(name, monkeypatch):
    if name.endswith("lambda"):
        monkeypatch.setattr(sys.modules["__main__"], "bend", lambda v: v * abs(v), raising=False)
    case = WIDE[name]
    # Format 1's case is stored again in format 2 here, so its refit serves for both.
    refit = name[0] == "1" or f"1{name[1:]}" not in WIDE
    result = pickle.loads(pickle.dumps(pickle.loads(case["pickle"])))
    found = {"predictions": array(result.predict(case["data"], **case["predict"]))}
    if isinstance(result, robfit.Fit):
        found |= of_fit(result, refit)
        assert str(result.summary())
    elif isinstance(result, robfit.Path):
        found |= of_path(result) | {"scale": result.scale}
    for key, expected in case["expected"].items():
        if key == "update.nobs" and not refit:
            continue
        if expected is None or np.asarray(expected).dtype.kind == "U":
            np.testing.assert_array_equal(found[key], expected, key)
        else:
            np.testing.assert_allclose(found[key], expected, rtol=1e-6, atol=1e-9, err_msg=key)


def test_format_1_opens_as_it_is():
    file = REFERENCE / "saved_1.pickle.gz"
    for saved in pickle.loads(gzip.decompress(file.read_bytes())).values():
        result = saved["result"]
        assert result.coef.to_numpy() == pytest.approx(saved["coef"])
        assert result.predict(saved["data"]).to_numpy() == pytest.approx(saved["predictions"])
        if saved["intervals"] is not None:
            assert result.confint().to_numpy() == pytest.approx(saved["intervals"])
            assert "(Intercept)" in str(result.summary())
            assert result.path.coef.shape[1] == len(result.coef)
            assert result.update().nobs == result.nobs


def test_a_pickled_function_rests_on_no_private_module():
    square = lambda values: values * values  # noqa: E731, F841
    model = robfit.fit("stack.loss ~ square(Air.Flow)", data := robfit.datasets.load("stackloss"))
    assert b"joblib" not in (stored := pickle.dumps(model))
    assert pickle.loads(stored).predict(data).equals(model.predict(data))


@pytest.mark.parametrize("name", ["1 lambda", "2 lambda"])
def test_the_bytecode_of_another_python_is_never_run(name):
    model = pickle.loads(WIDE[name]["pickle"])
    assert "bend(a)" in str(model.summary())
    for use in (lambda: model.predict(WIDE[name]["data"]), model.update):
        with pytest.raises(robfit.InputError, match=r"bend was pickled .* Define it again"):
            use()


def test_format_1_finds_the_cloudpickle_of_an_older_joblib():
    pickle.loads(WIDE["1 lambda"]["pickle"])
    stored = cloudpickle.dumps(lambda value: 2 * value, protocol=0)
    older = stored.replace(b"ccloudpickle.", b"cjoblib.externals.cloudpickle.")
    assert older != stored
    assert pickle.loads(older)(3) == 6
