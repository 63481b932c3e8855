"""The source that is compiled: the emitted formulas, a target's loops, and the table of kernels."""

import json
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from opmatrix.opdb.dtypes import FLOATS
from opmatrix.runners.backends.expressions.binding import DTYPES, served
from opmatrix.runners.backends.expressions.c_family import CEmitter, CudaEmitter
from opmatrix.runners.backends.expressions.definition import Definition, Integers
from opmatrix.runners.backends.expressions.emitting import emit
from opmatrix.runners.backends.expressions.nodes import Type, cast
from opmatrix.runners.backends.expressions.operators import DEFINITIONS

_HERE = Path(__file__).resolve().parent
_COMPUTED = {"uint64_t": Type.INT64, "float": Type.FLOAT32, "double": Type.FLOAT64}

# The operators that are written in common/, with the call that serves each.
_OF_NUMBERS = {
    **{
        op: f"reduce(call, {op.upper()})"
        for op in ("sum", "prod", "amax", "amin", "argmax", "argmin")
    },
    "cumsum": "along_dim(call, CUMSUM)",
    "matmul": "matmul(call)",
    "mm": 'product(call, "input", 2, "mat2", 2)',
    "bmm": 'product(call, "input", 3, "mat2", 3)',
    "mv": 'product(call, "input", 2, "vec", 1)',
    "dot": 'product(call, "input", 1, "tensor", 1)',
    "addmm": 'product(call, "mat1", 2, "mat2", 2)',
    "baddbmm": 'product(call, "batch1", 3, "batch2", 3)',
    "nn.functional.linear": "linear(call)",
    "nn.functional.max_pool2d": "pool2d(call, false)",
}
_OF_FLOATS = {
    **{op: f"reduce(call, {op.upper()})" for op in ("mean", "var", "std")},
    **{op: f"along_dim(call, {op.upper()})" for op in ("softmax", "log_softmax")},
    "nn.functional.layer_norm": "layer_norm(call)",
    "nn.functional.conv2d": "conv2d(call)",
    "nn.functional.avg_pool2d": "pool2d(call, true)",
    "nn.functional.adaptive_avg_pool2d": "adaptive_avg_pool2d(call)",
}


def c_source() -> str:
    return _whole(_c_formulas(), "cpu/kernels.h")


def cuda_source() -> str:
    return _whole(_cuda_formulas(), "cuda/kernels.cuh")


def _whole(formulas: Iterator[str], loops: str) -> str:
    headers = (loops, "common/elementwise.h", "common/rows.h", "common/windows.h")
    lines = (
        "#include <math.h>",
        "#include <stdint.h>",
        f"#define MOST_INPUTS {max(len(_slots(x)) for x in DEFINITIONS)}",
        *formulas,
        *(f'#include "{_HERE / header}"' for header in headers),
        "static const definition DEFINITIONS[] = {",
        *map(_described, DEFINITIONS),
        "};",
        *_library(),
    )
    return "\n".join(lines) + "\n"


def _slots(definition: Definition) -> tuple[str, ...]:
    return (*definition.operands, *definition.scalars)


def _numbered(type: Type) -> list[tuple[int, Definition]]:
    return [
        (n, x) for n, x in enumerate(DEFINITIONS) if type.is_float or x.integers is Integers.KEPT
    ]


def _c_formulas() -> Iterator[str]:
    yield f"#define EXP_FORMULA {[x.op for x in DEFINITIONS].index('exp')}"
    for type in (Type.FLOAT32, Type.FLOAT64):
        yield from CEmitter(type, ()).typedefs()
    for name, type in _COMPUTED.items():
        parameters = f"({name} *out, const {name} *const *in, int64_t count)"
        for number, definition in _numbered(type):
            emitter = CEmitter(type, _slots(definition))
            lines, result = emit(cast(definition.expression(type), type), emitter)
            yield f"static void formula_{number}_{name}{parameters} {{ /* {definition.op} */"
            yield f"for (int64_t i = 0; i < count; i += {emitter.lanes}) {{"
            yield from lines
            yield f"*({emitter.vector(type)} *)(out + i) = {result};\n}}}}"
        entries = ", ".join(f"[{n}] = formula_{n}_{name}" for n, _ in _numbered(type))
        yield f"static void (*const FORMULAS_{name}[]){parameters} = {{{entries}}};"


def _cuda_formulas() -> Iterator[str]:
    for name, type in _COMPUTED.items():
        yield f"static __device__ __noinline__ {name} evaluate(int formula, const {name} *in) {{"
        yield "switch (formula) {"
        for number, definition in _numbered(type):
            emitter = CudaEmitter(_slots(definition))
            lines, result = emit(cast(definition.expression(type), type), emitter)
            yield f"case {number}: {{ /* {definition.op} */"
            yield from lines
            yield f"return {result};\n}}"
        yield "default: return 0;\n}}"


def _described(definition: Definition) -> str:
    """As the `definition` of common/elementwise.h."""
    slots = _slots(definition)
    fields = (
        len(definition.operands),
        len(slots),
        slots,
        [definition.scalars.get(name) or 0 for name in slots],
        definition.integers,
        *(definition.when or (None, None)),
        definition.ascending,
        definition.always_float32,
        definition.expression(Type.FLOAT32).type is Type.BOOL,
    )
    return f"{_c(fields)},"


def _c(value: object) -> str:
    if isinstance(value, tuple | list):
        return f"{{{', '.join(map(_c, value))}}}"
    if isinstance(value, Integers):
        return value.name
    return "NULL" if value is None else json.dumps(value)


def _library() -> Iterator[str]:
    dtypes = {**served(DTYPES), **dict.fromkeys(_OF_NUMBERS, DTYPES)}
    calls, entries = _OF_NUMBERS | _OF_FLOATS, []
    for op, group in groupby(enumerate(DEFINITIONS), lambda pair: pair[1].op):
        numbers = [number for number, _ in group]
        calls[op] = f"elementwise(call, DEFINITIONS, {numbers[0]}, {numbers[-1]})"
    for op, call in calls.items():
        function = f"call_{op.rpartition('.')[2]}"
        names = " ".join(dtype.name for dtype in dtypes.get(op, FLOATS))
        yield f"static om_status {function}(om_call *call) {{ return {call}; }}"
        entries.append(f'{{"{op}", "{names}", OM_STRIDES, {function}}}')
    yield "OM_LIBRARY({})".format(",\n".join(entries))
