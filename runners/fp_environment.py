"""Detecting and undoing a kernel's change to its thread's floating-point environment."""

import ctypes
import sys
from collections.abc import Callable

from opmatrix.runners.execution import Broke, Outcome

_LIBC = ctypes.CDLL(None)
_FENV_BYTES = 256  # more than `fenv_t` takes on any platform
_BELOW_HALF_ULP = sys.float_info.epsilon / 8
_SMALLEST_NORMAL = sys.float_info.min
_SUBNORMAL = _SMALLEST_NORMAL / 2
# By whether 1 + e rounds up, and whether -1 - e and 1 - e round down.
_ROUNDING_MODES = {
    (False, False, False): "to nearest",
    (True, False, False): "upward",
    (False, True, True): "downward",
    (False, False, True): "toward zero",
}


def check_fp_environment(call: Callable[[], Outcome]) -> Outcome:
    """The outcome of `call`, or a failure if it leaves a change that later kernels would meet."""
    saved, before = ctypes.create_string_buffer(_FENV_BYTES), _probe_environment()
    _LIBC.fegetenv(saved)
    outcome = call()
    after = _probe_environment()
    if after == before:
        return outcome
    _LIBC.fesetenv(saved)
    changes = (f"{name} is {after[name]}" for name in after if after[name] != before[name])
    summary = f"changed the floating-point environment: {' and '.join(changes)} after the call"
    return Broke("fail", summary, code="fp_environment_changed")


def _probe_environment() -> dict[str, str]:
    """By arithmetic: on x86, `fegetround` reads the x87 control word and not MXCSR."""
    small = _BELOW_HALF_ULP
    flushes = not (_SMALLEST_NORMAL / 2 > 0 and _SUBNORMAL > 0)
    return {
        "the rounding mode": _ROUNDING_MODES[1 + small > 1, -1 - small < -1, 1 - small < 1],
        "flushing of subnormals": "on" if flushes else "off",
    }
