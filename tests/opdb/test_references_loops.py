"""The references that are not elementwise, against plain loops in mpmath."""

from functools import partial

import numpy as np
import pytest

from opmatrix.opdb.calls import Call, map_leaves
from opmatrix.opdb.drafts import Tensor
from opmatrix.opdb.dtypes import COMPLEXES, FLOAT32, FLOAT64, INT64
from opmatrix.opdb.judge import Question
from opmatrix.opdb.parameters import OWN_DTYPES, parameter_of
from opmatrix.opdb.registry import OPERATORS
from opmatrix.runners.backends.pytorch import path_of
from opmatrix.runners.backends.torch_functions import UnavailableFunction, find_function
from support import needs_torch
from support.definitions import declared
from support.exact import DEFINED, ELEMENTWISE, exact_value
from support.exact_errors import misses

T = Tensor
BOX, ROW, IMAGE = T((2, 3, 4)), T((70,)), T((1, 2, 5, 6))
ALONG = [{"input": BOX, "dim": 1}, {"input": ROW, "dim": -1}, {"input": T(()), "dim": 0}]
OVER_DIMS = [*ALONG, {"input": BOX, "dim": (-1, 0), "keepdim": True}]
OVER_ALL = [*OVER_DIMS, {"input": BOX}, {"input": BOX, "keepdim": True, "dim": ()}]
NOTHING = {"input": T((2, 0)), "dim": 1}
MATRICES = {"mat1": T((3, 9)), "mat2": T((9, 2))}
WINDOWS = [
    {"input": IMAGE, "kernel_size": 2},
    {"input": IMAGE, "kernel_size": (3, 2), "stride": (1, 3), "padding": (1, 0)},
    {"input": IMAGE, "kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True},
    {"input": T((2, 5, 6)), "kernel_size": (2, 3), "stride": 2, "padding": 1, "ceil_mode": True},
    {"input": IMAGE, "kernel_size": 1, "stride": 3, "ceil_mode": True},
]
INDEX = {"input": BOX, "dim": -2, "index": T((2, 5, 3), "below.3")}

# The first call of each operator is also made on every one of FILLS.
CALLS = {
    "sum": [*OVER_ALL, NOTHING],
    "mean": [*OVER_ALL, NOTHING],
    "amax": OVER_ALL,
    "argmax": [*ALONG, {"input": T((3, 9), "ties"), "dim": 1, "keepdim": True}, {"input": BOX}],
    "var": [*OVER_ALL, {"input": BOX, "correction": 0}, {"input": BOX, "correction": 2.5}],
    "logsumexp": [*OVER_DIMS, NOTHING],
    "cumsum": ALONG,
    "softmax": ALONG,
    "log_softmax": ALONG,
    "nn.functional.layer_norm": [
        {"input": BOX, "normalized_shape": (4,)},
        {"input": ROW, "normalized_shape": (70,), "bias": ROW, "eps": 0.5},
        {"input": BOX, "normalized_shape": (3, 4), "weight": T((3, 4)), "bias": T((3, 4))},
    ],
    "matmul": [
        {"input": T(left), "other": T(right)}
        for left, right in [
            *(((2, 1, 2, 3), (3, 3, 2)), ((70,), (70,)), ((2, 3, 4), (4,)), ((3,), (2, 3, 4))),
            ((2, 0), (0, 3)),
        ]
    ],
    "mm": [{"input": T((3, 9)), "mat2": T((9, 2))}],
    "bmm": [{"input": BOX, "mat2": T((2, 4, 2))}],
    "addmm": [
        {"input": T((3, 2)), **MATRICES, "beta": 3, "alpha": -2},
        {"input": T((2,)), **MATRICES},
        {"input": T((3, 1)), **MATRICES, "beta": 0},
    ],
    "nn.functional.conv2d": [
        {"input": IMAGE, "weight": T((2, 2, 2, 3)), "bias": T((2,)), "stride": (2, 3)},
        {"input": IMAGE, "weight": T((4, 1, 3, 2)), "groups": 2, "padding": (2, 1), "stride": 2},
        {"input": IMAGE, "weight": T((1, 2, 2, 2)), "padding": "same", "dilation": (1, 3)},
        {"input": T((4, 3, 5)), "weight": T((2, 2, 2, 2)), "groups": 2, "padding": "valid"},
    ],
    "nn.functional.max_pool2d": [*WINDOWS, WINDOWS[2] | {"dilation": (2, 1)}],
    "nn.functional.avg_pool2d": [
        *WINDOWS,
        *(window | {"count_include_pad": False} for window in WINDOWS[2:4]),
        WINDOWS[2] | {"divisor_override": -5},
    ],
    "sort": [*ALONG, {"input": BOX, "dim": 0, "descending": True}],
    "topk": [{"input": BOX, "k": 2}, {"input": BOX, "k": 2, "dim": 1, "largest": False}],
    "gather": [INDEX],
    "index_select": [INDEX | {"index": T((5,), "below.3")}],
    "scatter_add": [INDEX | {"src": T((3, 6, 3))}],
    "cat": [{"tensors": [BOX, T((2, 0, 4)), T((2, 1, 4))], "dim": -2}],
    "permute": [{"input": BOX, "dims": (1, -1, 0)}],
    "linalg.svd": [{"A": T((4, 3))}, {"A": T((2, 2, 5)), "full_matrices": False}],
    "fft.rfft": [
        {"input": T((2, 12))},
        {"input": T((37,)), "norm": "forward"},
        {"input": BOX, "n": 7, "dim": 1, "norm": "ortho"},
        {"input": BOX, "n": 3},
    ],
    **declared("CALLS"),
}
FILLS = ("binades.12", "binades", "offset", "offset.-80", "huge", "large", "small", "subnormal")
# By operator: other fills, for one that refuses those.
OWN_FILLS = declared("OWN_FILLS")
# By operator: what its definition gives, from PyTorch's results, if that is not the first.
OBSERVED = {"linalg.svd": lambda got: got[1]} | declared("OBSERVED")


def build(name, arguments, dtype, fill=None):
    def make(label, tensor):
        own = tensor.dtype is not None or parameter_of(label) in OWN_DTYPES
        refilled = T(tensor.shape, fill, tensor.axis) if fill and not own else tensor
        return refilled.build(label, dtype, seed=0)

    return Call(name, map_leaves(arguments, Tensor, make))


def test_every_operator_has_an_independent_definition_and_calls_to_try():
    assert {*CALLS, *ELEMENTWISE} == DEFINED <= set(OPERATORS)
    # What only moves data has no rounding, so PyTorch's own result is the test of it.
    defined = DEFINED | declared("DEFINED_IN").keys()
    rest = {op.family for op in OPERATORS.values() if op.name not in defined}
    assert rest <= {"shape", "view", "pad", "index", "foreach", "random"}


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        pytest.param(name, dtype, id=f"{name}-{dtype}")
        for name in CALLS
        for dtype in (FLOAT32, FLOAT64, *COMPLEXES, INT64)
        if dtype in OPERATORS[name].dtypes
    ],
)
def test_reference_is_far_closer_than_its_rule_demands(name, dtype):
    ordinary = [Question(build(name, call, dtype), "strict") for call in CALLS[name]]
    assert all(question.claims[0].defined.all() for question in ordinary)
    # Integers are rounded on their way to a float, which the definitions do not do.
    wrapping = ("binades", "huge") if ordinary[0].problem.dtype == INT64 else ()
    fills = wrapping if dtype == INT64 else OWN_FILLS.get(name, FILLS)
    extreme = [Question(build(name, CALLS[name][0], dtype, fill), "strict") for fill in fills]
    assert [line for question in ordinary + extreme for line in misses(question)] == []


