"""The default GLM on responses whose law is not the family's.

python -m tests.benchmarks.glm_laws [--runs 100] [name ...]
"""

import argparse

import numpy as np
from tabulate import tabulate

from tests.support.glm_scenarios import LAWS, Score, score

HEADERS = ["Law", "Wrong rows", "Error ratio", "Total", "Coverage", "False", "Found"]


def row(name, share, runs):
    scores = [score(LAWS[name], np.random.default_rng(run), share) for run in range(runs)]
    mean = Score(*np.mean(scores, axis=0))
    figures = mean.error / mean.oracle, mean.total, mean.covered, mean.false
    return f"`{name}`", f"{share:.0%}", *figures, mean.found if share else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(LAWS))
    parser.add_argument("--runs", type=int, default=100)
    given = parser.parse_args()
    rows = [row(name, share, given.runs) for name in given.names for share in (0, 0.1, 0.25)]
    print(tabulate(rows, HEADERS, "github", ".2f"))


if __name__ == "__main__":
    main()
