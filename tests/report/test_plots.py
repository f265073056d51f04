"""What the plots draw is what the fit's own methods report, and every kind of fit can be drawn."""

import io
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy import stats

import robfit

KINDS = ["path", "criterion", "outliers", "residuals", "qq", "coef", "influence"]
FITS = {
    "linear": ("y ~ a + b + c + d + g", {}),
    "cv": ("y ~ a + b + c + d", {"penalty": "lasso", "lam": robfit.CV(folds=3)}),
    "fixed": ("y ~ a + b + c", {"penalty": "enet", "lam": 0.2, "weights": "w"}),
    "mallows": ("y ~ a + b", {"penalty": "none", "leverage": "mallows"}),
    "lad": ("y ~ a + b + c", {"loss": "lad"}),
    "lts": ("y ~ a + b + c", {"loss": "lts"}),
    "logistic": ("event ~ a + b + c", {"family": "binomial"}),
    "poisson": ("count ~ a + b + c", {"family": "poisson", "penalty": "none"}),
    "gamma": ("time ~ a + b", {"family": "gamma", "penalty": "none"}),
    "empty": ("y ~ c + d", {}),
    "intercept": ("y ~ 1", {}),
    "nothing": ("y ~ 0 + c", {"lam": 100}),
}
WITHOUT_PATH = {"fixed", "mallows", "poisson", "gamma", "intercept", "nothing"}


@pytest.fixture(autouse=True)
def _no_figure_stays_open():
    pyplot.close("all")
    yield
    pyplot.close("all")


@cache
def frame(n=150):
    rng = np.random.default_rng(3)
    data = pd.DataFrame(rng.standard_normal((n, 4)) * [1, 50, 1, 1], columns=list("abcd"))
    eta = 1.5 * data["a"] - data["b"] / 50
    return data.assign(
        y=3 + 2 * eta + rng.standard_normal(n) + 15 * (data.index < 5),
        event=rng.logistic(eta) > 0,
        count=rng.poisson(np.exp(0.5 + eta / 3)),
        time=rng.gamma(5, np.exp(eta / 3)),
        g=rng.choice(list("uvw"), n),
        w=rng.uniform(0.5, 2, n),
    ).rename(index="row {}".format)


@cache
def fitted(case):
    formula, options = FITS[case]
    return robfit.fit(formula, frame(), **options)


def blank():
    return Figure().subplots()


def texts(ax):
    return [text.get_text() for text in ax.texts]


def points(ax):
    """The rows' marks, by kind."""
    lines, labels = ax.get_legend_handles_labels()
    return {
        label.split(" (")[0].lower(): line.get_xydata()
        for line, label in zip(lines, labels, strict=True)
    }


@pytest.mark.parametrize("case", FITS)
def test_every_kind_draws_or_says_why_not(case):
    figure = Figure(dpi=30)
    for kind, ax in zip(KINDS, figure.subplots(len(KINDS)), strict=True):
        if kind in KINDS[:2] and case in WITHOUT_PATH:
            with pytest.raises(robfit.InputError, match="no path"):
                fitted(case).plot(kind)
        else:
            assert fitted(case).plot(kind, ax=ax) is ax
            assert all(np.isfinite(line.get_xydata()).any() for line in ax.lines)
    if not fitted(case).support:  # the axes then span no range
        figure.draw_without_rendering()
    assert not pyplot.get_fignums()


@pytest.mark.parametrize(("case", "panels"), [("linear", KINDS[:6]), ("intercept", KINDS[2:6])])
def test_the_overview_has_the_panels_that_apply(case, panels):
    assert {ax.get_label() for ax in fitted(case).plot().axes} == set(panels)


def test_the_path_has_the_coefficients_the_chosen_lambda_and_the_selected_names():
    fit = fitted("linear")
    ax = fit.plot("path", blank(), standardize=False)
    _caption, *labels = ax.texts
    assert sorted(label.get_text() for label in labels) == fit.support == ["a", "b"]
    for label in labels:
        (line,) = [line for line in ax.lines if line.get_color() == label.get_color()]
        assert line.get_xdata() == pytest.approx(fit.path.lams)
        assert line.get_ydata() == pytest.approx(fit.path.coef[label.get_text()].to_numpy())
    assert ax.lines[-1].get_xdata() == pytest.approx([fit.lam] * 2)


def test_a_path_alone_may_end_at_0_and_has_no_criterion():
    path = robfit.path("y ~ a + b", frame(), penalty="lasso", lam=[5, 1, 0.1, 0])
    ax = path.plot()
    ax.figure.draw_without_rendering()
    assert ax.get_xlim() == (5, 0)
    with pytest.raises(robfit.InputError, match="no criterion"):
        path.plot("criterion")


def test_cross_validation_has_error_bars():
    path = fitted("cv").path
    bars = np.array(path.plot("criterion", blank()).collections[0].get_segments())
    assert bars[:, :, 1].mean(axis=1) == pytest.approx(path.criterion)
    assert np.ptp(bars[:, :, 1], axis=1) == pytest.approx(2 * path.criterion_se)


@pytest.mark.parametrize("case", ["linear", "logistic"])
def test_the_outlier_map_is_the_table_of_outliers(case):
    table, ax = fitted(case).outliers(all=True), fitted(case).plot("outliers")
    assert points(ax).keys() == set(table["kind"])
    for kind, rows in table.groupby("kind"):
        assert points(ax)[kind] == pytest.approx(rows[["distance", "residual"]].to_numpy())
    assert set(fitted(case).outliers().index) <= set(texts(ax))
    for label in ax.texts:
        assert label.xy == pytest.approx(table.loc[label.get_text(), ["distance", "residual"]])


