"""An exhaustive float32 sweep, beside the kernel and the float64 reference alone.

    python benchmarks/exhaustive.py [--backend jax-cpu] [--ops exp2,erfc,sinh] [--every 5]

Both sides take the same pieces, in turn, once started. Ours is a lane, with all its processes. The
peer is given its inputs ready on the device, and computes the reference in blocks that fit a cache.
"""

import argparse
import re
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

from opmatrix.opdb.exhaustive.domain import CALL_SIZE, PIECE_SIZE, cases_in
from opmatrix.opdb.exhaustive.screen import BLOCK
from opmatrix.opdb.layouts import place
from opmatrix.opdb.records import PIECES, Settings, Shard
from opmatrix.opdb.registry import LISTED
from opmatrix.opdb.selection import select
from opmatrix.runners.arrays import cpu_model, open_library, to_numpy
from opmatrix.runners.lane import Lane
from opmatrix.runners.loading import load, resolve

OPS = "exp2,erfc,sinh,log,sin,tanh,sigmoid,gelu,sqrt,floor"


def children():
    return psutil.Process().children(recursive=True)


def children_seconds():
    return sum(sum(child.cpu_times()[:2]) for child in children())


def peak_mib():
    texts = (Path(f"/proc/{child.pid}/status").read_text() for child in children())
    return max(int(re.search(r"VmHWM:\s*(\d+)", text)[1]) for text in texts) / 1024


@contextmanager
def timed(seconds, cpu_clock):
    wall, cpu = time.perf_counter(), cpu_clock()
    yield
    seconds.update(wall=time.perf_counter() - wall, cpu=cpu_clock() - cpu)


@np.errstate(all="ignore")
def peer(backend, cell, piece, seconds):
    op, library = LISTED[cell.op], open_library(backend.arrays, backend.device)
    kernel = backend.kernel_for(op, cell.dtype).function
    for case in cases_in(cell, piece):
        ((name, tensor),) = case.draft.tensors.items()
        others = {key: value for key, value in case.draft.arguments.items() if key != name}
        inputs = (np.arange(CALL_SIZE, dtype=np.uint32) + np.uint32(tensor.start)).view(np.float32)
        operand = library.build(place(inputs)).value
        with timed(seconds, time.process_time):
            args, kwargs = op.split({name: operand, **others})
            to_numpy(kernel(*args, **kwargs))
            for start in range(0, CALL_SIZE, BLOCK):
                op.reference(**{name: inputs[start : start + BLOCK].astype(np.float64)}, **others)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--backend", default="jax-cpu", type=resolve)
    parser.add_argument("--ops", default=OPS)
    parser.add_argument("--every", default=5, type=int, help="take one piece in so many; 1 for all")
    options = parser.parse_args()
    backend, pieces = load(options.backend), range(0, PIECES, options.every)
    print(f"{options.backend} on {cpu_model()}: {len(pieces)} of {PIECES} pieces; ns per input")
    print(f"{'':10}{'peer':>7}{'ours':>7}{'ratio':>7}{'CPU: peer':>12}{'ours':>7}{'ratio':>7}")
    with Lane() as lane:

        def ours(cell, piece):
            shard = Shard(cells=(cell,), settings=Settings(profile=backend.profile), piece=piece)
            (result,) = lane.run(shard, options.backend)
            assert result.sweep and result.sweep.inputs == PIECE_SIZE, result.cause

        for cell in select(options.ops, "float32", "exhaustive"):
            ours(cell, 1), peer(backend, cell, 1, Counter())  # to load and to compile
            our_seconds, peer_seconds = Counter(), Counter()
            for piece in pieces:
                peer(backend, cell, piece, peer_seconds)
                with timed(our_seconds, children_seconds):
                    ours(cell, piece)
            line = f"{LISTED[cell.op].short_name:10}"
            for clock in ("wall", "cpu"):
                theirs, own = (
                    x[clock] * 1e9 / (len(pieces) * PIECE_SIZE) for x in (peer_seconds, our_seconds)
                )
                line += f"{theirs:7.2f}{own:7.2f}{own / theirs:7.2f}     "
            print(line.rstrip(), flush=True)
        print(f"largest process: {peak_mib():.0f} MiB")


if __name__ == "__main__":
    main()
