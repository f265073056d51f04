"""Results saved in each released format; tests/reference/make_saved.py makes the files."""

import gzip
import pickle
from pathlib import Path

import pytest

from robfit.results.saved import FORMAT_VERSION


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_saved_results_open_whole(version):
    file = Path(__file__).parents[1] / "reference" / f"saved_{version}.pickle.gz"
    for saved in pickle.loads(gzip.decompress(file.read_bytes())).values():
        result = saved["result"]
        assert result.coef.to_numpy() == pytest.approx(saved["coef"])
        assert result.predict(saved["data"]).to_numpy() == pytest.approx(saved["predictions"])
        if saved["intervals"] is not None:
            assert result.confint().to_numpy() == pytest.approx(saved["intervals"])
            assert "(Intercept)" in str(result.summary())
            assert result.path.coef.shape[1] == len(result.coef)
            assert result.update().nobs == result.nobs
