"""A fit owns what it needs and stores nothing else; its file opens whole, or says why not."""

import pickle
import pickletools
from datetime import date
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import robfit
from robfit.storage import archive, record
from tests.support.small_models import FORMULA, small_frame

CASES = {
    "default": (FORMULA, {"weights": "w"}),
    "bases": ("y ~ ns(x1, 3) + np.abs(x2) + poly(x3, 2) + cut(x4, 3) + I(x1 > 0)", {}),
    "shrunk": (FORMULA, {"penalty": "enet", "lam": robfit.CV(3, groups="g")}),
    "trimmed": (FORMULA, {"loss": robfit.Trimmed(h=70), "penalty": "none"}),
    "quantile": (FORMULA, {"loss": robfit.Quantile(0.3), "leverage": robfit.Mallows}),
    "bounded": (FORMULA, {"l1_bound": 1.0, "penalty_factor": {"x1": 0.5}, "unpenalized": ["g"]}),
    "classes": (FORMULA, {"family": "binomial"}),
    "counts": (FORMULA, {"family": "poisson"}),
}


@pytest.fixture
def reloaded(tmp_path):
    def through_a_file(fit, data=True):
        fit.save(tmp_path / "fit", data)
        return robfit.load(tmp_path / "fit")

    return through_a_file


@pytest.mark.parametrize("case", CASES)
def test_a_saved_fit_is_the_fit(case, reloaded):
    formula, options = CASES[case]
    frame = small_frame(options.get("family", "gaussian"))
    frame.loc["r3", "x1"] = np.nan
    fit = robfit.fit(formula, frame, **options)
    whole, lean = reloaded(fit), reloaded(fit, data=False)
    for other in (whole, lean, pickle.loads(pickle.dumps(lean)), reloaded(lean)):
        assert (str(other.summary()), repr(other)) == (str(fit.summary()), repr(fit))
        assert_frame_equal(other.confint(), fit.confint())
        for interval in ("confidence", "prediction"):
            assert_frame_equal(*(each.predict(frame, interval=interval) for each in (other, fit)))
    assert_frame_equal(whole.influence(), fit.influence())
    assert_frame_equal(whole.path.coef, fit.path.coef)
    assert_series_equal(whole.update().fitted, fit.fitted)


@pytest.mark.parametrize(
    "ask",
    [
        lambda m: m.fitted,
        lambda m: m.predict(),
        lambda m: m.outliers(),
        lambda m: m.update(),
        lambda m: m.vcov("hc0"),
        lambda m: m.confint(method="bootstrap"),
        lambda m: m.plot(),
    ],
)
def test_what_needs_the_rows_says_so(ask, reloaded):
    with pytest.raises(robfit.InputError, match="data=False"):
        ask(reloaded(robfit.fit("y ~ x1", small_frame()), data=False))


def test_without_its_data_a_file_does_not_grow_with_the_rows(tmp_path):
    rng, sizes = np.random.default_rng(0), []
    for n in (50, 2000):
        x, extra = rng.uniform(size=(n, 2)), rng.uniform(1, 2, n)
        fit = robfit.fit_matrix(x, 9 * x[:, 0] + rng.uniform(size=n), weights=extra, offset=extra)
        fit.save(tmp_path / "fit", data=False)
        sizes.append((tmp_path / "fit").stat().st_size)
    assert sizes[1] < 1.2 * sizes[0]


def test_later_changes_to_the_data_do_not_reach_a_fit(reloaded):
    frame = small_frame()
    x, y, w = (frame[name].to_numpy(copy=True) for name in (["x1", "x2"], "y", "w"))
    x[5, 0] = np.nan
    fit, by_formula = robfit.fit_matrix(x, y, weights=w), robfit.fit("y ~ x1 + g", frame)
    before = fit.confint()
    x *= 10
    y += 1
    w[:40] = 0
    frame["x1"] = frame["y"] = 0.0
    assert_frame_equal(fit.confint(), before)
    assert_frame_equal(fit.update().confint(), before)
    assert_series_equal(reloaded(by_formula).update().coef, by_formula.coef)


