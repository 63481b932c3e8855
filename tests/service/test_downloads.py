"""Downloads are generated from stored results, one target at a time."""

import csv
import io
import weakref
from xml.etree import ElementTree

import pytest

from opmatrix.opdb.records import Report
from opmatrix.opdb.reports.exports import FORMATS
from opmatrix.opdb.reports.wording import find_evidence_gaps
from support.failures import QUICK_CASE, build_failure, build_kind
from support.reports import report, result
from support.service import ScriptedWorker

DECLINED = {"status": "inconclusive", "cause": "1 of 230 cases judged", "cases": 1}
MIXED = report(
    result("exp", cases=12, unsupported_cases=30, inconclusive_cases=8),
    result("sin", **build_failure(build_kind(QUICK_CASE))),
    result("sum", check="layout"),
    result("sum", dtype="float16", **DECLINED),
    result("sum", **DECLINED | {"cause": "too few"}),
    result("cos", status="unsupported"),
    result("exp", backend="idle", status="unsupported", cause="no device"),
).model_copy(update={"named_ops": ("cos",)})


def test_junit_shows_how_much_was_judged():
    root = ElementTree.fromstring(FORMATS["junit"].render(MIXED))
    tests = {(x.get("classname"), x.get("name")): x for x in root.iter("testcase")}
    evidence = tests["mine.exp", "exp[float32-values]"].findtext("system-out")
    assert evidence == "12 of 50 cases judged, 30 unsupported, 8 inconclusive"
    skipped = tests["mine.sum", "sum[float16-values]"].find("skipped")
    assert skipped.get("message") == "inconclusive: 1 of 230 cases judged"
    errors = [error.get("message") for error in root.iter("error")]
    assert (errors, len(errors)) == (find_evidence_gaps(MIXED), 3)
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for element in (root, *root):
        expected = {name: str(len(list(element.iter(tag)))) for name, tag in tags.items()}
        assert {name: element.get(name) for name in tags} == expected


def test_csv_ends_with_inconclusive_cases_and_the_cause_code():
    rows = list(csv.reader(io.StringIO(FORMATS["csv"].render(MIXED))))
    expected = [["inconclusive_cases", "cause_code"], ["8", ""], ["0", "inaccurate"]]
    assert [row[-2:] for row in rows[:3]] == expected


def test_html_shows_the_example_of_the_first_of_alike_failures():
    failure = build_failure(build_kind(QUICK_CASE))
    results = [result(dtype=dtype, **failure) for dtype in ("float32", "float16", "float64")]
    page = FORMATS["html"].render(report(*results))
    assert page.count("exp(float32[3])") == 1
    assert "3 unexpected failures" in page and "values in float16, float64" in page


def test_a_download_equals_the_export_of_its_report(any_api):
    any_api.post("/reports", content=MIXED.model_dump_json()).raise_for_status()
    stored = Report(**any_api.read("/runs/1/report.json"))
    assert len(find_evidence_gaps(stored)) == 3
    for form in FORMATS.values():
        if form.suffix != "json":
            assert any_api.get(f"/runs/1/report.{form.suffix}").text == form.render(stored)


def test_the_junit_of_a_run_names_a_requested_operator_without_a_kernel(any_api):
    worker = ScriptedWorker(any_api)
    run_id = any_api.start_run(ops=["exp", "add"])
    worker.deliver(worker.lease()).raise_for_status()
    worker.drain(status="unsupported")
    assert "nothing was judged of add" in any_api.get(f"/runs/{run_id}/report.xml").text


@pytest.mark.parametrize("form", FORMATS.values(), ids=FORMATS)
def test_an_export_does_not_hold_the_results_of_every_target(form):
    outline = report(*(result(backend=f"backend-{index}") for index in range(8)))
    cell_count, references, live_counts = 30, [], []

    def load(backend):
        for index in range(cell_count):
            loaded = result(dtype=f"dtype-{index}", backend=backend)
            references.append(weakref.ref(loaded))
            yield loaded
        live_counts.append(sum(reference() is not None for reference in references))

    assert "backend-7" in "".join(form.generate(outline, load))
    assert max(live_counts) < 3 * cell_count
