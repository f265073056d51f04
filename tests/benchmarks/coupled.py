"""The default multinomial and Cox fits beside an oracle, which knows the terms and the wrong rows.

python -m tests.benchmarks.coupled --runs 100
"""

import argparse
import warnings

import numpy as np
from tabulate import tabulate

import robfit
from tests.support.coupled_data import FORMULAS, SPOILS, drawn

HEADERS = ["Family", "Wrong rows", "Error ratio", "Coverage", "Missed", "False", "Found", "Flagged"]


def run(family, spoil, seed):
    frame, slopes, wrong = drawn(family, 300, 1000, spoil, seed)
    names = np.array([f"x{j}" for j in range(len(slopes))])
    real = np.atleast_2d(slopes.T).any(axis=0)
    model = robfit.fit(FORMULAS[family], frame, family=family)
    formula = FORMULAS[family].replace(".", " + ".join(names[real]))
    oracle = robfit.fit(formula, frame[~wrong], family=family, loss="classical", penalty="none")
    errors = [
        np.linalg.norm(fit.coef.reindex(names, fill_value=0).to_numpy() - slopes)
        for fit in (model, oracle)
    ]
    table, chosen = model.summary().table, real & np.isin(names, model.support)
    table = table[np.isin([name.partition(":")[0] for name in table.index], names[chosen])]
    true = slopes[chosen].ravel()
    covered = np.mean((table["lower"] <= true) & (true <= table["upper"])) if len(true) else np.nan
    flagged = np.isin(frame.index, model.outliers().index)
    found = flagged[wrong].mean() if wrong.any() else np.nan
    false = len(model.support) - chosen.sum()
    return *errors, covered, real.sum() - chosen.sum(), false, found, flagged[~wrong].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--only", choices=list(SPOILS))
    given, rows = parser.parse_args(), []
    warnings.simplefilter("ignore")
    for family in [given.only] if given.only else SPOILS:
        for spoil in SPOILS[family]:
            runs = [run(family, spoil, given.first + seed) for seed in range(given.runs)]
            ours, oracle, *rest = np.nanmean(runs, axis=0)
            rows.append([family, spoil, ours / oracle, *rest])
    print(tabulate(rows, HEADERS, floatfmt=".3f"))


if __name__ == "__main__":
    main()
