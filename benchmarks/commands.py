"""What whole commands cost: starting, a second job, and ten times the cases.

python benchmarks/commands.py
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import OPMATRIX, Figures, least, process

EXAMPLE = Path(__file__).parent.parent / "examples" / "my_kernels.py"
# Each of these has the same cases, and costs about the same.
ALIKE = "exp,exp2,expm1,sin,cos,tan,atan,sinh,cosh,tanh"
# The peak of the largest process, of those that it or its children waited for.
WITH_MEMORY = """
import json, resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL)
print(json.dumps({"MiB": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024}))
"""


def starting() -> None:
    kernel = "run", "--backend", str(EXAMPLE), "--ops", "log1p", "--dtypes", "float32"
    found = least(
        10,
        imports=partial(process, sys.executable, "-c", "import numpy, scipy.special"),
        help=partial(process, *OPMATRIX, "--help"),
        run=partial(process, *OPMATRIX, *kernel),
    )
    for name in ("help", "run"):
        ratio = found[name]["whole"] / found["imports"]["whole"]
        print(f"{name}: {ratio:.2f} of the time to import NumPy and SciPy")


def measured(ops: str, jobs: int) -> Figures:
    with TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        command = "run", "--backend", "torch-cpu", "--ops", ops, "--dtypes", "f32,c64"
        command += "--depth", "full", "--jobs", str(jobs), "--json", str(report)
        figures = process(sys.executable, "-c", WITH_MEMORY, *OPMATRIX, *command)
        return figures | {
            "cases": sum(x["cases"] for x in json.loads(report.read_text())["results"])
        }


def side_by_side() -> Figures:
    """Two whole runs at once, which share nothing: what this machine can give a second job."""
    with ThreadPoolExecutor(2) as threads:
        return max(threads.map(measured, [ALIKE] * 2, [1] * 2), key=itemgetter("whole"))


def growing() -> None:
    found = least(
        1,
        tenth=partial(measured, ALIKE.partition(",")[0], 1),
        one=partial(measured, ALIKE, 1),
        two=partial(measured, ALIKE, 2),
        both=side_by_side,
    )
    print(f"two jobs: {found['one']['whole'] / found['two']['whole']:.2f} times as fast as one")
    print(f"two runs at once: {2 * found['one']['whole'] / found['both']['whole']:.2f} times")
    for figure in ("cases", "whole", "MiB"):
        small, large = found["tenth"][figure], found["one"][figure]
        print(f"{figure}: {small:,.0f} and {large:,.0f}, which is {large / small:.2f} times")


if __name__ == "__main__":
    starting()
    growing()
