"""Elementwise operators, whose shaders come from the expression language."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np

from opmatrix.opdb.calls import map_leaves
from opmatrix.opdb.dtypes import BOOL
from opmatrix.runners.backends.expressions import wgsl
from opmatrix.runners.backends.expressions.binding import bind
from opmatrix.runners.backends.expressions.definition import Definition
from opmatrix.runners.backends.expressions.nodes import Type, cast, select
from opmatrix.runners.backends.expressions.polynomials import fast_sigmoid
from opmatrix.runners.backends.vulkan.bindings import Shader, shader, walk
from opmatrix.runners.backends.vulkan.program import Program
from opmatrix.runners.backends.vulkan.tensors import Tensor, expect

_ARITHMETIC = "abs add clamp div exp floor_divide lerp log mul pow sigmoid sqrt sub tanh"
_ACTIVATIONS = "gelu hardshrink hardsigmoid hardswish hardtanh leaky_relu relu threshold"
_DEFINED = (*_ARITHMETIC.split(), *(f"nn.functional.{name}" for name in _ACTIVATIONS.split()))

_GLU = Definition("nn.functional.glu", lambda input, gate: input * fast_sigmoid(gate))
_MASKED_FILL = Definition(
    "masked_fill", lambda input, mask, value: select(cast(mask, Type.BOOL), value, input)
)


@cache
def _shader(definition: Definition, in_place: bool) -> Shader:
    """WebGPU binds a buffer for reading or for writing, so in place the first operand is `y`."""
    loads = [f"let arg_{x} = x{lane}(at[{lane}]);" for lane, x in enumerate(definition.operands)]
    own = f"at[{len(loads)}]"
    if in_place:
        loads[0] = f"let arg_{definition.operands[0]} = y({own});"
    loads += [f"let arg_{name} = p.arg_{name};" for name in definition.scalars]
    steps, result = wgsl.statements(definition.expression(Type.FLOAT32))
    lines = ["if i >= p.threads { return; }", "let at = locate(i);", *loads, *steps]
    body = "\n    ".join(["fn run(i: i32) {", *lines, f"set_y({own}, {result});"])
    name = definition.op.rpartition(".")[2] + "_" * in_place
    return Shader(name, "\n".join([shader("walk").body, wgsl.PRELUDE, body, "}"]))


def _evaluate(
    gpu: Program,
    definition: Definition,
    operands: Mapping[str, Any],
    scalars: Mapping[str, float],
    target: Tensor,
) -> Tensor:
    in_place = target is operands[definition.operands[0]]
    spread = [gpu.operand(operands[name]).broadcast(target.shape) for name in definition.operands]
    reads = {f"x{lane}": tensor for lane, tensor in enumerate(spread) if lane or not in_place}
    numbers = walk(target.shape, *spread, target)
    numbers |= {f"arg_{name}": float(value) for name, value in scalars.items()}
    gpu.dispatch(_shader(definition, in_place), target.size, reads, {"y": target}, **numbers)
    return target


def _defined(op: str, in_place: bool, gpu: Program, /, **arguments: Any) -> Tensor:
    def outline(label: str, tensor: Tensor) -> Any:
        return np.broadcast_to(np.empty((), tensor.dtype), tensor.shape)

    call = bind(op, map_leaves(arguments, Tensor, outline))
    target = gpu.updating(arguments["input"]) if in_place else gpu.floats(call.shape, call.dtype)
    return _evaluate(gpu, call.definition, arguments, call.scalars, target)


def _masked_fill(
    in_place: bool, gpu: Program, input: Tensor, mask: Tensor, value: Tensor | float
) -> Tensor:
    expect(mask.dtype == BOOL, "mask must be of bools")
    value = gpu.operand(value)
    expect(not value.ndim, "value must be a number, or have no dimensions")
    shape = np.broadcast_shapes(input.shape, mask.shape)
    target = gpu.updating(input) if in_place else gpu.new(shape, input.dtype)
    return _evaluate(gpu, _MASKED_FILL, {"input": input, "mask": mask, "value": value}, {}, target)


def glu(gpu: Program, input: Tensor, dim: int = -1) -> Tensor:
    axis = input.axis(dim)
    expect(input.ndim and input.shape[axis] % 2 == 0, "the dimension needs an even size")
    half = input.shape[axis] // 2
    halves = {"input": input.sliced(axis, half), "gate": input.sliced(axis, half, None)}
    return _evaluate(gpu, _GLU, halves, {}, gpu.new(halves["gate"].shape, input.dtype))


def _kernels(in_place: bool) -> dict[str, Callable[..., Tensor]]:
    defined = {op: partial(_defined, op, in_place) for op in _DEFINED}
    return {**defined, "masked_fill": partial(_masked_fill, in_place)}


KERNELS = {**_kernels(False), "nn.functional.glu": glu}
# PyTorch has these two only out of place.
IN_PLACE = {
    op: kernel for op, kernel in _kernels(True).items() if not op.endswith(("gelu", "hardshrink"))
}
