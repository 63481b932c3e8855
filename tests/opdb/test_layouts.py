"""Laying an array out must not change what a kernel reads from it."""

import math
from itertools import product

import numpy as np
import pytest

from opmatrix.opdb.dtypes import BFLOAT16, BOOL, COMPLEX128, FLOAT32, INT16
from opmatrix.opdb.layouts import LAYOUTS, LAZY_VIEWS, conform, place

SHAPES = [(), (1,), (7,), (0, 3), (3, 1), (4, 5), (2, 3, 4, 5), (2, 1, 3, 1, 2)]


def counting(shape, dtype):
    values = np.arange(1, 1 + math.prod(shape)).reshape(shape)
    values = values * (1 + 2j) if dtype.kind == "c" else values % 2 if dtype == BOOL else values
    return np.asarray(values).astype(dtype)


def read(placed):
    """Element by element, as a kernel would."""
    places = [placed.offset + np.dot(at, placed.strides) for at in np.ndindex(*placed.shape)]
    return placed.storage[np.array(places, int)].reshape(placed.shape)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_conformed_array_reads_back_unchanged(layout):
    dtypes = [BFLOAT16, FLOAT32, COMPLEX128, *(() if layout in LAZY_VIEWS else (BOOL, INT16))]
    for shape, dtype in product(SHAPES, dtypes):
        array = conform(counting(shape, dtype), layout)
        placed, resolve = place(array, layout), LAZY_VIEWS.get(layout, np.asarray)
        assert (array.shape, array.dtype) == (shape, dtype)
        assert (placed.view().shape, placed.storage.dtype) == (shape, dtype)
        assert resolve(read(placed)).tobytes() == array.tobytes(), (shape, dtype)
        assert resolve(placed.view()).tobytes() == array.tobytes(), (shape, dtype)
        assert conform(array, layout).tobytes() == array.tobytes(), (shape, dtype)
        assert placed.storage.size >= placed.offset + array.size


@pytest.mark.parametrize("layout", LAYOUTS)
def test_conforming_keeps_one_value_for_each_address_and_the_gaps_hold_nan(layout):
    array = conform(counting((2, 3, 4, 5), FLOAT32), layout)
    storage = place(array, layout).storage
    addresses = {"expanded": 3 * 4 * 5, "overlapping": 1 + 1 + 2 + 3 + 4}.get(layout, array.size)
    assert np.unique(array).size == np.count_nonzero(~np.isnan(storage)) == addresses


@pytest.mark.parametrize("layout", LAYOUTS[1:])
def test_a_kernel_that_ignores_the_layout_reads_other_values(layout):
    array = conform(counting((2, 3, 4, 5), COMPLEX128), layout)
    assert not np.array_equal(place(array, layout).storage[: array.size], array.reshape(-1))


def test_strides_are_pytorchs():
    array = counting((2, 3, 4, 5), FLOAT32)
    assert place(array, "channels-last").strides == (60, 1, 15, 3)
    assert place(array, "transposed").strides == (1, 2, 6, 24)
    assert place(array, "expanded").strides == (0, 20, 5, 1)
