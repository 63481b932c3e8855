"""Tame calls that between them take every branch of every adapter, and ways to make them."""

import numpy as np
import pytest

from opmatrix.opdb.calls import Call, map_leaves
from opmatrix.opdb.cases import cases_of
from opmatrix.opdb.drafts import Tensor
from opmatrix.opdb.dtypes import FLOAT32, FLOAT64
from opmatrix.opdb.parameters import parameter_of
from opmatrix.opdb.records import Cell, Settings
from opmatrix.opdb.registry import OPERATORS
from opmatrix.runners.backends.torch_functions import UnavailableFunction
from opmatrix.runners.execution import Returned
from opmatrix.runners.invocation import invoke
from support.definitions import declared

_random = np.random.default_rng(0)


def floats(*shape, dtype=FLOAT32):
    return _random.uniform(-2, 2, shape).astype(dtype)


def positive(*shape):
    return _random.uniform(0.5, 2, shape).astype(FLOAT32)


def ints(*shape, dtype=np.int32, low=-9, high=9):
    return _random.integers(low, high, shape).astype(dtype)


def index(*shape, size):
    return ints(*shape, dtype=np.int64, low=0, high=size)


def call(op, *args, **kwargs):
    op = op if op in OPERATORS else f"nn.functional.{op}"
    return Call(op, dict(OPERATORS[op].signature.bind(*args, **kwargs).arguments))


def dtype_of(call):
    op = OPERATORS[call.op]
    operands = (x.dtype for k, x in call.arrays.items() if parameter_of(k) in op.operand_names)
    others = (call.arguments.get("dtype"), FLOAT32, op.dtypes[-1])
    return next(x for x in (*operands, *others) if x is not None and x in op.dtypes).name


def outcome(backend, call):
    return invoke(backend, dtype_of(call), call.op, call.placed())


def outputs(backend, call):
    result = outcome(backend, call)
    assert isinstance(result, Returned), result
    assert not result.modified
    return result.outputs


def needs_torch():
    return pytest.importorskip("torch", reason="needs PyTorch: pip install torch")


UNARY = "abs neg sign floor ceil round isnan exp exp2 expm1 sin cos tanh sinh erf sigmoid i0"
BINARY = "add sub mul div eq lt maximum minimum remainder atan2 hypot copysign"

