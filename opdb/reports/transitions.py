"""What it means that one cell had one result, and now has another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

from opmatrix.opdb.names import BUILT_IN_BACKENDS, EXHAUSTIVE, FATAL, Profile
from opmatrix.opdb.recheck import find_untested_cases, get_failing_case_ids
from opmatrix.opdb.records import MAX_GROWTH, CellResult, FailureKind, Settings
from opmatrix.opdb.reports.acceptance import accept_kinds, describe_excess, find_uncovered_cases
from opmatrix.opdb.reports.gist import gist

Kind = Literal["regressions", "unjudged", "drift", "known", "fixes", "changed"]  # most urgent first
Finding = tuple[Kind, str]

# docs/ci.md gives the measurements behind these, which benchmarks/drift.py repeats.
DRIFT = 1.5
DRIFT_IF_UNSTEADY = 2.5
DRIFT_ON_OTHER_INPUTS = 4
STEADY_ULP = 8
STEADY_ELEMENTS = 1000
LEAST_DRIFT = 0.03  # of the bound
FEW_CASES = 3  # so few can come and go with the seed

_LAXEST_FIRST: tuple[Profile, ...] = ("relaxed", "standard", "strict")


@dataclass(frozen=True)
class Terms:
    """What two columns were asked. A difference here can change a verdict all by itself."""

    base: Settings
    head: Settings
    same_revision: bool

    @property
    def deeper(self) -> bool:
        return (self.base.depth, self.head.depth) == ("quick", "full")

    @property
    def shallower(self) -> bool:
        return (self.base.depth, self.head.depth) == ("full", "quick")

    @property
    def strictness(self) -> int:
        """Above zero if the head's profile allows less."""
        return _LAXEST_FIRST.index(self.head.profile) - _LAXEST_FIRST.index(self.base.profile)

    @property
    def other_seed(self) -> bool:
        return self.base.seed != self.head.seed

    @property
    def identical(self) -> bool:
        return self.same_revision and self.base == self.head


def transition(base: CellResult, head: CellResult, terms: Terms) -> Finding | None:
    """None if nothing worth telling has changed."""
    if head.check == EXHAUSTIVE:  # its inputs are the same at any depth and seed
        terms = replace(terms, base=terms.head.model_copy(update={"profile": terms.base.profile}))
    if head.status == "error":
        return "unjudged", "a fault of opmatrix left this cell without a verdict"
    if base.status == "error":
        kind: Kind = "unjudged" if head.failing and not head.known else "changed"
        return kind, "a fault of opmatrix left the base without a verdict"
    if head.failing:
        return _still_failing(base, head, terms) if base.failing else _broken(base, head, terms)
    return _mended(base, head, terms) if base.failing else _still_right(base, head, terms)


def _broken(base: CellResult, head: CellResult, terms: Terms) -> Finding:
    if head.known:
        return "known", ""
    if base.status == "unsupported":
        return "regressions", "newly offered, and wrong"
    if terms.deeper and not (head.failure_kinds and terms.same_revision):
        return "unjudged", "the base ran at quick depth, and may have lacked the failing case"
    # Cases that a run of another seed adds count as that seed's own do, further below.
    added = terms.deeper or set(get_failing_case_ids(head)) <= set(head.rechecked_case_ids)
    if added and head.failure_kinds and not _find_tested(get_failing_case_ids(head), base, terms):
        return "unjudged", "the base did not run the failing cases"
    if terms.strictness > 0 and head.status not in FATAL:
        return "unjudged", "the base ran under a laxer profile"
    if not terms.same_revision:
        return "regressions", "under another revision, whose cases may have found an old fault"
    if terms.other_seed and head.status == "fail" and head.failed_cases <= FEW_CASES:
        return "regressions", "with another seed, which may have found an old fault"
    return "regressions", ""


def _still_failing(base: CellResult, head: CellResult, terms: Terms) -> Finding | None:
    if head.status in FATAL and base.status not in FATAL:
        return ("changed", "") if base.status == "flaky" else _broken(base, head, terms)
    if base.failure_kinds and head.failure_kinds:
        return _compare_kinds(base, head, terms)
    # A result of 0.1.0 has only the text of one cause, and totals.
    alike = gist(base.cause) == gist(head.cause)
    if terms.identical and base.status == head.status == "fail" and (worse := _worse(base, head)):
        # Whoever accepted this failure saw a milder one, unless the cause is new as well.
        return "known" if head.known and not alike else "regressions", worse
    if not alike:
        return "changed", "fails for another cause"
    return None if base.status == head.status else ("changed", "")


def _find_tested(case_ids: Sequence[str], base: CellResult, terms: Terms) -> set[str]:
    return set(case_ids) - set(find_untested_cases(case_ids, base, terms.base))


def _compare_kinds(base: CellResult, head: CellResult, terms: Terms) -> Finding | None:
    findings = [x for kind in head.kinds if (x := _compare_kind(kind, base, terms))]
    if declined := _declined(base, head, terms):
        findings.append(("regressions", declined))
    if head.skipped_cases > base.skipped_cases and terms.identical:
        findings.append(("regressions", head.shortfall or ""))
    elif head.skipped_cases and head.backend not in BUILT_IN_BACKENDS:
        findings.append(("unjudged", head.shortfall or ""))
    if findings:
        return min(findings, key=lambda finding: get_args(Kind).index(finding[0]))
    codes = {kind.cause_code for kind in head.kinds}
    if gone := [str(kind.cause_code) for kind in base.kinds if kind.cause_code not in codes]:
        return "changed", f"still fails, but not with {' or '.join(gone)}"
    return None if base.status == head.status else ("changed", "")


