"""Type promotion, against PyTorch's own."""

from itertools import product

import numpy as np
import pytest

from opmatrix.opdb.dtypes import ALL, find_dtype, promote_types, result_type
from support import needs_torch

OPERANDS = [*(np.ones(shape, dtype) for shape in ((1,), ()) for dtype in ALL), True, 1, 1.0, 1j]


def in_torch(operand):
    import torch

    if not isinstance(operand, np.ndarray):
        return operand
    return torch.ones(operand.shape, dtype=getattr(torch, operand.dtype.name))


def name_of(dtype):
    """opmatrix has no complex32 or bcomplex32, and takes the next wider type."""
    name = str(dtype).removeprefix("torch.")
    return "complex64" if name in ("complex32", "bcomplex32") else name


@needs_torch
def test_every_pair_of_dtypes_promotes_as_in_pytorch():
    import torch

    for pair in product(ALL, ALL):
        wanted = torch.promote_types(*(getattr(torch, dtype.name) for dtype in pair))
        assert promote_types(*pair).name == name_of(wanted), pair


@needs_torch
def test_every_pair_of_arrays_0d_arrays_and_scalars_promotes_as_in_pytorch():
    import torch

    for pair in product(OPERANDS, OPERANDS):
        assert result_type(pair).name == name_of(torch.result_type(*map(in_torch, pair))), pair


@needs_torch
def test_three_operands_promote_as_in_pytorch():
    import torch

    names = ("uint8", "int8", "int64", "float16", "bfloat16", "float64")
    arrays = [x for x in OPERANDS if isinstance(x, np.ndarray) and x.dtype.name in names]
    for triple in product(arrays, repeat=3):
        assert result_type(triple).name == name_of(torch.clamp(*map(in_torch, triple)).dtype), (
            triple
        )


@pytest.mark.parametrize(
    ("first", "second", "wanted"),
    [
        ("int64", "float16", "float16"),
        ("uint8", "int8", "int16"),
        ("float16", "bfloat16", "float32"),
        ("float64", "complex64", "complex128"),
        ("bool", "uint8", "uint8"),
    ],
)
def test_promotion_does_not_depend_on_order(first, second, wanted):
    first, second = find_dtype(first), find_dtype(second)
    assert promote_types(first, second).name == promote_types(second, first).name == wanted