CALLS = [
    *(call(op, floats(5)) for op in [*UNARY.split(), "relu", "silu", "gelu", "softplus"]),
    *(call(op, positive(5)) for op in ("log", "log1p", "sqrt", "rsqrt", "reciprocal")),
    *(call(op, floats(2, 1), floats(5)) for op in BINARY.split()),
    call("exp", ints(5, dtype=np.int64)),
    call("add", floats(5), floats(5), alpha=-1.5),
    call("add", ints(5), 2.5),
    call("add", floats(5), floats(dtype=FLOAT64)),
    call("sub", ints(5), ints(5), alpha=3),
    call("div", ints(5, dtype=np.int64), ints(5, dtype=np.int64, low=1)),
    call("div", ints(2, 5), ints(5, low=2), rounding_mode="trunc"),
    call("div", ints(5, dtype=np.int8), -2, rounding_mode="trunc"),
    call("div", ints(5), -2, rounding_mode="floor"),
    call("div", floats(5), positive(5), rounding_mode="trunc"),
    call("pow", positive(5), floats(5)),
    call("pow", floats(5), 3),
    call("bitwise_and", ints(5), ints(5)),
    call("where", floats(5) > 0, floats(5), 2.5),
    call("clamp", floats(5), min=-0.5),
    call("clamp", floats(5), min=floats(5), max=floats(5)),
    call("lerp", floats(5), floats(5), 0.25),
    call("addcmul", floats(5), floats(5), floats(5)),
    call("addcmul", floats(5), floats(5), floats(5), value=-2),
    call("gelu", floats(5), approximate="tanh"),
    call("softplus", floats(5), beta=2, threshold=1),
    call("softmax", floats(3, 5), dim=0, dtype=FLOAT64),
    call("softmax", floats(), dim=-1),
    call("log_softmax", floats(3, 5), dim=-1),
    call("sum", floats(3, 5)),
    call("sum", floats(3, 0), dim=1),
    call("sum", ints(3, 5, dtype=np.uint8, low=100, high=255), dim=(0, -1), keepdim=True),
    call("mean", floats(3, 5), dim=0, dtype=FLOAT64),
    call("amax", floats(3, 5), dim=()),
    call("argmax", floats(3, 5), dim=-1, keepdim=True),
    call("argmax", floats(), dim=0),
    call("var", floats(3, 5)),
    call("var", floats(3, 5), dim=0, correction=0, keepdim=True),
    call("logsumexp", floats(3, 5), dim=1),
    call("cumsum", ints(3, 5, dtype=np.int8, low=100, high=127), dim=1),
    call("matmul", floats(2, 1, 3, 4), floats(3, 4, 2)),
    call("mm", floats(3, 4), floats(4, 2)),
    call("bmm", floats(2, 3, 4), floats(2, 4, 2)),
    call("addmm", floats(2), floats(3, 4), floats(4, 2)),
    call("addmm", floats(2), floats(3, 4), floats(4, 2), beta=-2, alpha=0.5),
    call("addmm", floats(2) * np.nan, floats(3, 4), floats(4, 2), beta=0),
    call("conv2d", floats(4, 5, 6), floats(2, 4, 2, 3), padding="same", dilation=(3, 1)),
    call("conv2d", floats(2, 4, 5, 6), floats(6, 2, 3, 2), floats(6), (2, 1), 1, groups=2),
    call("layer_norm", floats(3, 5), (5,)),
    call("layer_norm", floats(2, 3, 5), (3, 5), floats(3, 5), floats(3, 5), eps=0.5),
    call("max_pool2d", floats(2, 7, 8), 3, stride=2, padding=1, dilation=(1, 2), ceil_mode=True),
    call("max_pool2d", floats(1, 2, 5, 5), (2, 3), padding=1, ceil_mode=True),
    call("avg_pool2d", floats(2, 6, 7), 3, stride=2, padding=1, ceil_mode=True),
    call("avg_pool2d", floats(1, 2, 6, 7), 3, padding=1, ceil_mode=True, count_include_pad=False),
    call("avg_pool2d", floats(2, 6, 7), 2, divisor_override=3),
    call("sort", ints(9, 2, low=0, high=3), dim=0, descending=True, stable=True),
    call("topk", floats(5, 3), 2, dim=0),
    call("searchsorted", np.sort(floats(9)), floats(2, 3), right=True, out_int32=True),
    call("searchsorted", np.array([3, 1, 2]), ints(4), side="right", sorter=np.array([1, 2, 0])),
    call("nan_to_num", np.array([np.nan, np.inf, -np.inf, 1], FLOAT32), nan=2, neginf=-7),
    call("gather", floats(3, 5), 1, index(3, 7, size=5)),
    call("gather", floats(3, 5), -1, index(1, 7, size=5)),
    call("scatter_add", floats(3, 5), -2, index(6, 4, size=3), floats(7, 5)),
    call("index_select", floats(3, 5), 1, index(7, size=5)),
    call("index_select", floats(3, 5), 0, index(size=3)),
    call("cat", [floats(2, 3), floats(2, 0), floats(2, 1)], dim=-1),
    call("permute", floats(2, 3, 4), (-1, 0, 1)),
    call("nn.functional.pad", floats(3, 4), (2, 1)),
    call("nn.functional.pad", floats(3, 4), (0, 1, 2, 0), value=-0.3),
    call("nn.functional.pad", floats(), ()),
    *(
        call("nn.functional.pad", floats(2, 3, 4), (1, 2, 2, 0), mode)
        for mode in ("reflect", "replicate", "circular")
    ),
    call("linalg.svd", floats(5, 3), full_matrices=False),
    call("fft.rfft", floats(5, 3), n=8, dim=0, norm="ortho"),
]


def generated(op):
    """For each set of arguments among the operator's quick cases, the smallest with some data."""
    dtype = FLOAT32 if FLOAT32 in op.dtypes else op.dtypes[-1]
    found = {}
    for case in cases_of(Cell(op=op.name, dtype=dtype.name, check="values"), Settings()):
        shapes = [tensor.shape for tensor in case.draft.tensors.values()]
        if all(shapes) and not any(0 in shape for shape in shapes):
            found.setdefault(frozenset(case.draft.arguments), case)
    return [case.call() for case in found.values()]


# Where the operator's own cases are too many, or hold some that JAX cannot express.
CALLS += [
    call(op, **map_leaves(arguments, Tensor, lambda label, x: x.build(label, FLOAT32, seed=0)))
    for op, samples in declared("SAMPLES").items()
    for arguments in samples
]
_WRITTEN = {sample.op for sample in CALLS}
_GENERATED = [generated(op) for op in OPERATORS.values() if op.name not in _WRITTEN]
_FULLEST = [max(calls, key=lambda call: len(call.arguments)) for calls in _GENERATED]
# Compiling them all takes minutes, so `make test` has one call of each such operator.
USUAL = [*CALLS, *_FULLEST]
CALLS += [sample for calls in _GENERATED for sample in calls]


def select_available_calls(backend):
    """`CALLS`, without the functions that the installed PyTorch has removed."""
    functions = {x: backend.kernels[x.op, dtype_of(x)].function for x in CALLS}
    return [x for x in CALLS if not isinstance(functions[x], UnavailableFunction)]


def params(samples):
    return [
        pytest.param(x, id=str(x), marks=() if x in USUAL else pytest.mark.sweep) for x in samples
    ]
