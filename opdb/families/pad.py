"""Padding with a constant or with the input's own elements. A negative amount crops."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opmatrix.opdb.claims import Claim
from opmatrix.opdb.dtypes import BOOL, FLOAT32, HALVES, Array, DType, is_complex, is_inexact
from opmatrix.opdb.families.moving import BOX, CUBE, Plan, Row, demand, mover
from opmatrix.opdb.families.sizes import SHORT
from opmatrix.opdb.formats import format_of, narrow, widen
from opmatrix.opdb.names import Profile
from opmatrix.opdb.operator import Arguments
from opmatrix.opdb.problem import Problem
from opmatrix.opdb.rules.base import EXACT

_MODES = ("reflect", "replicate", "circular")


def _sides(input: Array, pad: Sequence[int]) -> list[tuple[int, int, int]]:
    """Each padded axis, from the last, with the amounts before and after it."""
    demand(len(pad) % 2 == 0 and len(pad) <= 2 * input.ndim, "pad has a pair for each dimension")
    return [(-1 - at // 2, pad[at], pad[at + 1]) for at in range(0, len(pad), 2)]


def _kept(size: int, before: int, after: int) -> int:
    kept = size + min(before, 0) + min(after, 0)
    demand(kept >= 0, "it crops more than there is")
    return kept


def constant_pad_nd(input: Array, pad: Sequence[int], value: complex = 0) -> Array:
    filler = np.asarray(value if is_complex(input.dtype) else value.real).astype(input.dtype)
    for axis, before, after in _sides(input, pad):
        rows = np.moveaxis(input, axis, 0)
        padded = np.full((before + len(rows) + after, *rows.shape[1:]), filler)
        count = _kept(len(rows), before, after)
        padded[max(before, 0) :][:count] = rows[max(-before, 0) :][:count]
        input = np.moveaxis(padded, 0, axis)
    return input


def _sources(size: int, before: int, after: int, mode: str) -> Array:
    """The place in the input of each place in the result."""
    places = np.arange(-before, size + after)
    if mode == "circular":  # it wraps what is left after cropping, unlike the other modes
        first, kept = max(-before, 0), _kept(size, before, after)
        demand(max(before, after) <= kept, "the padding wraps more than once")
        return np.asarray(first + (places - first) % max(kept, 1))
    demand(places.size, "it crops a whole dimension")
    if mode == "replicate":
        return np.clip(places, 0, size - 1)
    demand(max(before, after) < size, "the padding is not smaller than the dimension")
    return np.asarray(size - 1 - np.abs(size - 1 - np.abs(places)))


def pad(
    input: Array, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Array:
    if mode == "constant":
        return constant_pad_nd(input, pad, 0 if value is None else float(value))
    demand(mode in _MODES, "mode is 'constant', 'reflect', 'replicate' or 'circular'")
    demand(not value, f"{mode} padding takes no value")
    sides = _sides(input, pad)
    fits = 1 <= len(sides) <= 3 and input.ndim - len(sides) in (1, 2)
    demand(fits, f"{mode} padding is for one to three dimensions, after one or two others")
    demand(mode == "circular" or all(input.shape[-len(sides) - 1 :]), "only a batch may be empty")
    for axis, before, after in sides:
        input = input.take(_sources(input.shape[axis], before, after, mode), axis)
    return input


def _holding_value(dtype: DType, arguments: Arguments) -> DType:
    """The value takes no part in promotion, and must lie in the dtype's range."""
    value = arguments.get("value") or 0
    if is_inexact(dtype):
        parts = (abs(part) for part in (value.real, value.imag))
        fits = not any(format_of(dtype).largest < part < math.inf for part in parts)
    else:
        fits = dtype == BOOL or np.iinfo(dtype).min <= value.real <= np.iinfo(dtype).max
    demand(fits and (is_complex(dtype) or not value.imag), f"{dtype} cannot hold the value")
    return dtype


@dataclass(frozen=True)
class _ExactWithRoundedValue:
    def claims(self, problem: Problem) -> list[Claim]:
        (claim,) = EXACT.claims(problem)
        nearest = widen(narrow(problem.exact, problem.dtype))
        claim = replace(claim, exact=nearest, only=nearest)
        if problem.dtype not in HALVES:
            return [claim]
        twice = widen(narrow(narrow(problem.exact, FLOAT32), problem.dtype))

        def observe(outputs: tuple[Array, ...]) -> Array:
            return np.where((twice != nearest) & (outputs[0] == twice), nearest, outputs[0])

        return [replace(claim, observe=observe)]

    def describe(self, profile: Profile) -> str:
        return f"{EXACT.describe(profile)}; `value` is rounded to nearest"


