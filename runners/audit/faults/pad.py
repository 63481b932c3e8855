"""Faults in padding."""

from functools import partial
from typing import Any

import numpy as np

from opmatrix.opdb.dtypes import (
    ALL,
    FLOAT64,
    HALVES,
    INEXACT,
    INT64,
    Array,
)
from opmatrix.opdb.formats import format_of
from opmatrix.runners.audit.faults.movement import (
    misreading,
)
from opmatrix.runners.audit.mutants import Fault, Outputs, Site, only_if
from opmatrix.runners.audit.witnesses import given


def _with_the_edge_repeated(site: Site) -> Any:
    input, pad = site.wide["input"], site.wide["pad"]
    only_if(site.wide["mode"] == "reflect" and min(pad) >= 0)
    widths = np.reshape(pad, (-1, 2))[::-1].tolist()
    return np.pad(input, [(0, 0)] * (input.ndim - len(widths)) + widths, "symmetric")


def _corners_unwritten(site: Site) -> Array:
    pad, result = site.wide["pad"], site.right[0].copy()
    only_if(len(pad) >= 4 and min(pad[0], pad[2]) > 0)
    result[..., : pad[2], : pad[0]] = 0
    return result


def _value_truncated(site: Site) -> Outputs:
    return (format_of(site.dtype).round(site.question.problem.exact, np.trunc),)


def _taken_for(site: Site, mode: str, other: str) -> Any:
    only_if(site.wide["mode"] == mode)
    return misreading("mode", lambda _: other)(site)


FAULTS = (
    Fault(
        "sides exchanged",
        misreading("pad", lambda pad: tuple(pad[at ^ 1] for at in range(len(pad)))),
        "family:pad",
    ),
    Fault(
        "pairs from the first dimension",
        misreading("pad", lambda pad: tuple(pad[::-1][at ^ 1] for at in range(len(pad)))),
        *("family:pad", ALL, given(pad=(1, 2, 0, 1))),
    ),
    Fault(
        "no cropping",
        misreading("pad", lambda pad: tuple(max(x, 0) for x in pad)),
        *("family:pad", ALL, given(pad=(-1, 2))),
    ),
    Fault(
        "corners not written",
        _corners_unwritten,
        *("family:pad", ALL, given(pad=(1, 1, 1, 1), value=1)),
    ),
    Fault(
        "`value` rounded to float32",
        misreading("value", lambda value: value and complex(np.complex64(value)).real),
        *("family:pad", (FLOAT64, INT64), given(value=2**24 + 1)),
    ),
    Fault(
        "`value` truncated",
        _value_truncated,
        "family:pad",
        HALVES,
        given(value=0.3) + given(value=0.1),
    ),
    Fault(
        "`value=-0.0` taken for zero",
        misreading("value", lambda value: value or 0),
        *("family:pad", INEXACT, given(value=-0.0)),
    ),
    Fault(
        "reflected with the edge",
        _with_the_edge_repeated,
        *("pad", ALL[1:], given(mode="reflect")),
    ),
    *(
        Fault(
            f"`{mode}` taken for `{other}`",
            partial(_taken_for, mode=mode, other=other),
            *("pad", ALL[1:], given(mode=mode)),
        )
        for mode, other in (("replicate", "reflect"), ("circular", "replicate"))
    ),
)
