"""A run on JAX, with a cold cache and a warm one, beside its cases as plain eager calls.

python benchmarks/jax_calls.py [BACKEND]
"""

import json
import os
import sys
import time
from tempfile import TemporaryDirectory

from elementwise import OPS
from timing import OPMATRIX, process

CHECKS = "values,extremes"


def eager(name: str) -> dict[str, float]:
    """Only loading JAX and calling it are timed: not making the inputs, and nothing is judged."""
    from opmatrix.opdb.cases import cases_of
    from opmatrix.opdb.records import Settings
    from opmatrix.opdb.selection import select
    from opmatrix.runners.loading import load

    start = time.perf_counter()
    backend = load(name)
    import jax

    seconds, cases = time.perf_counter() - start, 0
    for cell in select(OPS, "float32", CHECKS):
        kernel = backend.kernels[cell.op, cell.dtype].function
        for call in (case.call() for case in cases_of(cell, Settings(depth="full"))):
            start = time.perf_counter()
            operands = jax.device_put(call.arrays, backend.device)
            kernel(**{**call.arguments, **operands}).block_until_ready()
            seconds, cases = seconds + time.perf_counter() - start, cases + 1
    return {"calls": seconds, "cases": cases}


def main(name: str = "jax-cpu") -> None:
    plain = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false", "JAX_ENABLE_X64": "1"}
    peer = process(sys.executable, __file__, "eager", name, environment=plain)
    print(f"{peer['cases']:,} eager calls: {peer['calls']:.1f} s")
    command = "run", "--backend", name, "--ops", OPS, "--dtypes", "float32", "--checks", CHECKS
    for jobs in ("1", "2"):
        with TemporaryDirectory() as folder:
            cached = os.environ | {"XDG_CACHE_HOME": folder}
            for cache in ("cold", "warm"):
                own = process(
                    *OPMATRIX, *command, "--depth", "full", "--jobs", jobs, environment=cached
                )
                print(f"--jobs {jobs}, {cache}: {peer['calls'] / own['whole']:.2f} times as fast")


if __name__ == "__main__":
    if sys.argv[1:2] == ["eager"]:
        print(json.dumps(eager(sys.argv[2])))
    else:
        main(*sys.argv[1:])
