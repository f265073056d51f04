"""The default fit's coefficient error, as a multiple of an oracle's, in many scenarios.

python -m tests.benchmarks.accuracy [--runs 100] [--seed 0] [--loss auto] [name ...]
"""

import argparse

import numpy as np
from tabulate import tabulate

from tests.support.scenarios import SCENARIOS, Score, error_and_oracle


def row(name, runs, seed, loss):
    samples = (SCENARIOS[name](np.random.default_rng([seed, run])) for run in range(runs))
    mean = Score(*np.mean([error_and_oracle(sample, loss=loss) for sample in samples], axis=0))
    return f"`{name}`", SCENARIOS[name].__doc__, mean.error / mean.oracle, mean.false, mean.missed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SCENARIOS))
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--loss", default="auto")
    given = parser.parse_args()
    rows = [row(name, given.runs, given.seed, given.loss) for name in given.names]
    print(tabulate(rows, ["Scenario", "Data", "Error ratio", "False", "Missed"], "github", ".2f"))


if __name__ == "__main__":
    main()
