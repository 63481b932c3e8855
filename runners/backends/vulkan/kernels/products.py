"""Matrix products. The right factor is packed like a convolution's weights."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from opmatrix.opdb.dtypes import DType
from opmatrix.runners.backends.vulkan.bindings import walk
from opmatrix.runners.backends.vulkan.kernels.texels import pack, pack_weights, slices_of
from opmatrix.runners.backends.vulkan.program import Program
from opmatrix.runners.backends.vulkan.tensors import Tensor, expect


@dataclass(frozen=True)
class Factor:
    """A batch of packed matrices to multiply by."""

    blocks: Tensor
    depth: int
    columns: int

    @classmethod
    def of(cls, gpu: Program, matrices: Tensor) -> Self:
        *batch, depth, columns = matrices.shape
        if batch:
            matrices = gpu.dense(matrices).reshaped(math.prod(batch), depth, columns)
        else:
            matrices = matrices.with_axis(0)
        return cls(
            pack_weights(gpu, matrices.swapped(1, 2).with_axis(3), (*batch,)), depth, columns
        )

    def after(
        self,
        gpu: Program,
        left: Tensor,
        addend: Tensor | None = None,
        beta: float = 1,
        alpha: float = 1,
        dtype: DType | None = None,
    ) -> Tensor:
        """`alpha * left @ self + beta * addend`."""
        *_, rows, depth = left.shape
        expect(depth == self.depth, f"rows of {depth} do not meet columns of {self.depth}")
        batch = np.broadcast_shapes(left.shape[:-2], self.blocks.shape[:-3])
        result = gpu.new((*batch, rows, self.columns), left.dtype if dtype is None else dtype)
        a = pack(gpu, left, -1).broadcast((*batch, rows, slices_of(depth)))
        w = self.blocks.broadcast((*batch, *self.blocks.shape[-3:]))
        added = (addend or gpu.constant(0, w.dtype)).broadcast(result.shape)
        tiles = math.prod(batch) * slices_of(rows) * slices_of(self.columns)
        gpu.dispatch(
            *("matmul", tiles, {"a": a, "w": w, "addend": added}, {"y": result}),
            steps=slices_of(depth),
            extent=(rows, self.columns),
            depth=slices_of(depth),
            addend_strides=added.strides[-2:],
            alpha=float(alpha),
            beta=float(beta),
            **walk(batch, a, w, added),
        )
        return result


def matmul(gpu: Program, input: Tensor, other: Tensor) -> Tensor:
    """A vector is a row on the left and a column on the right, and the result loses that axis."""
    expect(input.ndim and other.ndim, "matmul takes no 0-d tensor")
    right = Factor.of(gpu, other if other.ndim > 1 else other.with_axis(1))
    result = right.after(gpu, input if input.ndim > 1 else input.with_axis(0))
    *batch, rows, columns = result.shape
    return result.reshaped(*batch, *[rows] * (input.ndim > 1), *[columns] * (other.ndim > 1))


def _product(gpu: Program, rank: int, left: Tensor, right: Tensor, *added: Any) -> Tensor:
    alike = left.ndim == right.ndim == rank and left.shape[:-2] == right.shape[:-2]
    expect(alike, f"both factors need {rank} dimensions, and the same batch")
    return Factor.of(gpu, right).after(gpu, left, *added)


def mm(gpu: Program, input: Tensor, mat2: Tensor) -> Tensor:
    return _product(gpu, 2, input, mat2)


def bmm(gpu: Program, input: Tensor, mat2: Tensor) -> Tensor:
    return _product(gpu, 3, input, mat2)


def addmm(
    gpu: Program, input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    return _product(gpu, 2, mat1, mat2, input, beta, alpha)


def baddbmm(
    gpu: Program,
    input: Tensor,
    batch1: Tensor,
    batch2: Tensor,
    *,
    beta: float = 1,
    alpha: float = 1,
) -> Tensor:
    return _product(gpu, 3, batch1, batch2, input, beta, alpha)


def linear(gpu: Program, weight: Tensor, bias: Tensor | None = None) -> Callable[..., Tensor]:
    expect(weight.ndim in (1, 2), "weight must be a matrix or a vector")
    factor = Factor.of(gpu, weight.swapped(0, 1) if weight.ndim == 2 else weight.with_axis(1))

    def run(gpu: Program, input: Tensor) -> Tensor:
        expect(input.ndim, "input needs a dimension")
        shape = input.shape[:-1] + weight.shape[:-1]
        addend = bias and bias.broadcast(shape)
        if addend and weight.ndim == 1:
            addend = addend.with_axis(addend.ndim)
        rows = input if input.ndim > 1 else input.with_axis(0)
        return factor.after(gpu, rows, addend).reshaped(*shape)

    return run


KERNELS: dict[str, Callable[..., Any]] = {x.__name__: x for x in (matmul, mm, bmm, addmm, baddbmm)}
PREPACKED = {"nn.functional.linear": linear}
