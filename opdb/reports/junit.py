"""A report as JUnit XML, with a suite per backend and a test per cell."""

__lazy_modules__ = ["xml.etree.ElementTree", "xml.sax.saxutils"]

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring
from xml.sax.saxutils import quoteattr

from opmatrix.opdb.records import CellResult, Report, Target
from opmatrix.opdb.reports.streaming import Loader, condense_report
from opmatrix.opdb.reports.wording import (
    describe_evidence,
    failure_text,
    find_evidence_gaps,
    get_leading_kind,
    is_offered,
    offered,
    replays,
)

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_TOTALS = {"failures": "failure", "errors": "error", "skipped": "skipped"}  # attributes and tags


class _Summary(NamedTuple):
    outcomes: Counter[str | None]  # see `_get_outcome`
    seconds: float


def generate_junit(report: Report, load: Loader) -> Iterator[str]:
    """The results are read twice, since the totals precede the tests."""
    return (_NOT_XML.sub("\ufffd", text) for text in _generate_document(report, load))


def _generate_document(report: Report, load: Loader) -> Iterator[str]:
    condensed, summaries = condense_report(report, load, _summarize_results, keep_findings=False)
    errors = {f"evidence[{n}]": gap for n, gap in enumerate(find_evidence_gaps(condensed), 1)}
    if not report.complete:
        errors["run"] = "the run ended before every cell had run"
    run_outcomes = Counter[str | None]({"error": len(errors)})
    total = sum((summary.outcomes for _, summary in summaries), run_outcomes)
    yield '<?xml version="1.0" encoding="utf-8"?>\n'
    yield _format_start_tag("testsuites", total, name="opmatrix")
    for target, (outcomes, seconds) in summaries:
        times = {"timestamp": report.started.isoformat(), "time": f"{seconds:.6f}"}
        yield "  " + _format_start_tag("testsuite", outcomes, name=target.backend, **times)
        yield _format_element(_build_properties(report, target))
        replay = replays(report)[target.backend]
        for result in filter(is_offered, load(target.backend)):
            yield _format_element(_build_test(result, replay))
        yield "  </testsuite>\n"
    if errors:
        yield "  " + _format_start_tag("testsuite", run_outcomes, name="opmatrix")
        for name, message in errors.items():
            test = Element("testcase", classname="opmatrix", name=name)
            SubElement(test, "error", message=message)
            yield _format_element(test)
        yield "  </testsuite>\n"
    yield "</testsuites>\n"


def _summarize_results(results: Iterable[CellResult]) -> _Summary:
    tests = offered(results)
    return _Summary(Counter(map(_get_outcome, tests)), sum(x.kernel_seconds for x in tests))


def _get_outcome(result: CellResult) -> str | None:
    """The tag of the test's outcome, or None for a pass.

    Known failures count as skipped, which is how CI systems show an expected failure.
    """
    if result.failing and not result.known:
        return "error" if result.status == "error" else "failure"
    return None if result.status == "pass" else "skipped"


def _build_properties(report: Report, target: Target) -> Element:
    properties = Element("properties")
    facts = {"device": target.device, **target.versions, **report.settings.model_dump()}
    facts["profile"] = report.profile_of(target.backend)
    for name, value in facts.items():
        SubElement(properties, "property", name=name, value=str(value))
    return properties


def _build_test(result: CellResult, replay: Sequence[str]) -> Element:
    test = Element(
        "testcase",
        classname=f"{result.backend}.{result.op}",
        name=f"{result.op}[{result.dtype}-{result.check}]",
        time=f"{result.kernel_seconds:.6f}",
    )
    outcome = _get_outcome(result)
    if outcome == "skipped":
        reason = ": ".join(filter(None, (result.status, result.cause)))
        SubElement(
            test, outcome, message=f"known failure: {result.known}" if result.known else reason
        )
    elif outcome:
        message = get_leading_kind(result).cause or result.status
        element = SubElement(test, outcome, type=result.status, message=message)
        element.text = failure_text(result, replay)
    if result.status in ("pass", "fallback", "inconclusive"):
        SubElement(test, "system-out").text = describe_evidence(result)
    return test


def _format_start_tag(tag: str, outcomes: Counter[str | None], **attributes: str) -> str:
    attributes["tests"] = str(outcomes.total())
    attributes |= {name: str(outcomes[outcome]) for name, outcome in _TOTALS.items()}
    return f"<{tag}{''.join(f' {name}={quoteattr(x)}' for name, x in attributes.items())}>\n"


def _format_element(element: Element) -> str:
    indent(element, level=2)
    return f"    {tostring(element, encoding='unicode')}\n"
