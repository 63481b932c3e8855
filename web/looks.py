"""How a verdict is drawn. Each look has its own glyph, so that none depends on its colour."""

import math
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from opmatrix.opdb.names import EXHAUSTIVE, FAILING, OF_FAMILIES
from opmatrix.opdb.reports.comparison import Reading
from opmatrix.opdb.reports.gist import gist
from opmatrix.opdb.reports.wording import get_leading_kind, grouped
from opmatrix.service.history import Past
from opmatrix.service.results import StoredResult
from opmatrix.web.words import of_bound

NEAR = 10  # times the bound
MOST_DECADES = 9
UNASKED = "unasked"  # of a check that runs only on request, and so is not pending
# The checks that measure the operator's own result, and not a derivative's or a form's.
OF_THE_RESULT = (*OF_FAMILIES, EXHAUSTIVE)

Judged = StoredResult | Reading | Past


class Look(NamedTuple):
    glyph: str
    words: str


LOOKS = {
    "pass": Look("✓", "pass"),
    "in-part": Look("◐", "pass in part"),
    "partial": Look("○", "passes so far"),
    "stale": Look("↻", "passed on other versions"),
    "near": Look("≈", f"fail, under {NEAR} times the bound"),
    "fail": Look("✕", "fail"),
    "crash": Look("!", "crash"),
    "timeout": Look("T", "timeout"),
    "flaky": Look("F", "flaky"),
    "known": Look("K", "known failure"),
    "fallback": Look("↓", "fallback"),
    "inconclusive": Look("∅", "inconclusive"),
    "unsupported": Look("\N{EN DASH}", "unsupported"),
    "error": Look("?", "harness error"),
    "pending": Look("·", "not run"),
}
WORST_FIRST = (
    *("crash", "timeout", "fail", "near", "flaky", "error", "known"),
    *("inconclusive", "fallback", "stale", "in-part", "pass", "unsupported", "pending"),
)


class Verdict(NamedTuple):
    """All that the matrix knows of a cell."""

    status: str  # or "pending", or UNASKED
    decades: int | None = None  # by which its worst error passes the bound, rounded down
    known: bool = False
    in_part: bool = False
    outdated: bool = False

    @classmethod
    def of(cls, status: str, budget_used: float | None, known: bool, *more: bool) -> Verdict:
        decades = None
        if status == "fail" and budget_used is not None and 1 < budget_used < math.inf:
            decades = min(int(math.log10(budget_used)), MOST_DECADES)
        return cls(status, decades, known and status in FAILING, *more)

    @property
    def look(self) -> str:
        if self.status == UNASKED:
            return "pending"
        if self.status == "pass":
            return "stale" if self.outdated else "in-part" if self.in_part else "pass"
        return "known" if self.known else "near" if self.decades == 0 else self.status

    @property
    def rank(self) -> float:
        """Lower is worse. Of two failures, one that no ratio describes is the worse."""
        milder = 0 if self.decades is None else 1 / (self.decades + 2)
        return WORST_FIRST.index(self.look) + milder

    @property
    def words(self) -> str:
        over = f", over {10**self.decades:,} times the bound" if self.decades else ""
        caveat = " (other versions)" * (self.outdated and self.look != "stale")
        return LOOKS[self.look].words + over + caveat

    @property
    def tags(self) -> list[str]:
        """The values of the status filter that select it."""
        if self.status == UNASKED:
            return []
        tags = [self.status] + ["offered"] * (self.status not in ("unsupported", "pending"))
        tags += ["in-part"] * self.in_part + ["outdated"] * self.outdated
        return tags + ["failing", "known" if self.known else "new"] * (self.status in FAILING)


def get_budget(result: Judged) -> float | None:
    """None if a failure has no size, as an exception has none: no ratio then describes the cell."""
    kinds = result.kinds if isinstance(result, StoredResult) else ()
    return None if any(kind.budget_used is None for kind in kinds) else result.budget_used


def verdict_of(result: Judged, outdated: bool = False) -> Verdict:
    known = not isinstance(result, Past) and bool(result.known)
    in_part = result.status == "pass" and result.unsupported_cases + result.inconclusive_cases > 0
    return Verdict.of(result.status, get_budget(result), known, in_part, outdated)


def look(result: Judged, outdated: bool = False) -> str:
    return verdict_of(result, outdated).look


def rank(result: Judged, outdated: bool = False) -> float:
    return verdict_of(result, outdated).rank


def outcome(result: Judged, outdated: bool = False) -> str:
    """Such as "fail, 21.7 times the bound"."""
    shown = look(result, outdated)
    words = LOOKS["fail" if shown == "near" else shown].words
    used = get_budget(result)
    tells = used and math.isfinite(used) and (used > 1) == (result.status in FAILING)
    return f"{words}, {of_bound(used)}" if used and tells and shown != "inconclusive" else words


def get_listed_cause(result: StoredResult) -> str:
    """What a list says of a cell. A known failure never stands for one that is not known."""
    return (get_leading_kind(result).cause if result.failing else result.cause) or result.status


def by_cause(failures: Iterable[StoredResult]) -> list[list[StoredResult]]:
    """Worst first, with one operator's cells that fail alike on a target in one group."""
    ranked = sorted(failures, key=rank)

    def get_key(result: StoredResult) -> Hashable:
        cause = gist(get_listed_cause(result))
        return result.target_id, result.op, result.status, bool(result.known), cause

    return list(grouped(ranked, get_key).values())
