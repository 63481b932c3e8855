"""Faults in reversing, rotating and repeating, and in diagonals and triangles."""

from dataclasses import replace
from typing import Any

import numpy as np

from opmatrix.opdb.dtypes import (
    ALL,
    INEXACT,
    Array,
)
from opmatrix.opdb.families.moving import listed
from opmatrix.runners.audit.faults.movement import (
    CUBE,
    NOT_FINITE,
    TRIANGLES,
    in_32_bits,
    misread,
    misreading,
    shaped,
)
from opmatrix.runners.audit.mutants import Fault, Site, only_if
from opmatrix.runners.audit.witnesses import given


def _last_shift_wins(shifts: Any, dims: Any, **others: Any) -> Any:
    only_if(isinstance(dims, tuple))
    return tuple(0 if dims[at] in dims[at + 1 :] else shifts[at] for at in range(len(dims)))


def _within_one_turn(input: Array, shifts: Any, dims: Any) -> Any:
    lengths = [input.size] if dims is None else [input.shape[dim] for dim in listed(dims)]
    return tuple(max(-n, min(x, n)) for x, n in zip(listed(shifts), lengths, strict=True))


def _tiled(site: Site) -> Array:
    input, repeats, dim = site.wide.values()
    only_if(isinstance(repeats, int) and repeats)
    return np.concatenate([input.reshape(-1) if dim is None else input] * repeats, dim or 0)


def _times_a_mask(site: Site) -> Any:
    (mask,) = site.evaluate(input=np.ones(site.wide["input"].shape))
    return site.wide["input"] * mask + 0.0


def _rows_across_the_batch(site: Site) -> Array:
    input = site.wide["input"]
    only_if(input.size)
    return site.evaluate(input=input.reshape(-1, input.shape[-1]))[0].reshape(input.shape)


def _times_the_identity(site: Site) -> Any:
    input = site.wide["input"]
    only_if(input.ndim == 1 or site.name == "diagflat")
    vector = input.reshape(-1)
    offset = site.wide["diagonal" if site.name == "diag" else "offset"]
    column = np.pad(vector, (max(-offset, 0), max(offset, 0)))
    return np.eye(len(column), k=offset) * column[:, None] + 0.0


_TURNING = (
    Fault("only the first of `dims`", misreading("dims", lambda dims: dims[:1]), "flip"),
    Fault(
        "negative `dims` skipped",
        misreading("dims", lambda dims: tuple(dim for dim in dims if dim >= 0)),
        *("flip", ALL, given(dims=(-1,))),
    ),
    Fault(
        "dimension counted from the end",
        lambda site: np.flip(site.wide["input"], -1 if site.name == "fliplr" else -2),
        *("fliplr flipud", ALL, shaped(CUBE)),
    ),
    Fault("rolled backwards", misreading("shifts", lambda x: tuple(-n for n in listed(x))), "roll"),
    Fault("at most one turn", misread(shifts=_within_one_turn), "roll", ALL, given(shifts=60)),
    Fault(
        "a repeated dimension rolls once",
        misread(shifts=_last_shift_wins),
        *("roll", ALL, given(shifts=(1, 2), dims=(0, 0))),
    ),
    Fault(
        "`shifts` in 32 bits", misreading("shifts", in_32_bits), "roll", ALL, given(shifts=2**32)
    ),
    Fault("clockwise", misreading("k", lambda k: -k), "rot90"),
    Fault("negative `k` by its size", misreading("k", abs), "rot90", ALL, given(k=-1)),
    Fault(
        "`dims` sorted",
        misread(dims=lambda input, dims, k: sorted(dim % input.ndim for dim in dims)),
        *("rot90", ALL, given(dims=(1, 0))),
    ),
    Fault(
        "counts matched from the first dimension",
        misread(dims=lambda input, dims: (*dims, *[1] * (input.ndim - len(dims)))),
        *("tile", ALL, given(dims=(2,))),
    ),
    Fault("tiled, not interleaved", _tiled, "repeat_interleave"),
    *(
        Fault(
            name,
            misreading("repeats", change),
            *("repeat_interleave", ALL, given(repeats=np.arange(11) * 30)),
        )
        for name, change in (
            ("a count of 0 is 1", lambda counts: np.maximum(counts, 1)),
            ("8-bit counts", lambda counts: np.asarray(counts) % 256),
        )
    ),
)

_MATRICES = (
    *(
        Fault(
            f"sign of `{name}` reversed",
            misreading(name, np.negative),
            ops,
            ALL,
            given(**{name: 1}),
        )
        for name, ops in (
            ("diagonal", "tril triu diag"),
            ("offset", "diagonal diag_embed diagflat"),
        )
    ),
    Fault("`diagonal` off by one", misreading("diagonal", lambda x: x - 1), TRIANGLES),
    Fault(
        "`diagonal` in 32 bits",
        misreading("diagonal", in_32_bits),
        *(TRIANGLES, ALL, given(diagonal=2**32)),
    ),
    Fault("times a mask", _times_a_mask, TRIANGLES, INEXACT, NOT_FINITE),
    Fault("rows counted across the batch", _rows_across_the_batch, TRIANGLES, ALL, shaped(CUBE)),
    Fault(
        "times the identity",
        _times_the_identity,
        *("diag diagflat", INEXACT, (replace(shaped((3,))[0], values=[np.inf]),)),
    ),
    Fault(
        "`dim1` and `dim2` sorted",
        misread(
            dim1=lambda dim1, dim2, **_: min(dim1, dim2),
            dim2=lambda dim1, dim2, **_: max(dim1, dim2),
        ),
        *("diagonal diag_embed", ALL, given(offset=1, dim1=1, dim2=0)),
    ),
)

FAULTS = (*_TURNING, *_MATRICES)
