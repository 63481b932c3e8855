"""A Triton kernel. Try: opmatrix run --backend examples/triton_softmax.py

Without a GPU, TRITON_INTERPRET=1 runs it in Triton's interpreter.
"""

import os

import torch
import triton
import triton.language as tl

import opmatrix

device = "cpu" if os.environ.get("TRITON_INTERPRET") == "1" else "cuda"
backend = opmatrix.Backend("triton", "torch", device, versions={"triton": triton.__version__})

LONGEST_ROW = 2**13  # a row must fit the registers of one block
MOST_ROWS = 64 if device == "cpu" else 2**31 - 1  # the interpreter takes milliseconds for each


@triton.jit
def softmax_rows(source, target, length, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    places = tl.program_id(0).to(tl.int64) * length + columns
    row = tl.load(source + places, mask=columns < length, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, axis=0))
    tl.store(target + places, powers / tl.sum(powers, axis=0), mask=columns < length)


@backend.kernel("softmax", dtypes=["float32"])
def softmax(input, dim):
    # Triton reads memory, so it would miss the sign of a lazily negated view.
    rows = torch.atleast_1d(input).resolve_neg().movedim(dim, -1).contiguous()
    result, count, length = torch.empty_like(rows), rows.shape[:-1].numel(), rows.shape[-1]
    if length > LONGEST_ROW or count > MOST_ROWS:
        raise NotImplementedError("the rows are too long or too many")
    if rows.numel():
        softmax_rows[(count,)](rows, result, length, triton.next_power_of_2(length))
    return result.movedim(-1, dim).reshape(input.shape)