@pytest.mark.parametrize("dtype", OPERATORS["linalg.svd"].dtypes, ids=str)
def test_reference_factors_are_orthonormal_and_rebuild_the_matrix(dtype):
    for arguments in CALLS["linalg.svd"]:
        question = Question(build("linalg.svd", arguments, dtype), "strict")
        assert question.judge(question.expected()).budget_used < 1 / 4


# The replacements that PyTorch documented for functions that it has since removed.
SUCCESSORS = {
    "cholesky": lambda torch, input, upper=False: torch.linalg.cholesky(input, upper=upper),
    "qr": lambda torch, input, some=True: torch.linalg.qr(input, "reduced" if some else "complete"),
}


@needs_torch
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", CALLS)
def test_definition_means_what_pytorch_means(name):
    import torch

    function = find_function(torch, path_of(name))
    if isinstance(function, UnavailableFunction):
        function = partial(SUCCESSORS[name], torch)
    for arguments in CALLS[name]:
        call = build(name, arguments, FLOAT64)
        tensors = map_leaves(call.arguments, np.ndarray, lambda _, x: torch.from_numpy(x))
        args, kwargs = OPERATORS[name].split(tensors)
        got = function(*args, **kwargs)
        if name in OBSERVED:
            got = OBSERVED[name](got)
        elif isinstance(got, tuple):
            got = got[0]
        exact = exact_value(name, call.arguments).astype(complex)
        assert got.shape == exact.shape, call
        np.testing.assert_allclose(
            got.resolve_conj().numpy().astype(complex), exact, rtol=1e-11, atol=1e-13
        )
