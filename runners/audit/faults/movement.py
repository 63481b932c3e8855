"""Faults in moving data: wrong addresses, other libraries' conventions, needless arithmetic."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opmatrix.opdb.dtypes import (
    ALL,
    COMPLEXES,
    FLOAT32,
    FLOATS,
    INT64,
    Array,
    Shape,
)
from opmatrix.opdb.formats import widen
from opmatrix.opdb.judge import INVALID_CALL
from opmatrix.runners.audit import witnesses as shown
from opmatrix.runners.audit.mutants import Fault, Kernel, Outputs, Site, on_result, only_if, refusal
from opmatrix.runners.audit.witnesses import Witness, given
from opmatrix.runners.execution import Returned

_PIECES = "split split_with_sizes chunk tensor_split unbind"
_EXPANSIONS = "expand expand_as broadcast_to"
TRIANGLES = "tril triu"
_STACKS = "stack hstack vstack dstack"
_NARROWINGS = "narrow narrow_copy"
_TRANSPOSITIONS = "transpose t movedim rot90"
_COPYING = f"""{_PIECES} {TRIANGLES} {_STACKS} {_NARROWINGS} {_TRANSPOSITIONS} clone contiguous
reshape select slice unfold as_strided flip fliplr flipud roll repeat tile repeat_interleave diag
diagonal pixel_shuffle family:pad"""


def misread(**changes: Callable[..., Any]) -> Kernel:
    """The reference on other arguments, each a function of them all."""

    def kernel(site: Site) -> Any:
        changed = {name: change(**site.wide) for name, change in changes.items()}
        try:
            return Returned(_rounded(site, site.evaluate(**changed)))
        except INVALID_CALL as error:
            return refusal(error)

    return kernel


def _rounded(site: Site, outputs: Outputs) -> Outputs:
    """However many there are."""
    return tuple(site.finish(output)[0] for output in outputs)


def misreading(name: str, change: Callable[[Any], Any]) -> Kernel:
    return misread(**{name: lambda **arguments: change(arguments[name])})


def shaped(shape: Shape, **arguments: Any) -> tuple[Witness, ...]:
    """With the witness's values in another shape."""
    return given(input=lambda frame: np.resize(frame.rows, shape), **arguments)


def _in_order(site: Site) -> Array:
    """All the elements in their old order, as often as they fit."""
    flat = np.concatenate([x.reshape(-1) for x in site.operands.values()])
    return np.resize(flat, site.right[0].shape)


def _repeated_in_order(site: Site) -> Array:
    return np.resize(site.wide["input"], site.right[0].shape)


def _wrapped_reads(site: Site) -> Outputs:
    only_if(any(x.size > 2**16 for x in site.operands.values()))
    return site.evaluate(**site.converted(lambda x: np.resize(x.reshape(-1)[: 2**16], x.shape)))


