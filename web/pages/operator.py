"""One operator on every target: can it be trusted in a given dtype?"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from fastapi import APIRouter, Response
from sqlalchemy import Connection

from opmatrix.opdb.dtypes import BY_NAME, find_dtype
from opmatrix.opdb.names import CHECKS, FAILING, Check, UsageError, one_of
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.registry import checks_of, find_operator
from opmatrix.opdb.reports.wording import count, offered
from opmatrix.opdb.selection import all_checks_of
from opmatrix.opdb.suites import suites_of
from opmatrix.service.errors import NotFound
from opmatrix.service.overview import Column, Source, operator_results, sources
from opmatrix.service.results import StoredResult, cell_results
from opmatrix.web.looks import OF_THE_RESULT, look, rank
from opmatrix.web.pages.matrix import online_backends
from opmatrix.web.rendering import AskedProfile, Page
from opmatrix.web.words import failing

router = APIRouter()


@dataclass(frozen=True)
class Answer:
    """What one target's checks say of the operator in one dtype."""

    column: Column
    dtype: str
    checks: Sequence[Check]
    results: dict[Check, StoredResult]
    sources: Sequence[Source]

    @classmethod
    def of(
        cls,
        column: Column,
        op: Operator,
        dtype: str,
        found: Iterable[StoredResult],
        sources: Iterable[Source],
    ) -> Answer:
        """A check that runs only on request belongs to the answer once it has run."""
        usual, every = (of(op, BY_NAME[dtype]) for of in (checks_of, all_checks_of))
        own = {x.check: x for x in found if x.dtype == dtype and x.check in every}
        checks = [check for check in every if check in usual or check in own]
        run_ids = {result.run_id for result in own.values()}
        return cls(column, dtype, checks, own, [x for x in sources if x.run_id in run_ids])

    def is_outdated(self, result: StoredResult) -> bool:
        return any(source.outdated for source in self.sources if source.run_id == result.run_id)

    def get_look(self, result: StoredResult) -> str:
        return look(result, self.is_outdated(result))

    @property
    def worst_first(self) -> list[StoredResult]:
        return sorted(
            self.results.values(),
            key=lambda x: (rank(x, self.is_outdated(x)), CHECKS.index(x.check)),
        )

    @property
    def troubles(self) -> list[StoredResult]:
        return [
            x for x in self.worst_first if x.failing or x.status in ("fallback", "inconclusive")
        ]

    @property
    def declining(self) -> list[StoredResult]:
        return [x for x in self.worst_first if x.status == "pass" and x.unsupported_cases]

    @property
    def look(self) -> str:
        """As `getCombinedLook` in verdicts.js."""
        worst = self.get_look(self.worst_first[0]) if self.results else "pending"
        if worst not in ("pass", "in-part"):
            return worst
        if len(self.results) < len(self.checks):
            return "partial"
        values = self.results.get("values")
        return "in-part" if values and values.status == "unsupported" else worst

    @property
    def worst_ulp(self) -> float | None:
        return _largest(x.worst_ulp for x in self._of_results)

    @property
    def budget_used(self) -> float | None:
        return _largest(x.budget_used for x in self._of_results)

    @property
    def inaccurate(self) -> bool:
        return (self.budget_used or 0) > 1

    @property
    def judged(self) -> bool:
        return any(result.status != "unsupported" for result in self.results.values())

    @property
    def trust(self) -> str:
        statuses = {result.status for result in self.results.values()}
        if statuses & {*FAILING} - {"error"}:
            return "No"
        if "inconclusive" in statuses:
            return "Not known: too little was judged"
        if statuses == {"unsupported"}:
            return f"Unsupported in {self.dtype}"
        if any(self.is_outdated(x) and x.status != "unsupported" for x in self.results.values()):
            return "Not known for its newest versions"
        if "fallback" in statuses:
            return "Right, but not all on this device"
        if "values" not in self.results or self.results["values"].status != "pass":
            return "Not known yet"
        if len(self.results) < len(self.checks) or "error" in statuses:
            return "So far"
        if self.declining:
            return "Yes, for the calls that it takes"
        return "Yes, for the cases judged" if self.look == "in-part" else "Yes"

    @property
    def tally(self) -> str:
        found = Counter(result.status for result in self.results.values())
        parts = (
            (failing(found) - found["error"], "fails", "fail"),
            (found["pass"], "passes", "pass"),
            (found["fallback"], "falls back", "fall back"),
            (found["inconclusive"], "is inconclusive", "are inconclusive"),
            (found["error"], "has no verdict", "have no verdict"),
            (found["unsupported"], "is unsupported", "are unsupported"),
            (len(self.checks) - len(self.results), "has not run", "have not run"),
        )
        facts = ", ".join(f"{n} {one if n == 1 else many}" for n, one, many in parts if n)
        return f"Of {count(len(self.checks), 'check')}, {facts}."

    @property
    def _of_results(self) -> list[StoredResult]:
        return [x for x in self.results.values() if x.check in OF_THE_RESULT]


