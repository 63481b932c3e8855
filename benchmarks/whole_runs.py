"""The CPU time of a run of every cell, estimated from cells drawn at random.

python benchmarks/whole_runs.py BACKEND quick|full [--one-in N]

The caches are cold. Cells that are drawn share less than a whole run's do, so it errs high.
"""

import argparse
import math
import os
import random
import statistics
from collections import Counter
from tempfile import TemporaryDirectory

import psutil

from opmatrix.opdb.records import Settings, Shard
from opmatrix.opdb.selection import select
from opmatrix.runners.lane import Lane


def seconds_so_far() -> float:
    """Of the judge and the kernels. One that has ended counts in its parent's figures."""
    own = psutil.Process()
    below = sum(sum(process.cpu_times()[:4]) for process in own.children(recursive=True))
    return below + own.cpu_times().children_user + own.cpu_times().children_system


def main(backend: str, depth: str, one_in: int) -> None:
    cells = select()
    drawn = sorted(random.Random(0).sample(range(len(cells)), len(cells) // one_in))
    seconds, statuses = [], Counter[str]()
    with Lane() as lane:
        settings = Settings.model_validate({"depth": depth, "profile": lane.probe(backend).profile})
        shard = Shard(cells=tuple(cells[place] for place in drawn), settings=settings)
        list(lane.run(Shard(cells=tuple(select("mul", "float32")), settings=settings), backend))
        last = seconds_so_far()  # what only the first cells cost is not to be multiplied
        for result in lane.run(shard, backend):
            now = seconds_so_far()
            seconds.append(now - last)
            statuses[result.status] += 1
            last = now
    minutes = statistics.mean(seconds) * len(cells) / 60
    error = statistics.stdev(seconds) * math.sqrt((1 - 1 / one_in) / len(drawn)) * len(cells) / 60
    print(f"{backend}, {depth}: {minutes:.1f} minutes, with a sampling error of {error:.1f}")
    print(f"{len(drawn):,} of {len(cells):,} cells: {dict(statuses)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend")
    parser.add_argument("depth", choices=["quick", "full"])
    parser.add_argument("--one-in", type=int, default=20)
    with TemporaryDirectory() as folder:
        os.environ.update(XDG_CACHE_HOME=folder, TORCHINDUCTOR_CACHE_DIR=folder)
        main(**vars(parser.parse_args()))
