"""CPU seconds of an exact LAD-lasso path, beside quantreg's rq.fit.lasso at one of its lambdas.

Needs Rscript with quantreg.
"""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

import robfit

R_CODE = """
arguments <- commandArgs(TRUE); d <- as.matrix(read.table(arguments[1]))
y <- d[, 1]; X <- cbind(1, d[, -1]); lam <- as.numeric(arguments[2])
run <- function() quantreg::rq.fit.lasso(X, y, lambda = lam * nrow(X))$coefficients
b <- run(); seconds <- min(replicate(3, sum(system.time(run())[1:2])))
cat(format(c(seconds, mean(abs(y - X %*% b)) + lam * sum(abs(b[-1]))), digits = 15))
"""


def main(n=100, p=1000):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, p))
    y = x[:, :5] @ [1.5, 0.5, 1, 1.5, 1] + 0.5 * rng.normal(size=n) + 20 * (np.arange(n) < n / 10)
    seconds = []
    for _ in range(4):
        start = time.process_time()
        path = robfit.path_matrix(x, y, loss="lad", penalty="lasso", standardize=False)
        seconds.append(time.process_time() - start)
    lam, coef = path.lams[50], path.coef.to_numpy()[50]
    ours = np.abs(y - coef[0] - x @ coef[1:]).mean() + lam * np.abs(coef[1:]).sum()
    with tempfile.TemporaryDirectory() as folder:
        script, table = Path(folder, "time.R"), Path(folder, "data.txt")
        script.write_text(R_CODE)
        np.savetxt(table, np.column_stack([y, x]))
        answer = subprocess.check_output(["Rscript", script, table, str(lam)], text=True)
    peer, theirs = map(float, answer.split())
    print(
        f"robfit, {len(path.lams)} lambdas (up to {path.sizes.max()} terms): {min(seconds):.3f} s"
    )
    print(f"quantreg, one lambda: {peer:.3f} s; ratio {min(seconds) / peer:.2f}")
    print(f"objective relative to quantreg's: {ours / theirs - 1:+.1e}")


if __name__ == "__main__":
    main()
