"""Time robfit beside its peers, on the same data and one thread each.

    python tests/benchmarks/speed.py              # the comparison with peers
    python tests/benchmarks/speed.py --only path  # the rows whose name matches this pattern

Peers that are not installed are skipped and listed. To install them all:

    micromamba create -n peers -c conda-forge r-{glmnet,robusthd,robustbase,quantreg,fixest}
    pip install skglm

and put that environment's Rscript on the PATH.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec

import numpy as np
from scipy.sparse import csr_array
from tabulate import tabulate
from threadpoolctl import threadpool_limits
from timing import documents, framed, grouped, peak_megabytes, simulated, timed, timed_in_r
from tqdm import tqdm

import robfit

HUBER = {"loss": "huber", "penalty": "lasso"}
SIZES = [(130, 1500), (300, 12000), (40000, 80)]
GLMNET_PATH = "glmnet(X, y, lambda.min.ratio = 0.05, control = list(fdev = 0, devmax = 1))"


@dataclass
class Race:
    name: str
    data: Callable  # () -> x, y
    ours: Callable  # x, y -> the function to time
    peer: str
    theirs: Callable  # x, y -> seconds, coefficients
    aim: float | None  # our time over theirs
    gap: Callable | None = None  # x, y, our result, their coefficients -> relative excess


def in_r(package, expression, setup="NULL"):
    """`setup` may turn X and y into what the peer takes, such as factors or a sparse matrix."""
    return partial(timed_in_r, package, expression, setup=setup)


def path_with(**options):
    def prepare(x, y):
        top = robfit.path_matrix(x, y, **options).lams[0]
        grid = np.geomspace(top, 0.05 * top, 100)
        return lambda: robfit.path_matrix(x, y, lam=grid, **options)

    return prepare


def matrix_with(**options):
    return lambda x, y: lambda: robfit.fit_matrix(x, y, **options)


def whole_fit(family="gaussian", formula="y ~ .", **options):
    def prepare(x, y):
        frame = framed(x, y)
        return lambda: str(robfit.fit(formula, frame, family=family, **options).summary())

    return prepare


def word_counts(words, y):
    places = np.repeat(np.arange(len(y)), words.shape[1]), words.ravel().astype(int)
    x = csr_array((np.ones(words.size), places))
    return lambda: str(robfit.fit_matrix(x, y).summary())


def objective_gap(loss, lam):
    def gap(x, y, model, theirs):
        ours, theirs = (
            loss(y - coef[0] - x @ coef[1:]) + lam * np.abs(coef[1:]).sum()
            for coef in (model.penalized_coef.to_numpy(), theirs)
        )
        return ours / theirs - 1

    return gap


def coefficient_gap(x, y, model, theirs):
    return np.abs(model.coef.to_numpy() - theirs).max() / np.abs(theirs).max()


def trimmed_squares(residuals):
    return np.sort(residuals**2)[: int(np.ceil(0.75 * len(residuals)))].mean() / 2


def huber_loss(residuals):
    inner = np.clip(residuals, -1.345, 1.345)
    return np.mean(inner * (residuals - inner / 2))


def skglm_huber(x, y):
    if not find_spec("skglm"):
        return None
    from skglm import GeneralizedLinearEstimator, datafits, penalties, solvers

    solver = solvers.AndersonCD(tol=1e-7, fit_intercept=True)
    model = GeneralizedLinearEstimator(datafits.Huber(1.345), penalties.L1(0.05), solver)
    return timed(lambda: model.fit(x, y))[0], np.append(model.intercept_, model.coef_)


def nci60():
    frame = robfit.datasets.load("nci60").to_numpy()
    return frame[:, 1:], frame[:, 0]


def lts_race(name, data, lam):
    call = f"sparseLTS(X, y, {2 * lam}, 'lambda', normalize = FALSE, use.Gram = ncol(X) < 5000)"

    def ours(x, y):
        loss = robfit.Trimmed(h=int(np.ceil(0.75 * len(y))))
        return matrix_with(loss=loss, penalty="lasso", lam=lam, standardize=False)(x, y)

    theirs = in_r("robustHD", f"{call}$raw.coefficients")
    return Race(name, data, ours, "sparseLTS", theirs, 0.01, objective_gap(trimmed_squares, lam))


def sized(name, n, p, family="gaussian", weak=False):
    """A race's name and data."""
    return f"{name}, {n:,} x {p:,}", partial(simulated, n, p, family, weak)


