"""From the lists that people type to cells, and from cells to shards."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import groupby
from typing import Any

from opmatrix.opdb.dtypes import BY_NAME, WITH_FLOAT8, DType, find_dtype
from opmatrix.opdb.exhaustive.domain import is_exhaustible, pieces_of
from opmatrix.opdb.names import (
    CHECKS,
    EXHAUSTIVE,
    OF_FAMILIES,
    USUAL_CHECKS,
    Check,
    UsageError,
    fold,
    one_of,
    split,
    unknown,
)
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.records import Cell, Settings, Shard
from opmatrix.opdb.registry import LISTED, bare, checks_of, lookup

CELLS_PER_SHARD = 12

Names = str | Iterable[str]


def select_operators(typed: Names = ()) -> list[Operator]:
    """The operators meant by names, aliases, families and globs. No name at all means all."""
    names = dict.fromkeys(split(typed))
    chosen = {op.name for name in names for op in _matching(name)}
    return [op for op in LISTED.values() if op.name in chosen or not names]


def get_named_operators(typed: Names = ()) -> tuple[str, ...]:
    """Those meant by a name or an alias. Each must be judged for a run to succeed."""
    return tuple(dict.fromkeys(op.name for name in split(typed) if (op := lookup(name))))


def _matching(typed: str) -> list[Operator]:
    # `matmul` and `sort` are both an operator and a family. The operator wins.
    if op := lookup(typed):
        return [op]
    family = fold(typed).removeprefix("family:")
    found = [
        op
        for op in LISTED.values()
        if op.family == family
        or any(fnmatchcase(fold(name), bare(typed)) for name in (op.name, op.short_name))
    ]
    if not found:
        known = {name for op in LISTED.values() for name in (op.short_name, op.family)}
        raise unknown("operator", typed, sorted(known))
    return found


def all_checks_of(op: Operator, dtype: DType | None = None) -> tuple[Check, ...]:
    """`checks_of`, and the one that runs only on request."""
    dtypes = op.dtypes if dtype is None else [dtype]
    return *checks_of(op, dtype), *[EXHAUSTIVE] * any(is_exhaustible(op, x) for x in dtypes)


def is_cell(op: str, dtype: str, check: str) -> bool:
    """Whether this revision of the operator database has it."""
    return op in LISTED and dtype in BY_NAME and check in all_checks_of(LISTED[op], BY_NAME[dtype])


def summary(op: Operator) -> dict[str, Any]:
    return {
        "name": op.name,
        "family": op.family,
        "aliases": list(op.aliases),
        "dtypes": [dtype.name for dtype in op.dtypes],
        "checks": list(all_checks_of(op)),
    }


def select(ops: Names = (), dtypes: Names = (), checks: Names = ()) -> list[Cell]:
    """The cells that exist among those asked for. An empty list asks for all but `exhaustive`."""
    operators = select_operators(ops)
    wanted_dtypes = {find_dtype(name) for name in set(split(dtypes))} or set(WITH_FLOAT8)
    wanted_checks = {one_of("check", name, CHECKS) for name in set(split(checks))}
    offered = all_checks_of if EXHAUSTIVE in wanted_checks else checks_of
    cells = [
        Cell(op=op.name, dtype=dtype.name, check=check)
        for op in operators
        for dtype in op.dtypes
        for check in offered(op, dtype)
        if dtype in wanted_dtypes and check in (wanted_checks or USUAL_CHECKS)
    ]
    if not cells and wanted_checks == {EXHAUSTIVE}:
        raise UsageError(
            "`exhaustive` is for elementwise operators of one operand, in float32 and in types of "
            "up to 16 bits, and of two operands, in types of 8 bits; none of these is such"
        )
    if not cells:
        first = operators[0]
        raise UsageError(
            "none of these operators has these dtypes and checks; for instance, "
            f"{first.name} has {', '.join(dtype.name for dtype in first.dtypes)}"
        )
    return cells


def plan_shards(cells: Sequence[Cell], settings: Settings) -> list[Shard]:
    """Short shards of one operator each, so that results come early and work spreads evenly."""
    shards = []
    whole = (cell for cell in cells if pieces_of(cell) == [None])
    values_first = sorted(whole, key=lambda cell: cell.check not in OF_FAMILIES)
    for _, group in groupby(values_first, key=lambda cell: cell.op):
        row = tuple(group)
        shards += [
            Shard(cells=row[start : start + CELLS_PER_SHARD], settings=settings)
            for start in range(0, len(row), CELLS_PER_SHARD)
        ]
    return shards + [
        Shard(cells=(cell,), settings=settings, piece=piece)
        for cell in cells
        for piece in pieces_of(cell)
        if piece is not None
    ]
