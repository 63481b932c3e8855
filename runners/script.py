"""A stand-alone script for one call, fit to paste into a bug report. It imports no backend."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from opmatrix.opdb.calls import Call, map_leaves
from opmatrix.opdb.cases import Case
from opmatrix.opdb.dtypes import COMPLEX128, FLOAT64, WITH_FLOAT8, Array, Shape, is_complex
from opmatrix.opdb.explain import describe
from opmatrix.opdb.layouts import CONTIGUOUS, LAZY_VIEWS, Strided
from opmatrix.opdb.records import LONGEST_TEXT
from opmatrix.opdb.registry import OPERATORS, operator_named
from opmatrix.runners.backend import Backend
from opmatrix.runners.backends.jax_adapters.adapter import PLATFORMS
from opmatrix.runners.backends.jax_adapters.inlining import inline
from opmatrix.runners.backends.literals import Library, Symbol, define, elements, literal
from opmatrix.runners.backends.pytorch import DEVICES, path_of
from opmatrix.runners.execution import Broke, Unsupported
from opmatrix.runners.invocation import invoke
from opmatrix.runners.trial import Finding, Trial

_MAX_INLINED_ELEMENTS = 2**16
_MOST_PRINTED = 64  # elements in full; beyond that the library abridges

# By the name that calls for it.
_IMPORTS = {
    "base64": "import base64",
    "zlib": "import zlib",
    "inf": "from math import inf, nan",
    "nan": "from math import inf, nan",
    "jax": "import jax",
    "jnp": "import jax.numpy as jnp",
    "ml_dtypes": "import ml_dtypes",
    "np": "import numpy as np",
    "torch": "import torch",
    "lax": "from jax import lax",
    "Call": "from opmatrix.opdb.calls import Call",
    "load": "from opmatrix.runners.loading import load",
    "replay": "from opmatrix.runners.script import replay",
}
# As in `arrays.observed`.
_OBSERVED = {
    "number": ["got = np.asarray(got)"],
    "strides": ["got = got, np.array(got.stride(), np.int64)"],
    "entries": ["got = got.indices(), got.values()"],
}


@dataclass(frozen=True)
class _Program:
    library: Library
    setup: list[str]
    operands: list[str]
    call: list[str]  # binds `got`


def script_of(spec: str, dtype: str, trial: Trial, finding: Finding | None) -> str:
    trial = finding.smallest if finding else trial
    call, worst = trial.question.call, trial.example().worst
    notes = [f"{call}: {finding.cause.text}" if finding else str(call)]
    notes += [describe(worst)] if worst else []
    index = worst.index if worst and worst.subject in ("result", "values") else None
    return write_script(spec, dtype, call, trial.question.expected(), notes, index)


def get_short_script(spec: str, dtype: str, case: Case, finding: Finding) -> str:
    """One that fits a record. Where the operands are too long, it generates them from the id."""
    if finding.smallest.question.call.size <= _MAX_INLINED_ELEMENTS:
        script = script_of(spec, dtype, finding.smallest, finding)
        if len(script) <= LONGEST_TEXT:
            return script
    command = ["repro", case.id, "--backend", spec, "--script", "standalone.py"]
    return "\n".join(
        [
            "# The operands are too long to inline here. This runs the case, and writes a script.",
            "import subprocess",
            "import sys",
            "",
            f"arguments = {command!r}",
            'subprocess.run([sys.executable, "-m", "opmatrix", *arguments], check=False)',
            "",
        ]
    )[:LONGEST_TEXT]


def write_script(
    backend_spec: str,
    dtype: str,
    call: Call,
    expected: tuple[Array, ...],
    notes: list[str],
    worst: Shape | None = None,
) -> str:
    """`worst` is an index into the first output, which is printed too where that is long."""
    if operator_named(call.op).form:
        program = _through_opmatrix(call, backend_spec, dtype)
    elif backend_spec in DEVICES:
        program = _torch(call, DEVICES[backend_spec])
    elif backend_spec in PLATFORMS:
        program = _jax(call, PLATFORMS[backend_spec])
    else:
        program = _through_opmatrix(call, backend_spec, dtype)
    # A library answers a list of one with a tuple of one, which `replay` unpacks.
    several = len(expected) > 1 or ("self" in call.arguments and program.library != "np")
    report = _report(tuple(map(_narrowed, expected)), program.library, worst, several)
    blocks = [program.setup, program.operands, program.call, report]
    body = "\n\n".join("\n".join(block) for block in blocks if block)
    used = {node.id for node in ast.walk(ast.parse(body)) if isinstance(node, ast.Name)}
    imports = dict.fromkeys(line for name, line in _IMPORTS.items() if name in used)
    comments = [_comment(line) for note in notes for line in note.splitlines()]
    return "\n".join([*comments, *imports, "", body, ""])


def replay(backend: Backend, dtype: str, call: Call) -> Array | tuple[Array, ...]:
    """For scripts: call a kernel in this process, with the operands that a run would give it."""
    outcome = invoke(backend, dtype, call.op, call.placed())
    if isinstance(outcome, Unsupported):
        raise SystemExit(f"unsupported: {outcome.reason}")
    if isinstance(outcome, Broke):
        raise SystemExit(f"{outcome.detail}\n{outcome.summary}".strip())
    if outcome.modified:
        print("the kernel modified", ", ".join(outcome.modified))
    return outcome.outputs[0] if len(outcome.outputs) == 1 else outcome.outputs


def _torch(call: Call, device: str) -> _Program:
    operands, arguments = _operands(call, lambda name, placed, _: _tensor(name, placed, device))
    args, kwargs = OPERATORS[call.op].split(arguments)
    words = [literal(value, "torch") for value in args]
    words += [f"{name}={literal(value, 'torch')}" for name, value in kwargs.items()]
    setup = ["print('torch', torch.__version__, torch.backends.cpu.get_cpu_capability())"]
    if device == "cuda":
        setup = ["print('torch', torch.__version__, torch.cuda.get_device_name())"]
        setup += [] if call.arrays else ["torch.set_default_device('cuda')"]
    function = f"torch.{path_of(call.op)}"
    if function.startswith("torch.Tensor."):
        function = f"{words.pop(0)}.{function.rpartition('.')[2]}"
    lines = [f"got = {function}({', '.join(words)})", *_updates(call, arguments)]
    lines += [*_unpacking(call), *_OBSERVED.get(OPERATORS[call.op].result, ())]
    return _Program("torch", setup, operands, lines)


def _updates(call: Call, arguments: Mapping[str, Any]) -> list[str]:
    """The operands that were written to follow the results."""
    op = OPERATORS[call.op]
    names = [symbol.source for symbol in op.updated(arguments, Symbol).values()]
    with np.errstate(all="ignore"):
        others = len(op.pose(call.arguments).outputs) - len(names) if names else 0
    results = [] if not others else ["got" if others == 1 else "*got"]
    return [f"got = {', '.join([*results, *names])}"] if names else []


def _unpacking(call: Call) -> list[str]:
    """A split into one piece still gives a sequence."""
    with np.errstate(all="ignore"):
        returned = OPERATORS[call.op].pose(call.arguments).returned
    return ["got = got[0]"] if isinstance(returned, tuple) and len(returned) == 1 else []


def _tensor(name: str, placed: Strided, device: str) -> list[str]:
    view = placed.view()
    if placed.layout == CONTIGUOUS or not view.size:
        return define(name, view, "torch", device)
    if placed.layout in LAZY_VIEWS:
        lazy = f"{name}.conj()" if placed.layout == "conjugate" else f"torch._neg_view({name})"
        return [*define(name, view, "torch", device), f"{name} = {lazy}"]
    as_strided = f"as_strided({placed.shape}, {placed.strides}, {placed.offset})"
    addresses = Strided(
        np.arange(placed.storage.size), placed.shape, placed.strides, placed.offset, placed.layout
    ).view()
    if np.unique(addresses).size < view.size:  # PyTorch will not copy into such a view
        storage = define(name, placed.storage[: addresses.max() + 1], "torch", device)
        return [*storage, f"{name} = {name}.{as_strided}  # {placed.layout}"]
    gaps = np.delete(placed.storage, addresses.reshape(-1))
    filler = elements(gaps[:1])[0] if gaps.size else "0"
    return [
        *define(name, view, "torch", device),
        f"storage = {name}.new_full({placed.storage.shape}, {filler})",
        f"{name} = storage.{as_strided}.copy_({name})  # {placed.layout}",
    ]


def _jax(call: Call, platform: str) -> _Program:
    operands, arguments = _operands(call, lambda name, _, array: define(name, array, "jnp"))
    setup = [
        f"device = jax.devices({platform!r})[0]",
        "jax.config.update('jax_default_device', device)",
        "jax.config.update('jax_enable_x64', True)",
        "print('jax', jax.__version__, device.device_kind)",
    ]
    lines = [*inline(call.op, arguments), *_unpacking(call)]
    lines += _OBSERVED["number"] if OPERATORS[call.op].result == "number" else []
    return _Program("jnp", setup, operands, lines)


def _through_opmatrix(call: Call, spec: str, dtype: str) -> _Program:
    """Any other backend is defined with opmatrix, so whoever has the backend has that too."""
    operands, arguments = _operands(call, lambda name, _, array: define(name, array, "np"))

    def argument(value: Any) -> str:
        text = literal(value, "np")
        return f"np.dtype({text})" if isinstance(value, np.dtype) else text

    words = ", ".join(f"{name}={argument(value)}" for name, value in arguments.items())
    layouts = f", layouts={dict(call.layouts)}" if call.layouts else ""
    if Path(spec).suffix and Path(spec).is_file():
        spec = str(Path(spec).absolute())
    setup = [
        f"backend = load({spec!r})",
        "print(backend.name, {'numpy': np.__version__, **backend.versions})",
    ]
    lines = [
        f"call = Call({call.op!r}, dict({words}){layouts})",
        f"got = replay(backend, {dtype!r}, call)",
    ]
    return _Program("np", setup, operands, lines)


def _operands(
    call: Call, build: Callable[[str, Strided, Array], list[str]]
) -> tuple[list[str], Mapping[str, Any]]:
    """The lines that define the arrays, and the arguments with a Symbol for each."""
    lines: list[str] = []
    arrays = call.arrays

    def symbol(label: str, placed: Strided) -> Symbol:
        name = "x" if label == "input" else label.replace("[", "_").removesuffix("]")
        lines.extend(build(name, placed, arrays[label]))
        return Symbol(name, placed.shape, placed.storage.dtype)

    return lines, map_leaves(call.placed(), Strided, symbol)


def _report(
    expected: tuple[Array, ...], library: Library, worst: Shape | None, several: bool
) -> list[str]:
    if not expected:
        return ["print('got:', got)"]
    lines = []
    for place, array in enumerate(expected):
        got, name = ("got", "expected")
        if several:
            got, name = f"got[{place}]", f"expected_{place}"
        lines += define(name, array, library)
        whole = ".tolist()" if 0 < array.size <= _MOST_PRINTED else ""
        for shown in (got, name):
            label = f"{shown}:".ljust(len(name) + 1)
            lines.append(f"print({label!r}, {shown}.dtype, tuple({shown}.shape), {shown}{whole})")
        if place == 0 and worst and array.size > _MOST_PRINTED and _within(worst, array.shape):
            at = [int(step) for step in worst]
            lines.append(f"print('at {at}: got', {got}{at}.item(), 'expected', {name}{at}.item())")
    return lines


def _within(index: Shape, shape: Shape) -> bool:
    return len(index) == len(shape) and all(np.less(index, shape))


def _narrowed(array: Array) -> Array:
    """A reference may be wider than any type that the library has."""
    if array.dtype in WITH_FLOAT8:
        return array
    with np.errstate(over="ignore", under="ignore"):
        return array.astype(COMPLEX128 if is_complex(array.dtype) else FLOAT64)


def _comment(line: str) -> str:
    return f"# {''.join(letter if letter.isprintable() else ' ' for letter in line)}".rstrip()