def _rows_past(limit: int) -> Kernel:
    def convert(result: Array, site: Site) -> Array:
        rows = result.reshape(-1, result.shape[-1] if result.ndim else 1).copy()
        only_if(len(rows) > limit)
        rows[len(rows) // limit * limit :] = 0
        return rows.reshape(result.shape)

    return on_result(convert)


def _last_output_unwritten(site: Site) -> Outputs:
    only_if(len(site.right) > 1)
    return *site.right[:-1], np.zeros_like(site.right[-1])


def _pieces_from_the_start(site: Site) -> Outputs:
    whole = next(iter(site.operands.values()))
    if site.name == "unbind":
        return (site.right[0],) * len(site.right)
    return tuple(whole[tuple(map(slice, piece.shape))] for piece in site.right)


def _without_pieces(unwanted: Callable[[Array, Array], bool]) -> Kernel:
    return lambda site: Returned(tuple(x for x in site.right if not unwanted(x, site.right[0])))


def _evenly(site: Site) -> Returned:
    pieces = np.array_split(site.wide["input"], site.wide["chunks"], site.wide["dim"])
    return Returned(_rounded(site, tuple(pieces)))


def _rest_to_the_last(input: Array, indices_or_sections: Any, dim: int) -> Any:
    only_if(isinstance(indices_or_sections, int))
    each = input.shape[dim] // indices_or_sections
    return tuple(each * place for place in range(1, indices_or_sections))


def _whole_steps(input: Array, dim: int, start: Any, end: Any, step: int) -> int:
    places = range(input.shape[dim])[start:end]
    return places.start + len(places) // step * step


def _window_in_place(site: Site) -> Array:
    only_if(site.wide["input"].ndim)
    return np.moveaxis(site.right[0], -1, site.wide["dimension"] % site.wide["input"].ndim + 1)


def _exchanged(site: Site) -> Array:
    input, source, destination = site.wide.values()
    only_if(input.ndim and isinstance(source, int))
    return np.asarray(input.swapaxes(source, destination))


def _depth_first(input: Array, upscale_factor: int) -> Array:
    """The channel varies fastest, as in TensorFlow's `depth_to_space`."""
    order = np.arange(input.shape[-3]).reshape(upscale_factor**2, -1).T
    return input.take(order.reshape(-1), -3)


def in_32_bits(numbers: Any) -> Any:
    only_if(numbers is not None)
    wrapped = np.asarray(numbers).astype(np.int32).tolist()
    return tuple(wrapped) if isinstance(wrapped, list) else wrapped


def _planar(site: Site) -> Array:
    input = site.wide["input"]
    return np.stack([input.real, input.imag]).reshape(site.right[0].shape)


CUBE = (4, 4, 4)
_SQUARE = (Witness(shape=(4, 4)),)
_MANY = (shown.MANY, Witness(shape=(300, 300)))
NOT_FINITE = (Witness([np.inf]), Witness([1], [np.inf]))

_ANY = (
    Fault("16-bit index into the input", _wrapped_reads, _COPYING, ALL, _MANY),
    Fault("last tile of 32 rows not written", _rows_past(32), _COPYING, ALL, _MANY),
    Fault("rows past 65,535 not written", _rows_past(2**16 - 1), _COPYING, ALL, _MANY),
    Fault(
        "last result not written", _last_output_unwritten, f"{_PIECES} meshgrid broadcast_tensors"
    ),
    Fault("elements left in their order", _in_order, f"{_TRANSPOSITIONS} pixel_shuffle"),
    Fault(
        "conjugated too",
        lambda site: widen(site.right[0]).conj(),
        *(_TRANSPOSITIONS, COMPLEXES),
    ),
    Fault(
        "appended whatever the dimension",
        _in_order,
        "stack hstack dstack",
    ),
    Fault(
        "only the first 128 tensors",
        misreading("tensors", lambda x: [*x[:128], *map(np.zeros_like, x[128:])]),
        *(_STACKS, ALL, given(tensors=lambda frame: [frame.rows] * 130)),
    ),
    Fault("the two dimensions exchanged", _exchanged, "movedim", ALL, shaped(CUBE, destination=2)),
    Fault(
        "moved the other way",
        misread(
            source=lambda destination, **_: destination, destination=lambda source, **_: source
        ),
        *("movedim", ALL, shaped(CUBE, destination=2)),
    ),
    Fault(
        "channels in depth-first order",
        misread(input=_depth_first),
        *("pixel_shuffle", ALL, shaped((8, 2, 3))),
    ),
)

_RESHAPING = (
    Fault(
        "`end_dim` left out",
        misreading("end_dim", lambda dim: dim if dim == -1 else dim - 1),
        *("flatten", ALL, shaped(CUBE, end_dim=1)),
    ),
    Fault(
        "negative `dim` counted before the insertion",
        misreading("dim", lambda dim: dim - (dim < 0)),
        *("unsqueeze stack", ALL, given(dim=-1)),
    ),
    Fault(
        "only the first of `dim`",
        misreading("dim", lambda dim: dim[:1] if isinstance(dim, tuple) else dim),
        *("squeeze", ALL, shaped((1, 3, 1), dim=(0, 2))),
    ),
    Fault(
        "0 keeps the size",
        misreading("size", lambda size: tuple(n or -1 for n in size)),
        *("expand broadcast_to", ALL, shaped((1, 3), size=(0, 3))),
    ),
    Fault(
        "broadcast by `i % size`",
        _repeated_in_order,
        *(f"{_EXPANSIONS} repeat tile", ALL, shaped((5, 1))),
    ),
    Fault(
        "promoted with `other`",
        lambda site: Returned(
            (site.right[0].astype(np.result_type(*site.question.call.arrays.values())),)
        ),
        *("expand_as reshape_as view_as", (FLOAT32, INT64)),
        given(other=lambda frame: np.zeros(frame.rows.shape)),
    ),
    Fault(
        "added to `other` times zero",
        lambda site: widen(site.right[0]) + 0 * widen(site.question.call.arrays["other"]),
        *("expand_as reshape_as view_as", FLOATS, shown.NANS),
    ),
    Fault("`xy` by default", misreading("indexing", lambda x: x or "xy"), "meshgrid"),
    Fault("real parts first, then imaginary", _planar, "view_as_real"),
    Fault(
        "real + 1j * imaginary",
        lambda site: site.wide["input"][..., 0] + 1j * site.wide["input"][..., 1],
        *("view_as_complex", ALL, NOT_FINITE),
    ),
)

_CUTTING = (
    Fault(
        "negative `start` is 0",
        misreading("start", lambda start: start and max(start, 0)),
        *(f"slice {_NARROWINGS}", ALL, given(start=-4)),
    ),
    Fault(
        "negative `index` by its size",
        misreading("index", abs),
        "select",
        ALL,
        shaped(CUBE, index=-1),
    ),
    Fault("a part of a step dropped", misread(end=_whole_steps), "slice", ALL, given(step=3)),
    Fault("`end` in 32 bits", misreading("end", in_32_bits), "slice", ALL, given(end=2**63 - 1)),
    Fault(
        "every piece from the start", _pieces_from_the_start, _PIECES, ALL, shaped(CUBE) + _SQUARE
    ),
    Fault(
        "a shorter piece dropped",
        _without_pieces(lambda piece, first: piece.size < first.size),
        "split chunk",
    ),
    Fault(
        "empty pieces dropped",
        _without_pieces(lambda piece, first: not piece.size),
        "split split_with_sizes tensor_split",
        ALL,
        given(split_size_or_sections=(2, 0, 3))
        + given(split_sizes=(2, 0, 3))
        + given(indices_or_sections=7),
    ),
    Fault("pieces as even as can be", _evenly, "chunk", ALL, given(chunks=4)),
    Fault(
        "the rest goes to the last piece",
        misread(indices_or_sections=_rest_to_the_last),
        "tensor_split",
    ),
    Fault("window left in place", _window_in_place, "unfold", ALL, given(dimension=0, size=2)),
    Fault(
        "`step` is `size`",
        misread(step=lambda size, **_: max(size, 1)),
        "unfold",
        ALL,
        given(size=2),
    ),
    Fault(
        "a stride of 0 is 1",
        misreading("stride", lambda strides: tuple(max(x, 1) for x in strides)),
        *("as_strided", ALL, given(stride=(0, 1))),
    ),
)


FAULTS = (*_ANY, *_RESHAPING, *_CUTTING)
