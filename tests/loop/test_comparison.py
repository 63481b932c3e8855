"""What a diff must call a regression, and what it must not."""

import pytest

from opmatrix.opdb.records import Target
from opmatrix.opdb.reports.columns import as_offered, column_name
from opmatrix.opdb.reports.comparison import compare
from support.reports import WRONG, report, result

PASS = {}
UNSUPPORTED = {"status": "unsupported", "cases": 0, "budget_used": None}
FALLBACK = {"status": "fallback"}
CRASH = {"status": "crash", "cause": "crashed with SIGSEGV"}
FLAKY = WRONG | {"status": "flaky"}
ERROR = {"status": "error", "cause": "a fault in opmatrix"}
KNOWN = WRONG | {"known": "why"}
FULL, STRICT = {"depth": "full"}, {"profile": "strict"}
SEED, REVISION = {"seed": 1}, {"revision": "1"}


def used(share, ulp=0.5):
    return {"budget_used": share, "worst_ulp": ulp, "elements": 5000}


@pytest.mark.parametrize(
    ("before", "after", "base", "head", "section", "outcome"),
    [
        (PASS, PASS, {}, {}, None, "clean"),
        *((PASS, x, {}, {}, "regressions", "regressed") for x in (WRONG, CRASH, FLAKY)),
        # Doing less is a loss, and never a fix.
        (PASS, UNSUPPORTED, {}, {}, "regressions", "regressed"),
        (PASS, FALLBACK, {}, {}, "regressions", "regressed"),
        (FALLBACK, UNSUPPORTED, {}, {}, "regressions", "regressed"),
        (PASS, {"unsupported_cases": 3}, {}, {}, "regressions", "regressed"),
        (WRONG, UNSUPPORTED, {}, {}, "changed", "clean"),
        (WRONG, FALLBACK, {}, {}, "changed", "clean"),
        (WRONG, {"unsupported_cases": 2}, {}, {}, "changed", "clean"),
        (UNSUPPORTED, WRONG, {}, {}, "regressions", "regressed"),
        *((x, PASS, {}, {}, "fixes", "clean") for x in (WRONG, CRASH, FALLBACK, UNSUPPORTED)),
        (FLAKY, PASS, {}, {}, "changed", "clean"),
        # Failing before and after.
        (WRONG, WRONG | {"cause": "error of 8 ULP"}, {}, {}, None, "clean"),
        (WRONG, WRONG | {"cause": "NaN dropped"}, {}, {}, "changed", "clean"),
        (WRONG, CRASH, {}, {}, "regressions", "regressed"),
        (WRONG, WRONG | {"failed_cases": 20}, {}, {}, "regressions", "regressed"),
        (WRONG | used(2), KNOWN | used(200), {}, {}, "regressions", "regressed"),
        (WRONG | used(2), WRONG | used(200), {}, SEED, None, "clean"),
        (PASS, KNOWN, {}, {}, "known", "clean"),
        # The harness's own fault blames nobody, and clears nobody.
        (PASS, ERROR, {}, {}, "unjudged", "inconclusive"),
        (ERROR, WRONG, {}, {}, "unjudged", "inconclusive"),
        (ERROR, PASS, {}, {}, "changed", "clean"),
        # Other settings.
        (PASS, WRONG, {}, FULL, "unjudged", "inconclusive"),
        (PASS, WRONG, FULL, {}, "regressions", "regressed"),
        (WRONG, PASS, FULL, {}, "changed", "clean"),
        (PASS, {"unsupported_cases": 3}, {}, FULL, None, "clean"),
        (PASS, {"status": "inconclusive"}, FULL, {}, "unjudged", "inconclusive"),
        (PASS, WRONG, {}, STRICT, "unjudged", "inconclusive"),
        (PASS, CRASH, {}, STRICT, "regressions", "regressed"),
        (PASS, WRONG, STRICT, {}, "regressions", "regressed"),
        (WRONG, PASS, STRICT, {}, "changed", "inconclusive"),
        (PASS, WRONG, {}, SEED, "regressions", "regressed"),
        (WRONG, PASS, {}, SEED, "changed", "clean"),
        (PASS, WRONG, {}, REVISION, "regressions", "regressed"),
        # Drift.
        (used(0.17), used(0.5), {}, {}, "drift", "clean"),
        (used(0.17), used(0.2), {}, {}, None, "clean"),
        (used(0), used(0.001), {}, {}, None, "clean"),
        (used(0.15, 1e5), used(0.29, 2e5), {}, {}, None, "clean"),
        (used(0.15, 1e5), used(0.45, 3e5), {}, {}, "drift", "clean"),
        (used(0.04, 1e5), used(1.0, 2e6), {}, SEED, None, "clean"),
        (used(0.2), used(0.99, 200), {}, SEED, None, "clean"),
        (used(0.17), used(0.5), {}, SEED, None, "clean"),
        (used(0.17), used(0.5), {}, REVISION, None, "clean"),
        (used(0.17), used(0.5, 1.5), {}, REVISION, "drift", "clean"),
        (used(0.17), used(0.9), {}, SEED, "drift", "clean"),
        (used(0.17), used(0.9), {}, FULL, None, "clean"),
        (used(0.17), used(0.9), {}, STRICT, None, "inconclusive"),
    ],
)
def test_each_change_of_a_cell(before, after, base, head, section, outcome):
    steady = result("sqrt")
    diff = compare(
        report(steady, result(**before), **base), report(steady, result(**after), **head)
    )
    found = {name: [change.op for change in changes] for name, changes in diff.sections().items()}
    assert (found, diff.outcome) == ({section: ["exp"]} if section else {}, outcome)