@pytest.mark.parametrize("formula", ["y ~ x1 + g", "y ~ . - remark - salary"])
def test_columns_outside_the_model_are_not_stored(formula):
    frame = small_frame().assign(remark="confidential", salary=123456.789)
    fit = robfit.fit(formula, frame)
    stored = pickle.dumps((fit, fit.path))
    assert b"confidential" not in stored and np.float64(123456.789).tobytes() not in stored
    assert str(pickle.loads(stored)[0].update().summary()) == str(fit.summary())


def test_a_pickle_names_no_inner_class_and_none_of_pandas():
    stored = pickle.dumps(robfit.fit(FORMULA, small_frame()), protocol=2)
    named = {name for code, name, _ in pickletools.genops(stored) if code.name == "GLOBAL"}
    ours = {name for name in named if not name.startswith(("numpy", "_codecs", "__builtin__"))}
    assert ours == {"robfit.results.fit Fit", "robfit.results.saved restore"}


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020-01-01", periods=90, tz="Europe/Paris", name="day"),
        pd.period_range("2020-01", periods=90, freq="M"),
        pd.MultiIndex.from_product([["a", "b"], range(45)], names=["site", None]),
        pd.Index([date(2020, 1, 1), ("a", 1), *range(88)], tupleize_cols=False),
        pd.CategoricalIndex(["a", "b"] * 45),
        pd.interval_range(0, 90),
        pd.timedelta_range("1h", periods=90),
    ],
)
def test_labels_of_rows_and_levels_survive(index, reloaded):
    frame = small_frame().set_axis(index)
    frame["band"] = pd.cut(frame["x2"], 3)
    fit = robfit.fit("y ~ x1 + band", frame, penalty="none")
    assert_series_equal(reloaded(fit).fitted, fit.fitted, check_freq=False)
    assert_series_equal(reloaded(fit).predict(frame), fit.predict(frame))


def test_the_users_own_code_is_pickled_but_not_saved(tmp_path):
    def halved(x):
        return x / 2

    power, frame = 2, small_frame()  # noqa: F841
    fit = robfit.fit("y ~ halved(x1) + I(x2^power)", frame)
    with pytest.raises(robfit.InputError, match=r"'halved'.*Pickle"):
        fit.save(tmp_path / "fit")
    assert_series_equal(pickle.loads(pickle.dumps(fit)).update().coef, fit.coef)


def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError("No space left")

    fit = robfit.fit("y ~ x1", small_frame())
    fit.save(tmp_path / "fit")
    monkeypatch.setattr(np, "save", full)
    with pytest.raises(OSError, match="No space"):
        fit.update(loss="huber").save(tmp_path / "fit")
    assert_series_equal(robfit.load(tmp_path / "fit").coef, fit.coef)
    assert [file.name for file in tmp_path.iterdir()] == ["fit"]


def test_a_damaged_file_is_refused(tmp_path):
    fit, file = robfit.fit("y ~ x1", small_frame()), tmp_path / "fit"
    fit.save(file)
    good = file.read_bytes()
    flipped = good[:200] + bytes([good[200] ^ 1]) + good[201:]
    for damaged in (b"", good[: len(good) // 2], flipped, pickle.dumps(fit)):
        file.write_bytes(damaged)
        with pytest.raises(robfit.InputError, match="damaged"):
            robfit.load(file)
    for text in (
        "{}",
        "[1]",
        '{"format": 2, "parts": {}}',
        '{"format": 2, "parts": {"a": {"is": 1}}}',
    ):
        with ZipFile(file, "w") as forged:
            forged.writestr("record.json", text)
        with pytest.raises(robfit.InputError, match="damaged"):
            robfit.load(file)


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    fit = robfit.fit("y ~ x1", small_frame())
    archive.write(tmp_path / "fit", {"format": 99})
    with pytest.raises(robfit.RobfitError, match=r"format 99.*Upgrade"):
        robfit.load(tmp_path / "fit")
    with monkeypatch.context() as patch:
        patch.setattr(record, "FORMAT_VERSION", 99)
        pickles = pickle.dumps(fit), pickle.dumps(fit.path)
    for each in pickles:
        with pytest.raises(robfit.RobfitError, match=r"format 99.*Upgrade"):
            pickle.loads(each)