@pytest.mark.parametrize("kind", ["outliers", "qq", "path"])
def test_labels_do_not_overlap(kind):
    ax = fitted("cv").plot(kind, labels=20)
    ax.figure.draw_without_rendering()
    boxes = [Text.get_window_extent(label) for label in ax.texts]
    assert len(boxes) >= 2
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


@pytest.mark.parametrize(("response", "family"), [("event", "binomial"), ("count", "poisson")])
def test_residuals_of_counts_are_normal_under_the_model(response, family):
    fit = robfit.fit(f"{response} ~ a + b", frame(3000), family=family, penalty="none")
    ax = fit.plot("qq", blank())
    assert stats.kstest(np.vstack(list(points(ax).values()))[:, 1], "norm").pvalue > 0.01
    assert ax.lines[0].get_rasterized()


def test_intervals_are_confint_and_standardizing_removes_the_units():
    fit = fitted("cv")
    ax = fit.plot("coef", blank(), standardize=False)
    names = [label.get_text() for label in ax.get_yticklabels()]
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert ends == pytest.approx(fit.confint(names).to_numpy())
    assert ax.lines[-1].get_xdata() == pytest.approx(fit.coef[names].to_numpy())
    fits = [fitted("linear"), fitted("linear").update(data=frame().eval("b = 1000 * b"))]
    dots = [each.plot("coef", blank()).lines[-1].get_xdata() for each in fits]
    assert dots[0] == pytest.approx(dots[1])


@pytest.mark.parametrize("case", ["linear", "fixed", "mallows", "lad", "lts", "logistic", "gamma"])
def test_influence_curves_are_the_influence_function(case):
    fit = fitted(case)
    line = fit.plot("influence", blank(), labels=1, standardize=False).lines[0]
    along, drawn = line.get_xydata().T
    columns, weight = fit._estimate.columns, np.sort(fit._design.weights)[fit.nobs // 2]
    new = pd.DataFrame([columns.centre[1:]] * len(along), columns=fit.coef.index[1:])
    new["a"] += columns.spread[1] * (along if case == "logistic" else 1)
    mean = fit.predict(new)
    new = new.assign(y=mean + along * fit.scale / np.sqrt(weight), w=weight)
    new = new.assign(event=True, time=mean * (1 + along * fit.scale))
    assert drawn == pytest.approx(fit.influence(new)["a"].to_numpy(), abs=1e-8)
    assert np.ptp(drawn) > 1


def test_a_wild_response_leaves_the_other_rows_room():
    data = frame().copy()
    data.loc["row 9", "y"] = 1e100
    ax = robfit.fit("y ~ a + b", data).plot("residuals")
    ax.figure.draw_without_rendering()
    low, high, wild = ax.transData.transform([(0, -3), (0, 3), (0, 1e100)])[:, 1]
    assert high - low > ax.bbox.height / 5
    assert wild < ax.bbox.y1
    assert "row 9" in texts(ax)


def test_a_wide_ridge_shows_the_largest_coefficients_and_says_so():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((30, 2000))
    y = 5 * x[:, 7] + rng.standard_normal(30)
    options = {"penalty": "ridge", "loss": "huber"}
    path = robfit.path_matrix(x, y, lam=[1000, 100], **options)
    assert "300 of 2,000" in path.plot(ax=blank()).get_title("left")
    fit = robfit.fit_matrix(x, y, lam=100, **options)
    ax = fit.plot("coef", blank())
    assert "20 largest of 2,000" in ax.get_title("left") and "no Wald" in ax.get_xlabel()
    assert ax.get_yticklabels()[0].get_text() == "x8"
    assert len(fit.plot("influence", blank()).get_legend().get_texts()) == 4


def test_stability_shows_the_frequencies_and_the_threshold():
    found = robfit.Stability(pd.Series({"age": 0.8, "b": 0.2, "c": 1.0}), 0.75, 1.0, 2, 100)
    ax = found.plot()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["c", "age", "b"]
    assert ax.collections[1].get_offsets()[:, 0].tolist() == [1.0, 0.8, 0.2]
    assert ax.lines[0].get_xdata() == [0.75, 0.75]


def test_names_stay_text():
    names = [r"$\bad{$", "_b<&"]
    data = frame()[["a", "b"]].set_axis(names, axis=1).rename(index=r"$\{}$".format)
    fit = robfit.fit_matrix(data, frame()["y"].to_numpy())
    for kind in ("path", "coef", "influence", "outliers"):
        picture = io.StringIO()
        with pyplot.rc_context({"svg.fonttype": "none"}):
            fit.plot(kind).figure.savefig(picture, format="svg")
        wanted = [r"$\row 0$"] if kind == "outliers" else [names[0], "_b&lt;&amp;"]
        assert all(f">{name}</text>" in picture.getvalue() for name in wanted)


def test_rows_are_named_by_every_level_of_their_index():
    index = pd.MultiIndex.from_product([["u", "v"], pd.date_range("2020-01-01", periods=75)])
    fit = robfit.fit("y ~ a + b", frame().set_axis(index), penalty="none")
    assert "u, 2020-01-02" in texts(fit.plot("residuals"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kind": "residual"}, "Did you mean 'residuals'"),
        ({"kind": "qq", "ax": [1, 2]}, "one matplotlib Axes"),
        ({"ax": Figure().subplots()}, "overview makes its own figure"),
        ({"labels": -1}, "labels=-1"),
        ({"kind": "coef", "labels": 0}, "labels=0"),
        ({"standardize": "no"}, "standardize='no'"),
    ],
)
def test_bad_arguments_are_named_and_leave_no_figure(arguments, message):
    with pytest.raises(robfit.InputError, match=message):
        fitted("linear").plot(**arguments)
    assert not pyplot.get_fignums()