def _usual_value(dtype: DType) -> Any:
    return 1 if dtype == BOOL else -0.3 if is_inexact(dtype) else 7


def _extreme_values(dtype: DType) -> list[Any]:
    if is_inexact(dtype):
        fmt = format_of(dtype)
        past_a_tie = 1 + fmt.unit + 2.0**-40
        return [-math.inf, math.nan, -0.0, -fmt.largest, fmt.smallest_subnormal, past_a_tie]
    if dtype == BOOL:
        return []
    # A double holds these: `pad` takes its value as one.
    return [int(np.iinfo(dtype).min), min(int(np.iinfo(dtype).max), 2**53 - 1)]


def _constants(dtype: DType, *mode: Any) -> Plan:
    value = (*mode, _usual_value(dtype))
    return Plan(
        lambda h, w: [((h, w), (1, 2, 2, 0), *value)],
        samples=[(BOX, (2, -1, 0, 3, 1, 0), *value), (BOX, (1, 2))],
        usual=[((3, 4), (1, 2)), (CUBE, (-1, 2, 2, -1), *value)],
        rare=[
            *((BOX, (1, 0, 0, 1, 2, 0, 1, 1), *value), ((3,), (SHORT, 300), *value)),
            *(((2, 0), (1, 2), *value), ((0, 3), (1, 2), *value), ((3,), (-3, 2), *value)),
            *((CUBE, (0, 0), *value), (CUBE, (-1, -2, 0, -1)), (CUBE, (-2, -2)), ((), ())),
        ],
        extreme=[((2, 3), (1, 34), *mode, x) for x in _extreme_values(dtype)],
    )


def _scalars(dtype: DType) -> Plan:
    """Unlike `pad`, `constant_pad_nd` takes any int64, and complex numbers."""
    plan = _constants(dtype)
    more = [1.5 - 0.1j] if is_complex(dtype) else [2**63 - 1] if dtype == np.int64 else []
    return replace(plan, extreme=[*plan.extreme, *(((2, 3), (1, 34), x) for x in more)])


def _in_every_mode(dtype: DType) -> Plan:
    plan, by_default = _constants(dtype, "constant"), _constants(dtype, ...)
    modes = ("circular",) if dtype == BOOL else _MODES  # PyTorch has no others for bool

    def each(*rows: Row) -> list[Row]:
        return [(*row, mode) for row in rows for mode in modes]

    def sized(h: int, w: int) -> list[Row]:
        return [*plan.sized(h, w), *each(((1, h, w), (min(w - 1, 2), w // 8, h // 8, 0)))]

    # Cropping is tried only where it makes no difference whether it comes before padding.
    rare = each(
        *(((2, 5), (4, 4)), ((2, 3, 4, 5), (1, 2, 3, 0, 0, 2)), ((2, 2, 3, 4, 5), (2, 1) * 3)),
        *(((2, 3, 5, 6), (-1, -2, 2, 1)), ((0, 2, 5), (1, 2)), (CUBE, (0, 0))),
    )
    rare += [((2, 5), (5, 5), "circular")]
    if "replicate" in modes:
        rare += [((2, 1, 3), (SHORT, 9, 2, 5), "replicate")]
        rare += [((2, 7, 7), (-1, 2, 3, -2), mode) for mode in modes[:2]]
    return Plan(
        sized,
        samples=[*plan.samples, *each((BOX, (3, 1, 1, 2)), ((2, 3, 35), (2, 5)))],
        usual=[*plan.usual, *by_default.usual, *each(((2, 3, 4, 5), (3, 1, 1, 2)))],
        rare=[*plan.rare, *rare],
        extreme=by_default.extreme,
    )


_RULES: dict[str, Any] = {"rule": _ExactWithRoundedValue(), "promote": _holding_value}
_KERNELS_OF_ONE_MODE = {
    "reflection_pad2d": {"mode": "reflect"},
    "replication_pad1d": {"mode": "replicate"},
    "replication_pad2d": {"mode": "replicate"},
}

OPERATORS = (
    mover("pad", constant_pad_nd, _scalars, **_RULES),
    mover(
        *("pad", pad, _in_every_mode),
        name="nn.functional.pad",
        aliases=tuple(_KERNELS_OF_ONE_MODE),
        implied=_KERNELS_OF_ONE_MODE,
        **_RULES,
    ),
)
