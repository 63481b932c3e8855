"""The matrix, packed for the browser: a string for each target, with a letter for each cell."""

from collections.abc import Mapping
from functools import cache
from threading import Lock
from typing import Any, NamedTuple

from sqlalchemy import Connection

from opmatrix.opdb.dtypes import BY_NAME
from opmatrix.opdb.names import CHECKS, EXHAUSTIVE, Check, Profile
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.registry import LISTED, NAMESAKES, PREFIXES
from opmatrix.opdb.reports.wording import grouped
from opmatrix.opdb.selection import all_checks_of
from opmatrix.opdb.suites import suites_of
from opmatrix.service.interning import key_of
from opmatrix.service.matrix import MatrixColumn, load_matrix
from opmatrix.service.overview import as_column, load_failures_below, page_stamp, remarks
from opmatrix.web.looks import LOOKS, NEAR, UNASKED, Verdict, get_budget

FAMILIES = grouped(LISTED.values(), lambda op: op.family)

_FIRST_CODE = ord("A")  # as in verdicts.js


class _Alphabet(dict[Verdict, str]):
    def __missing__(self, verdict: Verdict) -> str:
        return self.setdefault(verdict, chr(_FIRST_CODE + len(self)))


class Grid(NamedTuple):
    stamp: str
    columns: list[MatrixColumn]  # without their statuses
    packed: dict[str, Any]


class Grids:
    """The newest grid of each profile. Reading one takes a row for each cell, so viewers share."""

    def __init__(self) -> None:
        self._newest: dict[Profile | None, Grid] = {}
        self._reading = Lock()

    def load(self, db: Connection, profile: Profile | None) -> Grid:
        stamp = page_stamp(db)
        with self._reading:
            grid = self._newest.get(profile)
            if grid is None or grid.stamp != stamp:
                columns = load_matrix(db, profile).targets
                heads = [column.model_copy(update={"statuses": {}}) for column in columns]
                grid = self._newest[profile] = Grid(stamp, heads, _pack(db, columns))
            return grid


def _pack(db: Connection, columns: list[MatrixColumn]) -> dict[str, Any]:
    alphabet = _Alphabet()
    targets = [_target(db, column, alphabet) for column in columns]
    return {
        "dtypes": list(BY_NAME),
        "checks": CHECKS,
        "looks": LOOKS,
        "prefixes": PREFIXES,
        "namesakes": NAMESAKES,
        "operators": _operators(),
        "targets": targets,
        "verdicts": [
            {name: getattr(verdict, name) for name in ("status", "look", "rank", "words", "tags")}
            for verdict in alphabet
        ],
    }


def _target(db: Connection, found: MatrixColumn, alphabet: _Alphabet) -> dict[str, Any]:
    column, nothing = as_column(found), dict[Check, str]()
    noted = remarks(db, column)
    for result in load_failures_below(db, column, NEAR):
        key = key_of(result)
        noted[key] = noted[key]._replace(budget_used=get_budget(result))
    plain = {status: alphabet[Verdict(status)] for status in (*found.counts, "pending", UNASKED)}
    letters = []
    for op, dtype, checks in _marks():
        statuses: Mapping[Check, str] = found.statuses.get(op, {}).get(dtype, nothing)
        for check in checks:
            status = statuses.get(check, UNASKED if check == EXHAUSTIVE else "pending")
            more = noted.get((op, dtype, check))
            letters.append(alphabet[Verdict.of(status, *more)] if more else plain[status])
    return {
        "id": column.id,
        "name": found.backend,
        "control": found.control,
        "profile": column.source,
        "known": sum(more.known for more in noted.values()),
        "cells": "".join(letters),
    }


def _checks(op: Operator) -> dict[str, tuple[Check, ...]]:
    return {name: all_checks_of(op, x) if x in op.dtypes else () for name, x in BY_NAME.items()}


@cache
def _marks() -> list[tuple[str, str, tuple[Check, ...]]]:
    """In the order of the page, which is that of each target's letters."""
    rows = (op for operators in FAMILIES.values() for op in operators)
    return [(op.name, dtype, checks) for op in rows for dtype, checks in _checks(op).items()]


@cache
def _operators() -> list[dict[str, Any]]:
    return [
        {
            "name": op.name,
            "family": op.family,
            "spellings": list(
                dict.fromkeys([op.name, op.short_name, op.name.rpartition(".")[2], *op.aliases])
            ),
            "suites": suites_of(op.name),
            "checks": [sum(1 << CHECKS.index(x) for x in own) for own in _checks(op).values()],
        }
        for operators in FAMILIES.values()
        for op in operators
    ]
