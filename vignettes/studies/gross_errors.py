"""Study 4: bounded losses with the elastic net under gross errors, and their stationary points."""

import numpy as np
import pandas as pd
from common import command_line, draw, generators, padded, panels, save

import robfit

ROWS, DIRECTION, LAM, ALPHA = 200, padded(np.full(4, 0.5), 50), 0.1, 0.9
SHARES = pd.Index([0, 0.1, 0.2, 0.3, 0.4], name="Share of gross errors")
NORMS = pd.Index([1, 2, 4, 8, 16], name="Norm of the coefficients")
BOUNDED = {"Welsch": robfit.Welsch(), "Tukey": robfit.Tukey()}
LOSSES = BOUNDED | {"Huber": robfit.Huber(), "Classical": robfit.Classical()}
PLAIN = {"penalty": robfit.ElasticNet(ALPHA), "scale": 1, "standardize": False, "intercept": False}


def sample(rng, share, norm):
    """Uniform predictors of variance 1, and standard normal noise or gross errors of SD 20."""
    x = rng.uniform(-np.sqrt(3), np.sqrt(3), (ROWS, len(DIRECTION)))
    noise = rng.standard_normal(ROWS)
    noise[: round(share * ROWS)] *= 20
    return x, x @ DIRECTION * norm + noise


def solution(x, y, loss):
    return robfit.fit_matrix(x, y, loss=loss, lam=LAM, **PLAIN).coef.to_numpy()


def median_error(loss, share, runs):
    fits = [solution(*sample(rng, share, 2), loss) for rng in generators(runs)]
    return np.median(np.linalg.norm(fits - 2 * DIRECTION, axis=1))


def descend(x, y, loss, starts):
    """Composite gradient descent from each column of `starts`; it shares no solver with robfit."""
    step, coef = ROWS / np.linalg.norm(x, 2) ** 2, starts
    for _ in range(5000):
        moved = coef + step * x.T @ loss.psi(y[:, None] - x @ coef) / ROWS
        shrunk = np.sign(moved) * np.maximum(np.abs(moved) - step * LAM * ALPHA, 0)
        coef, last = shrunk / (1 + step * LAM * (1 - ALPHA)), coef
        if np.abs(coef - last).max() < 1e-7:
            break
    return coef


def agreement(rng, loss, norm):
    """The share of 5 random starts that end at robfit's fit, and that fit's relative error."""
    x, y = sample(rng, 0.2, norm)
    coef = solution(x, y, loss)
    ends = descend(x, y, loss, norm / 4 * rng.standard_normal((len(DIRECTION), 5)))
    same = np.abs(ends - coef[:, None]).max(axis=0) < 1e-4
    return same.mean(), np.linalg.norm(coef / norm - DIRECTION)


if __name__ == "__main__":
    arguments = command_line(__doc__, runs=20).parse_args()
    runs, (left, right) = arguments.runs, panels(2)
    errors = {name: [median_error(LOSSES[name], s, runs) for s in SHARES] for name in LOSSES}
    draw(left, pd.DataFrame(errors, SHARES), title="Coefficient error", yscale="log")
    agreed = pd.DataFrame(index=NORMS)
    for name, loss in BOUNDED.items():
        results = np.array([[agreement(rng, loss, n) for rng in generators(runs)] for n in NORMS])
        agreed[name] = results[..., 0].mean(axis=1)
        print(f"{name}: worst relative error at each norm", results[..., 1].max(axis=1).round(2))
    draw(right, agreed, title="Starts that end at robfit's fit", xscale="log", ylim=(-0.03, 1.03))
    right.set_xticks(NORMS, NORMS)
    right.minorticks_off()
    left.legend()
    save(arguments.out / "gross_errors.png")
