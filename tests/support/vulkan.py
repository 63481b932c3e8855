"""The Vulkan device of this machine, which in CI is lavapipe."""

import pytest

from opmatrix.opdb.calls import Call
from opmatrix.runners.backend import BackendUnavailable
from opmatrix.runners.backends.vulkan.device import open_device
from opmatrix.runners.trial import Bench
from support.in_process import InProcess


def needs_vulkan():
    try:
        return open_device()
    except BackendUnavailable as reason:
        pytest.skip(str(reason))


def attempt(backend, op, cell="float32", /, *, profile="relaxed", **arguments):
    bench = Bench(InProcess(backend), cell, profile)
    return bench.attempt(bench.ask(Call(op, arguments)))
