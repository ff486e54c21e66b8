"""Prints AP for every pair of a data set's sources: fitted on `fit`, scored on `test`.

Run as `python -m benchmarks.pairs [DATA_SET...]`. A figure is marked if it falls short.
"""

import logging
import sys
from itertools import combinations

from benchmarks.splits import DATA, SETS, only, read_split, scored
from streamfuse.evaluation import evaluate
from streamfuse.fitting import fit

# The AP by which no model may trail the better source, and a fitted one either of those.
SLACK_UNFITTED, SLACK_FITTED = 1.0, 0.3


def figures(labelled, unseen):
    """The AP of each source alone, of no model, and of a fitted one."""
    alone = [evaluate(unseen[2], table) for table in unseen[1].values()]
    return [
        100 * each.ap for each in (*alone, scored(None, unseen), scored(fit(*labelled), unseen))
    ]


def report(name):
    """Prints a data set's pairs. Returns how many of their fitted models fall short."""
    labelled, unseen = (read_split(DATA / name / split) for split in ("fit", "test"))
    print(f"{name:36}   first  second  no model   fitted")
    misses = 0
    for pair in combinations(labelled[1], 2):
        first, second, plain, fitted = figures(only(labelled, pair), only(unseen, pair))
        trails = plain < max(first, second) - SLACK_UNFITTED
        hurts = fitted < max(first, second, plain) - SLACK_FITTED
        misses += hurts
        alone = f"  {' + '.join(pair):34}{first:8.1f}{second:8.1f}"
        print(f"{alone}{plain:10.1f}{' *'[trails]}{fitted:8.1f}{' *'[hurts]}".rstrip(), flush=True)
    return misses


def main(names):
    if unknown := set(names) - set(SETS):
        sys.exit(f"{min(unknown)!r} is none of {', '.join(SETS)}")
    if not DATA.is_dir():
        sys.exit(f"{DATA} is absent: set TEST_DATA (docs/development.md)")
    logging.getLogger("streamfuse").setLevel(logging.ERROR)
    if misses := sum(map(report, names or SETS)):
        sys.exit(f"{misses} fitted models fall short by more than {SLACK_FITTED} AP")


if __name__ == "__main__":
    main(sys.argv[1:])
