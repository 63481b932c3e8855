"""Twenty float32 operators on torch-cpu, beside a bare loop over PyTorch's own OpInfo inputs.

python benchmarks/elementwise.py [ROUNDS]
"""

import json
import sys
import time
from collections import Counter
from contextlib import suppress
from typing import Any

from timing import OPMATRIX, least, process

OPS = (
    "abs neg exp expm1 log log1p sqrt rsqrt sin cos tanh sigmoid erf floor ceil reciprocal "
    "add sub maximum minimum"
)
CHECKS = "values,extremes,layout"
SMALL = 1000  # elements of a result


def peer() -> Counter[str]:
    import numpy as np
    import torch
    from torch.testing._internal.common_methods_invocations import op_db

    figures: Counter[str] = Counter()
    np.seterr(all="ignore")
    for info in (x for x in op_db if x.name in OPS.split() and not x.variant_test_name):
        last = time.perf_counter()
        for sample in info.reference_inputs("cpu", torch.float32):
            got, same = info(sample.input, *sample.args, **sample.kwargs), sample.numpy()
            expected = torch.as_tensor(info.ref(same.input, *same.args, **same.kwargs))
            with suppress(AssertionError):
                torch.testing.assert_close(got, expected, equal_nan=True, check_dtype=False)
            seconds, last = time.perf_counter() - last, time.perf_counter()
            figures.update(cases=1, elements=got.numel(), started=seconds)
            if got.numel() <= SMALL:
                figures.update(small_cases=1, small_seconds=seconds)
    return figures


def ours() -> dict[str, Any]:
    """As `opmatrix run --jobs 1` does it, timed from when the backend has loaded."""
    from opmatrix.opdb.records import Settings, Shard
    from opmatrix.opdb.selection import select
    from opmatrix.runners.lane import Lane

    shard = Shard(cells=tuple(select(OPS, "float32", CHECKS)), settings=Settings(depth="full"))
    with Lane() as lane:
        lane.probe("torch-cpu")
        start = time.perf_counter()
        results = list(lane.run(shard, "torch-cpu"))
        started = time.perf_counter() - start
    assert all(result.status == "pass" for result in results)
    cases, elements = (sum(getattr(r, name) for r in results) for name in ("cases", "elements"))
    return {"cases": cases, "elements": elements, "started": started}


def ours_small() -> dict[str, Any]:
    """This process is the judge, and the kernels run in a supervised child as always."""
    from unittest.mock import patch

    import scipy.special  # noqa: F401  (the peer has it before it starts, too)

    from opmatrix.opdb.cases import cases_of
    from opmatrix.opdb.records import Settings
    from opmatrix.opdb.selection import select
    from opmatrix.runners.examine import examine
    from opmatrix.runners.isolation.supervisor import Supervisor

    def small(*arguments: Any) -> list[Any]:
        return [case for case in cases_of(*arguments) if case.size <= SMALL]

    cells, settings = select(OPS, "float32", CHECKS), Settings(depth="full")
    with Supervisor("torch-cpu") as kernels, patch("opmatrix.runners.examine.cases_of", small):
        _ = kernels.target
        start = time.perf_counter()
        cases = sum(examine(cell, settings, kernels).cases for cell in cells)
        return {"small_cases": cases, "small_seconds": time.perf_counter() - start}


def main(rounds: int) -> None:
    command = "run", "--backend", "torch-cpu", "--ops", OPS, "--dtypes", "float32"
    command += "--checks", CHECKS, "--depth", "full", "--jobs", "1"
    found = least(
        rounds,
        peer=lambda: process(sys.executable, __file__, "peer"),
        ours=lambda: process(sys.executable, __file__, "ours"),
        small=lambda: process(sys.executable, __file__, "ours_small"),
        command=lambda: process(*OPMATRIX, *command),
    )
    loop, own = found["peer"], found["ours"] | found["small"] | found["command"]
    for name, side in (("the loop", loop), ("opmatrix", own)):
        print(f"{name}:", ", ".join(f"{key} {round(side[key], 3):,}" for key in sorted(side)))
    print(f"whole process: {own['whole'] / loop['whole']:.2f} of the loop's time")
    for what, seconds in (("elements", "started"), ("small_cases", "small_seconds")):
        ratio = own[what] / own[seconds] / (loop[what] / loop[seconds])
        print(f"{what} a second, once started: {ratio:.2f} times the loop's")


if __name__ == "__main__":
    word = sys.argv[1] if sys.argv[1:] else "3"
    if word.isdecimal():
        main(int(word))
    else:
        print(json.dumps({"peer": peer, "ours": ours, "ours_small": ours_small}[word]()))
