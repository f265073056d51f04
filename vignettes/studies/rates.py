"""Study 2: the error against n / (s log p), under heavy tails in the noise and the predictors."""

import numpy as np
import pandas as pd
from common import command_line, draw, generators, padded, panels, save, slope_error

import robfit

RATIOS = pd.Index([2, 4, 8, 16], name="n / (s log p)")
WIDTHS = (64, 128, 256)
PLAIN = {"penalty": "lasso", "scale": 1, "standardize": False}


def normal(rng, n, p):
    return rng.standard_normal((n, p))


def heavy(rng, n, p):
    """The multivariate t with 2 degrees of freedom: whole rows lie far out."""
    return normal(rng, n, p) / np.sqrt(rng.chisquare(2, (n, 1)) / 2)


def errors(p, draw_x, runs, **options):
    """The lasso's median error at each ratio, with s = sqrt(p) equal effects and Cauchy noise."""
    s = round(np.sqrt(p))
    beta = padded(np.full(s, 1 / np.sqrt(s)), p)

    def error(rng, n):
        x = draw_x(rng, n, p)
        y = x @ beta + 0.1 * rng.standard_cauchy(n)
        lam = 0.3 * np.sqrt(np.log(p) / n)
        return slope_error(robfit.fit_matrix(x, y, lam=lam, **PLAIN, **options).coef, beta)

    sizes = [round(ratio * s * np.log(p)) for ratio in RATIOS]
    return pd.Series(
        [np.median([error(rng, n) for rng in generators(runs)]) for n in sizes], RATIOS
    )


if __name__ == "__main__":
    arguments = command_line(__doc__, runs=20).parse_args()
    runs, axes = arguments.runs, panels(3, sharey=True)
    for ax, loss in zip(axes, ("classical", "huber"), strict=False):
        table = pd.DataFrame({f"p = {p}": errors(p, normal, runs, loss=loss) for p in WIDTHS})
        draw(ax, table, title=f"{loss.title()} loss, normal x")
    p = WIDTHS[0]
    weights = {
        "No weights": None,
        "Mallows": robfit.Mallows(b=np.sqrt(p), B=1),
        "Hill-Ryan": robfit.HillRyan(b=np.sqrt(p), B=1),
        "Mallows, automatic": "mallows",
    }
    table = {name: errors(p, heavy, runs, loss="huber", leverage=w) for name, w in weights.items()}
    draw(axes[2], pd.DataFrame(table), title=f"Huber loss, heavy-tailed x, p = {p}")
    for ax in axes:
        ax.set(xscale="log", yscale="log")
        ax.set_xticks(RATIOS, RATIOS)
        ax.set_xticks([], minor=True)
        ax.legend()
    axes[0].set_ylabel("Coefficient error")
    save(arguments.out / "rates.png")