@router.get("/ops/{name}")
def operator_page(
    page: Page, name: str, profile: AskedProfile, dtype: str = "", check: str = ""
) -> Response:
    op = operator_named(name)
    asked = dtype_of(op, dtype) if dtype else None
    plotted = one_of("check", check, CHECKS) if check else None

    def load(db: Connection) -> dict[str, Any]:
        found, lacking = [], []
        for column, results in operator_results(db, op.name, profile):
            if offered(results) or {x.name for x in op.dtypes} - {x.dtype for x in results}:
                found.append((column, results, sources(db, column, results)))
            else:
                lacking.append(column)
        columns = [column for column, _, _ in found]
        rows = {
            name: [Answer.of(column, op, name, results, runs) for column, results, runs in found]
            for name, own in BY_NAME.items()
            if found and own in op.dtypes
        }
        shown = asked or _most_telling(rows)
        plots = _plots(db, op, shown, columns) if shown else {}
        return {
            "op": op,
            "suites": suites_of(op.name),
            "profile": profile,
            "profiles": dict.fromkeys([x.profile for x in columns] or [profile or "standard"]),
            "columns": columns,
            "lacking": lacking,
            "checks": [x for x in CHECKS if any(x in a.checks for a in chain(*rows.values()))],
            "rows": rows,
            "dtype": shown,
            "plots": plots,
            "plotted": plotted
            or max(plots, key=lambda x: _get_severity(plots[x].values()), default=None),
            "backends": online_backends(db),
        }

    return page.live("operator.html", load, seconds=60)


def operator_named(name: str) -> Operator:
    try:
        return find_operator(name)
    except UsageError as error:
        raise NotFound(str(error)) from error


def dtype_of(op: Operator, typed: str) -> str:
    dtype = find_dtype(typed)
    if dtype not in op.dtypes:
        own = ", ".join(x.name for x in op.dtypes)
        raise NotFound(f"{op.name} is not defined for {dtype.name}; it has {own}")
    return dtype.name


def _most_telling(rows: dict[str, list[Answer]]) -> str | None:
    """A dtype that fails somewhere, or else one that has run; float32 before others."""

    def interest(dtype: str) -> tuple[bool, ...]:
        looks = {answer.look for answer in rows[dtype]}
        troubled = any(answer.troubles for answer in rows[dtype])
        judged, has_run = bool(looks - {"pending", "unsupported"}), bool(looks - {"pending"})
        return troubled, judged, has_run, dtype == "float32"

    return max(rows, key=interest, default=None)


def _plots(
    db: Connection, op: Operator, dtype: str, columns: Sequence[Column]
) -> dict[Check, dict[int, StoredResult]]:
    """The results that have a spread of errors, by check and target."""
    plots: dict[Check, dict[int, StoredResult]] = {check: {} for check in CHECKS}
    for column in columns:
        for result in cell_results(db, column.id, op.name, dtype, column.profile):
            if result.errors:
                plots[result.check][column.id] = result
    return {check: found for check, found in plots.items() if found}


def _get_severity(results: Collection[StoredResult]) -> tuple[bool, float]:
    """The plots open at a check that fails, or else at the one with the worst error."""
    return any(x.failing for x in results), _largest(x.worst_ulp for x in results) or 0


def _largest(numbers: Iterable[float | None]) -> float | None:
    return max((math.inf if math.isnan(x) else x for x in numbers if x is not None), default=None)
