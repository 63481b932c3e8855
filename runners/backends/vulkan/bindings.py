"""What joins a shader to its arguments.

A shader defines `run(i)` for thread `i`. It reads tensor `x` as `x(place)` and writes tensor `y`
with `set_y(place, value)`, in 32 bits whatever the storage, and finds its numbers in `p`. Shapes
are among those numbers, so a shader is compiled once for each combination of dtypes.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from opmatrix.opdb.dtypes import BOOL, FLOAT16, FLOAT32, INT64, Array, DType, Shape
from opmatrix.runners.backends.vulkan.tensors import Tensor

WORKGROUP = 128  # the most threads that every Vulkan device allows
INT32 = np.dtype(np.int32)
MOST_AXES = 12

Number = int | float | tuple[int, ...] | Array


@dataclass(frozen=True)
class Shader:
    name: str
    body: str


@cache
def shader(name: str) -> Shader:
    text = files(__package__).joinpath("shaders", f"{name}.wgsl").read_text("utf-8")
    return Shader(name, re.sub(r'(?m)^#include "(\w+)"$', lambda x: shader(x[1]).body, text))


@dataclass(frozen=True)
class _Storage:
    """The WGSL type in memory and in registers, and how to get from one to the other."""

    stored: str
    held: str
    load: str = "{held}({data}[at])"
    store: str = "{data}[at] = {stored}(value);"


_STORAGE = {
    (FLOAT32, 1): _Storage("f32", "f32"),
    (FLOAT16, 1): _Storage("f16", "f32"),
    (FLOAT32, 4): _Storage("vec4<f32>", "vec4<f32>"),
    (FLOAT16, 4): _Storage("vec4<f16>", "vec4<f32>"),
    (INT32, 1): _Storage("i32", "i32"),
    (INT32, 4): _Storage("vec4<i32>", "vec4<i32>"),
    # WGSL has neither bytes nor 64-bit integers. Masks are only read, and indices fit 32 bits.
    (BOOL, 1): _Storage(
        "u32", "bool", "extractBits({data}[at / 4], u32(at % 4) * 8u, 8u) != 0u", ""
    ),
    (INT64, 1): _Storage(
        "vec2<i32>", "i32", "{data}[at].x", "{data}[at] = vec2(value, value >> 31u);"
    ),
}

_MAIN = f"""
const WORKGROUP = {WORKGROUP};

@compute @workgroup_size(WORKGROUP)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) groups: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {{
    run(i32(group.y * groups.x + group.x) * WORKGROUP + i32(thread));
}}
"""

Slot = tuple[str, DType, int, bool]  # a tensor's name, dtype and lanes, and whether it is written


@cache
def source(body: str, slots: tuple[Slot, ...], fields: tuple[str, ...]) -> str:
    lines = ["enable f16;"] if any(dtype == FLOAT16 for _, dtype, _, _ in slots) else []
    lines.append(f"struct Numbers {{ {', '.join(fields)} }}")
    lines.append("@group(0) @binding(0) var<uniform> p: Numbers;")
    for binding, (name, dtype, lanes, written) in enumerate(slots, 1):
        storage, access = _STORAGE[dtype, lanes], "read_write" if written else "read"
        words = {"data": f"{name}_data", "stored": storage.stored, "held": storage.held}
        place = f"let at = p.{name}_start + place;"
        lines += [
            f"@group(0) @binding({binding}) "
            f"var<storage, {access}> {name}_data: array<{storage.stored}>;",
            f"fn {name}(place: i32) -> {storage.held} "
            f"{{ {place} return {storage.load.format(**words)}; }}",
        ]
        if written:
            lines.append(
                f"fn set_{name}(place: i32, value: {storage.held}) "
                f"{{ {place} {storage.store.format(**words)} }}"
            )
    return "\n".join([*lines, _MAIN, body])


def laid_out(numbers: Mapping[str, Number]) -> tuple[tuple[str, ...], bytes]:
    """The fields of `Numbers`, and its bytes. With the widest first, none needs padding."""
    fields = sorted(map(_field, numbers, numbers.values()), key=lambda field: -len(field[1]))
    return tuple(text for text, _ in fields), b"".join(data for _, data in fields)


def _field(name: str, number: Number) -> tuple[str, bytes]:
    if isinstance(number, float):
        with np.errstate(over="ignore"):
            return f"{name}: f32", np.float32(number).tobytes()
    try:
        whole = np.array(number, INT32)
    except OverflowError:
        raise NotImplementedError(f"the shaders take `{name}` in 32 bits") from None
    kinds = ("i32", f"vec{whole.size}<i32>", f"array<vec4<i32>, {whole.size // 4}>")
    return f"{name}: {kinds[whole.ndim]}", whole.tobytes()


def walk(shape: Shape, *tensors: Tensor) -> dict[str, Any]:
    """The numbers of `walk.wgsl`, for the tensors' leading axes. Axes merge if they can."""
    axes: list[tuple[int, list[int]]] = []
    for axis, size in enumerate(shape):
        steps = [tensor.strides[axis] for tensor in tensors]
        if axes and axes[-1][1] == [step * size for step in steps]:
            axes[-1] = axes[-1][0] * size, steps
        elif size != 1:
            axes.append((size, steps))
    if len(axes) > MOST_AXES:
        raise NotImplementedError(f"the shaders walk at most {MOST_AXES} separate dimensions")
    sizes, strides = np.zeros((2, MOST_AXES, 4), INT32)
    for axis, (size, steps) in enumerate(axes):
        sizes[axis], strides[axis, : len(steps)] = size, steps
    return {"rank": len(axes), "sizes": sizes, "strides": strides}