def cv_glmnet(arguments="", setup="NULL"):
    return "cv.glmnet", in_r("glmnet", f"cv.glmnet(X, y, {arguments})", setup)


def default_races():
    for (n, p), aim in zip(SIZES, [0.5, 0.2, 0.5], strict=True):
        yield Race(*sized("Default fit, few effects", n, p), whole_fit(), *cv_glmnet(), aim)
    for n, p in SIZES:
        work = sized("Default fit, many effects", n, p, weak=True)
        yield Race(*work, whole_fit(), *cv_glmnet(), 0.5)
    yield Race("Default fit, nci60", nci60, whole_fit(), *cv_glmnet(), 0.5)
    for family in ("poisson", "binomial"):
        for n, p in [(400, 500), SIZES[1]]:
            work = sized(f"Default {family} fit", n, p, family)
            yield Race(*work, whole_fit(family), *cv_glmnet(f"family = '{family}'"), 0.5)


def coupled_races():
    work = sized("Default multinomial fit", 500, 5000, "multinomial")
    theirs = cv_glmnet("family = 'multinomial', type.multinomial = 'grouped'")
    yield Race(*work, whole_fit("multinomial"), *theirs, 0.5)
    theirs = cv_glmnet("family = 'cox'", "y <- survival::Surv(y[, 1], y[, 2])")
    ours = whole_fit("cox", "Surv(y, event) ~ .")
    yield Race(*sized("Default Cox fit", 500, 5000, "cox"), ours, *theirs, 0.5)


def sparse_races():
    theirs = cv_glmnet(setup="X <- Matrix::sparse.model.matrix(~ X[, 1] + factor(X[, 2]))[, -1]")
    ours = whole_fit(formula="y ~ x1 + factor(x2)")
    for n, levels in [(50000, 500), (200000, 2000)]:
        name = f"Default fit, {n:,} rows, a factor of {levels:,} levels"
        yield Race(name, partial(grouped, n, 1, [levels]), ours, *theirs, 0.5)
    theirs = cv_glmnet(setup="X <- Matrix::sparseMatrix(c(row(X)), c(X) + 1, x = 1)")
    work = "Default fit, sparse, 20,000 x 100,000", partial(documents, 20000, 100000)
    yield Race(*work, word_counts, *theirs, 0.5)
    formula, setup = (
        "y ~ x1 + x2 + x3 | x4 + x5",
        "colnames(X) <- paste0('x', 1:5); X <- data.frame(X, y)",
    )
    theirs = in_r("fixest", f"summary(feols({formula}, X, nthreads = 1))", setup)
    work = "Fixed effects, 1,000,000 rows, 50,020 levels", partial(grouped, 10**6, 3, [50000, 20])
    yield Race(*work, whole_fit(formula=formula), "feols", theirs, 10)


def cross_validation_races():
    ours, theirs = matrix_with(penalty="enet", lam="cv"), cv_glmnet("alpha = 0.5")
    for effects, weak in [("few", False), ("many", True)]:
        for (n, p), aim in zip(SIZES, [1, 0.5, 1], strict=True):
            work = sized(f"Elastic net by CV, {effects} effects", n, p, weak=weak)
            yield Race(*work, ours, *theirs, aim)
        work = sized(f"Ridge by CV, {effects} effects", 1000, 1000, weak=weak)
        yield Race(*work, matrix_with(penalty="ridge"), *cv_glmnet("alpha = 0"), 0.5)
    yield Race("Elastic net by CV, nci60", nci60, ours, *theirs, 1)


