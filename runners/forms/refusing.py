"""Invalid calls, which a kernel is to refuse by raising."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opmatrix.opdb.operator import Arguments, Operator
from opmatrix.runners.arrays import Library
from opmatrix.runners.execution import Inapplicable
from opmatrix.runners.forms import Driver, Plain


def refused(library: Library, call: Callable[[], Any]) -> np.bool_:
    try:
        library.synchronize(call())
    except NotImplementedError:
        raise
    except Exception:
        library.check_device()  # an illegal access is no refusal
        return np.True_
    return np.False_


def _invalid(op: Operator, plain: Plain, library: Library, arguments: Arguments) -> Any:
    return refused(library, lambda: plain(**arguments))


def _bad_data(op: Operator, plain: Plain, library: Library, arguments: Arguments) -> Any:
    if library.accelerator:
        raise Inapplicable("a device need not check the data that it is given")
    return _invalid(op, plain, library, arguments)


DRIVERS = {"invalid": Driver(_invalid), "bad-data": Driver(_bad_data)}
