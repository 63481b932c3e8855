"""Random operators. Their distributions are held to SciPy's in `test_sampling.py`."""

import numpy as np
from mpmath import mp

from opmatrix.opdb.drafts import Tensor


def rrelu(input, lower=1 / 8, upper=1 / 3):
    slope = (mp.mpf(lower) + upper) / 2
    return np.frompyfunc(lambda x: x if x > 0 else x * slope, 1, 1)(input)


LOOPS = {"nn.functional.rrelu": rrelu}
CALLS = {
    "nn.functional.rrelu": [
        {"input": Tensor((70,))},
        {"input": Tensor((2, 3, 4)), "lower": -0.3, "upper": 0.9},
    ]
}

# OpInfo files `x.normal_(mean, std)` under `normal`, and only that method takes complex numbers.
LACKING_DTYPES = dict.fromkeys(("normal", "nn.functional.dropout"), "complex64 complex128")


def _as_function(*args):
    if isinstance(args[0], float):  # this variant's samples have `std` first
        return args[1], args[0], *args[2:]
    in_place = len(args) == 3 and hasattr(args[0], "new_full")
    return (args[0].new_full(args[0].shape, args[1]), args[2]) if in_place else args


REORDERED = {"normal": _as_function}

DISAGREEMENTS = {"rand_like": {"must be in [0, 1)": "its OpInfo calls randn_like by mistake"}}

_UNREAD = ("sliced input read as packed",)
NO_WITNESS = {
    **dict.fromkeys(("rand_like", "randn_like"), _UNREAD),
    **dict.fromkeys(("rand", "randperm", "uniform", "random_"), (*_UNREAD, "input modified")),
}