def path_races():
    glmnet, given = in_r("glmnet", GLMNET_PATH), path_with(**HUBER, scale=1.0, standardize=False)
    for (n, p), aim in zip([*SIZES, (1000, 10000)], [1, 0.5, 1, 0.5], strict=True):
        yield Race(*sized("Huber-lasso path", n, p), path_with(**HUBER), "glmnet", glmnet, aim)
        yield Race(*sized("Huber-lasso path, given scale", n, p), given, "glmnet", glmnet, aim)
    yield Race("Huber-lasso path, nci60", nci60, path_with(**HUBER), "glmnet", glmnet, 0.5)


def robust_peer_races():
    raw = {"penalty": "lasso", "standardize": False}
    yield lts_race(*sized("Sparse LTS", 100, 1000), 0.1)
    yield lts_race("Sparse LTS, nci60", nci60, 0.25)
    rq = in_r("quantreg", "rq.fit.lasso(cbind(1, X), y, lambda = 0.15 * nrow(X))$coefficients")
    lad = sized("LAD-lasso path", 100, 1000)
    yield Race(*lad, path_with(loss="lad", **raw), "rq, one lambda", rq, 0.5)
    gap, ours = (
        objective_gap(lambda r: np.abs(r).mean(), 0.15),
        matrix_with(loss="lad", lam=0.15, **raw),
    )
    yield Race(*sized("LAD-lasso, one lambda", 100, 1000), ours, "rq", rq, None, gap)
    lmrob, ours = in_r("robustbase", "coef(lmrob(y ~ X))"), matrix_with(penalty="none")
    yield Race(*sized("MM", 100000, 50), ours, "lmrob", lmrob, 0.1, coefficient_gap)
    glmrob = in_r("robustbase", "coef(glmrob(y ~ X, family = poisson))")
    ours = matrix_with(family=robfit.Poisson(overdispersion=0), loss="huber", penalty="none")
    work = sized("Robust Poisson", 100000, 50, "poisson")
    yield Race(*work, ours, "glmrob", glmrob, 0.25, coefficient_gap)
    ours, gap = (
        matrix_with(loss="huber", lam=0.05, scale=1.0, **raw),
        objective_gap(huber_loss, 0.05),
    )
    yield Race(*sized("Huber-lasso, one lambda", 200, 20000), ours, "skglm", skglm_huber, None, gap)


# Each yields races. A new kind of design or family is one more function.
GROUPS = [
    default_races,
    coupled_races,
    sparse_races,
    cross_validation_races,
    path_races,
    robust_peer_races,
]


def run(race):
    x, y = race.data()
    function = race.ours(x, y)
    seconds, result = timed(function)
    row = {"work": race.name, "robfit (s)": seconds, "peer": race.peer, "aim": race.aim}
    if (theirs := race.theirs(x, y)) is not None:
        row |= {"peer (s)": theirs[0], "ratio": seconds / theirs[0]}
        row["gap"] = race.gap and race.gap(x, y, result, theirs[1])
    return row | {"peak (MB)": peak_megabytes(function)}


def start_up():
    code = "import robfit; robfit.fit('stack.loss ~ .', robfit.datasets.load('stackloss'))"
    fit = partial(subprocess.run, [sys.executable, "-c", code], check=True)
    return timed(fit, clock=time.perf_counter)[0]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", default="")
    arguments = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
    threadpool_limits(1)
    races = [race for group in GROUPS for race in group() if re.search(arguments.only, race.name)]
    robfit.fit_matrix(*simulated(50, 20))  # compiles the kernels
    rows = [run(race) for race in tqdm(races, disable=None, leave=False)]
    order = ["work", "robfit (s)", "peer", "peer (s)", "ratio", "aim", "gap", "peak (MB)"]
    print(tabulate([[row.get(key) for key in order] for row in rows], order, "github", ".3g"))
    print("\ngap: the relative excess of our objective; without a penalty, the coefficients' gap")
    print("Skipped:", ", ".join({row["peer"] for row in rows if "ratio" not in row}) or "none")
    print(f"A new process imports robfit and fits in {start_up():.2f} s")


if __name__ == "__main__":
    main()
