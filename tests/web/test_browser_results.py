"""In Chromium: no page shows a result as better, or as better tested, than it is."""

import re
from datetime import timedelta

import numpy as np
import pytest

from opmatrix.opdb.calls import Call
from opmatrix.opdb.judge import Question
from opmatrix.opdb.records import Example, FailingCase, Failure, FailureKind
from opmatrix.opdb.registry import LISTED, lookup
from opmatrix.opdb.revision import revision
from opmatrix.opdb.selection import select
from opmatrix.opdb.spread import ErrorSpread
from support.reports import report, result
from support.service import running_service


def build_kind(cause_code, cause, error, budget_used=None, **fields):
    case_id = f"case/{cause_code}"
    return FailureKind(
        cause_code=cause_code,
        status="fail",
        cause=cause,
        case_id=case_id,
        budget_used=budget_used,
        cases=[FailingCase(case_id=case_id, wrong_elements=1, error=error)],
        failure=Failure(found=Example(call=f"call of {cause_code}")),
        **fields,
    )


def build_failure(op, *kinds, **fields):
    first = kinds[0].model_dump(include={"status", "cause", "cause_code", "case_id"})
    budget_used = max(kind.budget_used or 0 for kind in kinds)
    return result(
        op, **first, failure_kinds=kinds, budget_used=budget_used, failed_cases=2, **fields
    )


def measure_errors(op, got, **arguments):
    spread = ErrorSpread()
    spread.add(Question(Call(op, arguments)).judge((np.asarray(got, np.float32),)))
    return spread.record()


def build_passes(op, **changes):
    """Every check of `op` in float32. `changes` are the fields that differ, by check."""
    return [result(op, check=x.check, **changes.get(x.check, {})) for x in select([op], ["f32"])]


def upload_run(api, *results, version="2"):
    """Each is a day newer than the one before."""
    uploaded = report(*results, revision=revision(), versions={"driver": version})
    moment = uploaded.started.replace(year=2020) + timedelta(len(api.read("/runs")["runs"]))
    body = uploaded.model_copy(update={"started": moment, "finished": moment}).model_dump_json()
    api.post("/reports", content=body).raise_for_status()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """One target, `mine`. Run 1 has other versions, run 2 is all known, and run 4 tests nothing."""
    dropped = build_kind("nan_dropped", "NaN dropped", None, np.inf)
    coarse = build_kind("inaccurate", "error of 2043 ULP", 2043, 681)
    slight = build_kind("inaccurate", "error of 6 ULP", 6, 2)
    raised = build_kind("exception", "ValueError: tail", None, after_case_id="case/earlier")
    rows = np.float32([[1.1, 2**-40], [4097.5, -4096.25]])
    sums = rows.sum(axis=1) + np.float32([2**-23, 2**-16])
    with running_service(tmp_path_factory.mktemp("site") / "service.db") as api:
        upload_run(api, *build_passes("abs"), version="1")
        upload_run(api, build_failure("log", coarse), build_failure("log2", slight))
        for failure in api.results(2):
            ids = {name: failure[name] for name in ("run_id", "target_id", "cell_id")}
            api.post("/known", json=ids | {"reason": "errata 12"}).raise_for_status()
        upload_run(
            api,
            *build_passes("sin"),
            *build_passes("cos", values={"unsupported_cases": 5}),
            *build_passes("tan", grad={"inconclusive_cases": 3}),
            *build_passes("sqrt", grad={"status": "inconclusive", "cause": "too few cases"}),
            *build_passes("exp2", grad={"status": "fail", "budget_used": 50}),
            build_failure("log", coarse, raised),
            build_failure("log2", coarse),
            build_failure(
                "log10", slight, raised, errors=measure_errors("log10", [0], input=np.float32([1]))
            ),
            build_failure(
                "amax", dropped, errors=measure_errors("amax", 1, input=np.float32([1, np.nan]))
            ),
            build_failure("neg", dropped, errors=measure_errors("neg", [0], input=np.float32([0]))),
            result("sum", worst_ulp=128, errors=measure_errors("sum", sums, input=rows, dim=1)),
            result("view", status="unsupported", cases=0),
        )
        upload_run(api, result("softmax", "bfloat16", status="unsupported", cases=0))
        yield api


