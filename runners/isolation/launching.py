"""Starting processes quickly. This module imports nothing slow."""

import gc
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from opmatrix.runners.isolation.fork_client import ForkServer
from opmatrix.runners.isolation.process import Child, build_module_launcher

_DEFAULTS = {
    # Two threads still take a library's parallel paths, while the lanes fill the cores.
    "OMP_NUM_THREADS": "2",
    "OMP_WAIT_POLICY": "PASSIVE",
    "OPENBLAS_THREAD_TIMEOUT": "4",  # its own threads ignore that, and spin for 2^n cycles
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}
# The lanes already fill the cores.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)

# Else glibc hands each large temporary back to the system, and the next one faults it in again.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**27)}

_early_judges: list[Child] = []


def launch_judge_process(kernel_environment: Mapping[str, str] | None = None) -> Child:
    """It judges nothing until it is sent the time limit of a call."""
    if kernel_environment is None:
        with suppress(IndexError):
            return _early_judges.pop()
        kernel_environment = os.environ
    environment = {**_KEEP_FREED_MEMORY, **kernel_environment, **ONE_THREAD}
    judge = Child(build_module_launcher("opmatrix.runners.isolation.judge_process", environment))
    judge.send(dict(kernel_environment))
    return judge


@contextmanager
def early_judge() -> Iterator[None]:
    """The first lane's processes do their imports while the command does its own."""
    _early_judges.append(launch_judge_process())
    try:
        yield
    finally:
        while _early_judges:
            _early_judges.pop().close()


def launch_fork_server(
    environment: Mapping[str, str], module: str = "opmatrix.runners.isolation.kernel_process"
) -> ForkServer:
    """The parent of kernel processes, each of which runs the `serve` function of `module`."""
    return ForkServer(module, {**_DEFAULTS, **environment, "JAX_ENABLE_X64": "1"})


@contextmanager
def uncollected() -> Iterator[None]:
    """For imports, whose objects stay: the collector need not visit them, now or later."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