def _compare_kind(kind: FailureKind, base: CellResult, terms: Terms) -> Finding | None:
    acceptances = accept_kinds(base.kinds, reason="")
    if not (excess := describe_excess(kind, acceptances)):
        return None
    before = next((x for x in base.kinds if x.cause_code == kind.cause_code), None)
    if kind.known and not before:
        return "known", excess
    if terms.strictness > 0:
        return "unjudged", f"under a stricter profile, {excess}"
    case_ids = [case.case_id for case in find_uncovered_cases(kind, acceptances)]
    if tested := _find_tested(case_ids, base, terms):
        cases = tuple(case for case in kind.cases if case.case_id in tested)
        excess = describe_excess(kind.model_copy(update={"cases": cases}), acceptances) or excess
        return "regressions", excess + ("" if terms.same_revision else ", under another revision")
    if before and _get_max_error(kind) <= MAX_GROWTH * _get_max_error(before):
        return None
    return "known" if kind.known else "unjudged", f"in cases that the base did not run, {excess}"


def _get_max_error(kind: FailureKind) -> float:
    return max((case.error or 0 for case in kind.cases), default=0)


def _worse(base: CellResult, head: CellResult) -> str:
    if head.failed_cases >= MAX_GROWTH * max(base.failed_cases, 1):
        return f"{head.failed_cases:,} cases fail, where {base.failed_cases:,} did"
    before, after = base.budget_used, head.budget_used
    if before and after and before > 1 and after > MAX_GROWTH * before:
        return f"the error grew from {before:.3g} to {after:.3g} times the bound"
    return ""


def _mended(base: CellResult, head: CellResult, terms: Terms) -> Finding:
    if head.status != "pass":
        return "changed", "no longer fails, but is no pass"
    if base.status == "flaky":
        return "changed", "a flaky cell may pass by luck"
    case_ids = get_failing_case_ids(base)
    rerun = bool(base.failure_kinds) and not find_untested_cases(case_ids, head, terms.head)
    if terms.shallower and not rerun:
        return "changed", "passes at quick depth, which may lack the failing case"
    if terms.strictness < 0 and base.status not in FATAL:
        return "changed", "passes under a laxer profile"
    if terms.other_seed and not rerun and base.status == "fail" and base.failed_cases <= FEW_CASES:
        return "changed", "passes with another seed, which may miss the failing input"
    if not rerun and not terms.other_seed and base.rechecked_case_ids:
        return "changed", "passes without the failing cases, which the base added from another run"
    if base.status not in FATAL and (declined := _declined(base, head, terms)):
        return "changed", f"passes, but {declined}"
    return "fixes", ""


def _still_right(base: CellResult, head: CellResult, terms: Terms) -> Finding | None:
    if {base.status, head.status} <= {"unsupported", "inconclusive"}:
        return None if base.status == head.status else ("changed", "")
    if base.status == "inconclusive":
        return "fixes" if head.status == "pass" else "changed", "enough of it is now judged"
    if head.status == "inconclusive":
        if terms.identical or _declined(base, head, terms) or head.cases < base.cases / MAX_GROWTH:
            return "regressions", "too little of it is still judged"
        return "unjudged", "too little of it is judged under these settings"
    if base.status == head.status:
        if declined := _declined(base, head, terms):
            return "regressions", declined
        return _drift(base, head, terms)
    if head.status == "pass":
        return "fixes", "newly offered" if base.status == "unsupported" else "no longer falls back"
    if base.status == "unsupported":
        return "changed", "newly offered, by a fallback"
    if head.status == "fallback":
        if terms.deeper:
            return "unjudged", "the base ran at quick depth, and may have lacked these cases"
        return "regressions", "right, but no longer computed on the device"
    return "regressions", "no longer offered"


def _declined(base: CellResult, head: CellResult, terms: Terms) -> str:
    """A kernel can pass by refusing the cases that it used to take."""
    more = head.unsupported_cases - base.unsupported_cases
    if more > 0 and terms.same_revision and not terms.deeper:
        return f"{more:,} more of its cases {'is' if more == 1 else 'are'} unsupported"
    return ""


def _drift(base: CellResult, head: CellResult, terms: Terms) -> Finding | None:
    before, after = base.budget_used, head.budget_used
    # More cases find a larger maximum, and another profile has other bounds.
    if before is None or after is None or terms.deeper or terms.strictness:
        return None
    factor = _drift_factor(base, head, terms)
    if factor is None or after < factor * before or after - before < LEAST_DRIFT:
        return None
    # Another revision may have tightened the bound, so the error itself must have grown.
    if not terms.same_revision and (head.worst_ulp or 0) <= factor * (base.worst_ulp or 0):
        return None
    return "drift", f"the error grew from {before:.1%} to {after:.1%} of the bound"


def _drift_factor(base: CellResult, head: CellResult, terms: Terms) -> float | None:
    """How many times the largest error must grow. None where chance can do as much as a kernel."""
    # A maximum over many elements settles, unless cancellation gives it a long tail.
    steady = base.elements >= STEADY_ELEMENTS and (base.worst_ulp or 0) <= STEADY_ULP
    same_cases = terms.same_revision or (base.cases, base.elements) == (head.cases, head.elements)
    if same_cases and not terms.other_seed:
        return DRIFT if steady else DRIFT_IF_UNSTEADY  # atomic additions vary on the same inputs
    met_no_tail = (head.worst_ulp or 0) <= STEADY_ULP**2
    return DRIFT_ON_OTHER_INPUTS if steady and met_no_tail else None