def locate_mark(page, op):
    return page.locator(f'[data-op="{op}"] .mark')


def test_only_a_complete_and_current_pass_is_a_plain_pass(site, page, expect):
    page.goto(f"{site.root}/?dtype=f32&status=offered")
    looks = {"sin": "pass", "cos": "in-part", "tan": "in-part", "sqrt": "inconclusive"}
    looks |= {"abs": "stale outdated", "log10": "fail"}  # an exception is no near miss
    for op, look in looks.items():
        expect(locate_mark(page, op)).to_have_class(f"mark {look}")
    colors = {
        op: locate_mark(page, op).evaluate("mark => getComputedStyle(mark).color") for op in looks
    }
    assert colors["sin"] not in (colors["abs"], colors["sqrt"])
    expect(page.locator('[data-family="unary"] .family td')).to_contain_text("1 inconclusive")

    locate_mark(page, "tan").click()
    expect(page.locator("#judged")).to_have_text("20 of 23cases judged")
    expect(page.locator("#outcome")).to_contain_text("3 inconclusive")


@pytest.mark.parametrize(
    ("op", "answer"),
    [
        ("cos", "Yes, for the calls that it takes.*judged, 5 unsupported"),
        ("abs", "Not known for its newest versions"),
        ("softmax", "Unsupported in bfloat16"),
        ("log", "No.*values: ValueError: tail and 1 more kind"),
    ],
)
def test_an_operator_page_qualifies_its_answer(site, page, expect, op, answer):
    page.goto(f"{site.root}/ops/{op}")
    expect(page.locator(".answer")).to_contain_text(re.compile(answer, re.S))
    expect(page.locator(".verdict .pass")).to_have_count(0)


def test_a_status_filter_never_changes_a_mark(site, page, expect):
    page.goto(f"{site.root}/?dtype=f32&status=pass")
    expect(locate_mark(page, "exp2")).to_have_class("mark fail")
    expect(locate_mark(page, "exp2")).to_have_attribute("href", re.compile("check=grad"))


def test_a_cell_shows_each_kind_and_how_it_exceeds_the_mark(site, page, expect):
    page.goto(f"{site.root}/targets/1")
    row = page.locator("#failures tr", has=page.get_by_role("link", name="log", exact=True))
    expect(row).to_contain_text("ValueError: tail")
    expect(row).not_to_contain_text("2043")
    row.get_by_role("link").first.click()
    expect(page.locator(".cause")).to_have_text("error of 2043 ULP")
    worst, other = page.locator(".kind").all()
    expect(worst.locator(".badge")).to_have_text(["inaccurate", "known"])
    expect(other.locator(".badge")).to_have_text(["exception", "not known"])
    expect(other.locator(".excess")).to_contain_text("a new kind of failure: exception")
    expect(other.locator(".failing-cases")).to_contain_text("case/exception")
    expect(other.locator(".source")).to_have_text("call of exception")
    expect(other.locator(".command")).to_contain_text("repro case/exception --after case/earlier")

    page.goto(f"{site.root}/known")
    expect(page.locator("tbody .status")).to_contain_text(["fails beyond the mark"] * 2)
    page.get_by_role("link", name="log2").click()
    expect(page.locator(".excess")).to_contain_text("the error grew from 6 to 2.04e+03")


@pytest.mark.parametrize(
    ("op", "series", "label"),
    [
        ("amax", 2, "at NaN: ∞ ULP"),
        ("neg", 2, "at 0: wrong with no error in ULP"),
        ("sum", 1, "the largest finite error: 128 ULP"),
    ],
)
def test_a_plot_draws_the_worst_element(site, page, expect, op, series, label):
    page.goto(f"{site.root}/ops/{op}")
    plot = page.get_by_role("img", name="Error by magnitude")
    dot = plot.locator(f".serie-{series} .dots", has_text=label).locator("circle").bounding_box()
    frame = plot.bounding_box()
    assert frame["y"] <= dot["y"] < frame["y"] + frame["height"] / 2
    expect(page.locator(".answer .notice")).to_have_count(0)


