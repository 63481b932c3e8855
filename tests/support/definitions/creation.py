"""Making and converting tensors. Their definitions need dtypes, and so have tests of their own."""

from opmatrix.opdb.registry import OPERATORS

_TESTS = {"creation": "test_creation.py", "cast": "test_casts.py", "amp": "test_mixed_precision.py"}
DEFINED_IN = {op.name: _TESTS[op.family] for op in OPERATORS.values() if op.family in _TESTS}
DEFINED_IN["_scaled_mm"] = _TESTS["amp"]
LACKING_DTYPES = {"arange": "complex64 complex128"}

_ZEROS, _MODIFIED, _SLICED = "all zeros", "input modified", "sliced input read as packed"
_NO_TENSOR = (_MODIFIED, _SLICED)
NO_WITNESS = {
    **{
        op.name: (_SLICED,) if op.tensors else _NO_TENSOR
        for op in OPERATORS.values()
        if op.family == "creation"
    },
    **dict.fromkeys(("zeros", "empty", "zero_"), (_ZEROS, *_NO_TENSOR)),
    **dict.fromkeys(("zeros_like", "empty_like"), (_ZEROS, _SLICED)),
    "resize_": _NO_TENSOR,
    **dict.fromkeys(("resize_as_", "item", "_amp_update_scale_"), (_SLICED,)),
    "to": ("`non_blocking` ignored", "`copy` ignored"),
    "copy_": ("`non_blocking` ignored",),
    "_scaled_mm": ("`use_fast_accum` ignored",),
}