@pytest.mark.parametrize(
    ("base", "head", "doubt"),
    [
        (report(result()), report(result(), complete=False), "the head run did not finish"),
        (report(result(), complete=False), report(result()), "the base run did not finish"),
        (report(result(), result("sin")), report(result()), "did not run 1 cell"),
        (report(result(), result(backend="other")), report(result()), "did not run 1 cell"),
        (report(result()), report(result(), result("sin", **WRONG)), "the base lacks 1 cell"),
        (report(), report(), "no cell ran in both"),
        (report(result(**WRONG)), report(result(**UNSUPPORTED)), "no cell ran in both"),
        (report(result()), report(result(), result("sin", **ERROR)), "1 new cell"),
    ],
)
def test_a_partial_or_empty_run_is_never_clean(base, head, doubt):
    diff = compare(base, head)
    assert diff.outcome == "inconclusive"
    assert doubt in "; ".join(diff.doubts)


def test_a_cell_that_a_newer_revision_dropped_or_added_is_no_regression():
    base = report(result(), result("retired"))
    diff = compare(base, report(result(), result("sin", **WRONG), revision="1"))
    assert (diff.removed[0].op, diff.added[0].op) == ("retired", "sin")
    assert diff.headline.startswith("inconclusive; no regression, 1 failure in added cells")
    assert compare(base, report(result(), result("sin"), revision="1")).outcome == "clean"


def test_two_lone_targets_are_compared_and_their_differences_named():
    base = report(result(), versions={"driver": "550", "gone": "1"})
    head = report(result(backend="new", **WRONG), device="GPU", versions={"driver": "555"}, seed=4)
    diff = compare(base, head)
    assert [(x.base.backend, x.head.backend) for x in diff.regressions] == [("mine", "new")]
    assert {x.name: (x.base, x.head) for x in diff.environment} == {
        "backend": ("mine", "new"),
        "device": ("Test CPU", "GPU"),
        "seed": ("0", "4"),
        "driver": ("550", "555"),
        "gone": ("1", None),
    }


def test_each_target_is_compared_under_its_own_profile():
    base = report(result(), result(backend="gpu"))
    head = report(result(**WRONG), result(backend="gpu", **WRONG), device="another")
    diff = compare(base.model_copy(update={"profiles": {"gpu": "relaxed"}}), head)
    assert [x.backend for x in diff.regressions] == ["mine"]
    assert [x.backend for x in diff.unjudged] == ["gpu"]


@pytest.mark.parametrize("device", ["GPU @ 2 GHz", "x" * 200])
def test_a_column_name_gives_its_backend_back(device):
    target = Target(backend="mine", device=device, revision="0")
    assert as_offered(Target(**target.model_dump() | {"backend": column_name(target)})) == target