def test_a_plot_says_that_it_cannot_show_a_failure(site, page, expect):
    page.goto(f"{site.root}/cells/1/log10/float32")
    expect(page.locator("#accuracy .notice")).to_contain_text("these plots cannot show")


def test_runs_that_tested_nothing_or_fail_as_known_say_so(site, page, expect):
    page.goto(f"{site.root}/runs")
    expected = ["nothing tested", re.compile("6 failing.*1 inconclusive", re.S), "K2 known"]
    expect(page.locator(".result")).to_have_text([*expected, "no failure"])
    page.goto(f"{site.root}/runs/2")
    expect(page.locator(".tally")).to_have_text("K2 known")
    expect(page.locator(".mark.fail, .mark.near")).to_have_count(0)
    page.goto(f"{site.root}/runs/3")
    expect(page.locator("#notices")).to_have_text("No cell has a verdict for view.")
    expect(page.locator(".tally")).to_contain_text("2 pass in part")
    expect(page.locator("#inconclusive")).to_contain_text("too few cases")
    page.goto(f"{site.root}/runs/4")
    expect(page.locator("#notices")).to_contain_text("Nothing was tested on mine")


def test_an_unknown_target_is_an_error_and_one_without_results_is_named(
    site, page, expect, complaints
):
    assert page.goto(f"{site.root}/?target=mien").status == 422
    expect(page.locator("main")).to_contain_text("unknown target 'mien'; nearest: mine")
    complaints.clear()
    page.goto(f"{site.root}/?target=mine&profile=strict")
    expect(page.locator("#activity")).to_contain_text("There are no strict results for mine.")


FIND_NAMED = """async (texts) => {
    const { createSearch } = await import("/static/search.js");
    const data = JSON.parse(document.getElementById("verdicts").textContent);
    return texts.map((text) => {
        const search = createSearch(text, data);
        return data.operators.filter(search.matches).find(search.names)?.name ?? null;
    });
}"""


def test_the_search_finds_pasted_names(site, page, expect):
    page.goto(f"{site.root}/?q=LayerNorm")
    expect(page.locator('[data-op="nn.functional.layer_norm"]')).to_be_visible()
    expected = {
        "torch.nn.functional.softmax": "softmax",
        "aten.softmax.int": "softmax",
        "torch.ops.aten._softmax.default": "softmax",
        "F.tanh()": "tanh",
        "jax.numpy.exp": "exp",
        "nn.BatchNorm2d": "nn.functional.batch_norm",
        "CrossEntropyLoss": "nn.functional.cross_entropy",
        "torch.solve": None,
    }
    spellings = [f"torch.{name}" for op in LISTED.values() for name in (op.name, *op.aliases)]
    expected |= {text: op.name for text in spellings[::5] if (op := lookup(text))}
    assert dict(zip(expected, page.evaluate(FIND_NAMED, list(expected)), strict=True)) == expected


@pytest.mark.parametrize(("width", "height"), [(844, 340), (360, 640)])
def test_a_small_window_shows_rows_below_the_header(site, page, width, height):
    page.set_viewport_size({"width": width, "height": height})
    page.goto(site.root)
    header, scroller = (page.locator(x).bounding_box() for x in ("#targets", ".scroller"))
    bottom = min(height, scroller["y"] + scroller["height"])
    assert bottom - (header["y"] + header["height"]) >= 5 * 21  # rows of 21 pixels


def test_the_reference_has_the_navigation_and_describes_every_route(site, page, expect):
    page.goto(f"{site.root}/docs")
    names = page.get_by_label("Pages").get_by_role("link").all_inner_texts()
    descriptions = page.locator("section:has(h3 code) > p").all_inner_texts()
    assert descriptions
    assert [text for text in descriptions if not text.endswith(".") or "`" in text] == []
    page.get_by_role("link", name="Known", exact=True).click()
    expect(page.get_by_label("Pages").get_by_role("link")).to_have_text(names)
