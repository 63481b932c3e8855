"""How much drift a diff finds between reports: python benchmarks/drift.py REPORT REPORT...

Each report is compared with every other, in both directions. Between reruns or seeds of the same
kernels there should be none.
"""

import sys
from collections import Counter
from itertools import permutations
from pathlib import Path

from opmatrix.cli.sources import read_report
from opmatrix.opdb.reports.comparison import compare


def main(paths: list[str]) -> None:
    reports = [read_report(Path(path)) for path in paths]
    compared, drifted = 0, Counter[str]()
    for base, head in permutations(reports, 2):
        diff = compare(base, head)
        compared += diff.compared
        drifted.update(f"{change.op} {change.dtype} {change.check}" for change in diff.drift)
    print(f"drift in {drifted.total():,} of {compared:,} comparisons of a cell")
    for cell, times in drifted.most_common():
        print(f"{times:6} {cell}")


if __name__ == "__main__":
    main(sys.argv[1:])
