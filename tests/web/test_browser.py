"""The pages in Chromium, with results that the tests choose."""

import re

import httpx
import pytest

from opmatrix.opdb.records import Element, Entry, Example, Failure
from opmatrix.service.tokens import create_token
from support.service import Api, ScriptedWorker, running_service

MARKUP = "</script><img src=x onerror=alert(1)>\"'</td>{{7*7}}"
# Whether a page has the text, and how many images came of it.
AS_TEXT = """([html, text]) => {
    const { body } = new DOMParser().parseFromString(html, "text/html");
    return [body.textContent.includes(text), body.querySelectorAll("img[src=x]").length];
}"""


def report(api, worker, outcomes, **request):
    """A run in which each operator gets its outcome, or passes."""
    api.start_run(worker.backends, **request)
    while lease := worker.lease():
        worker.deliver(lease, **outcomes.get(lease.shard.cells[0].op, {})).raise_for_status()


@pytest.fixture(scope="module")
def two_chips(tmp_path_factory):
    """Both fail `sin`. Only `left` fails `exp`, and only `right` supports `add`, in part.

    `left` has not run `sin` since its driver changed.
    """
    near, far = {"status": "fail", "budget_used": 3}, {"status": "fail", "budget_used": 5000}
    asked = {"ops": ["exp", "sin", "add", "gelu"], "dtypes": ["bf16", "f32"]}
    asked["checks"] = ["values", "grad"]
    with running_service(tmp_path_factory.mktemp("chips") / "service.db") as api:
        left = {"exp": near, "sin": far, "add": {"status": "unsupported"}}
        report(api, ScriptedWorker(api, "left"), left, **asked)
        right = {"sin": far, "add": {"unsupported_cases": 1}}
        report(api, ScriptedWorker(api, "right", profile="relaxed"), right, **asked)
        updated = ScriptedWorker(api, "left", versions={"driver": "2"})
        report(api, updated, left, **asked | {"ops": ["exp", "add", "gelu"]})
        yield api


def shown(page):
    return page.eval_on_selector_all(
        "[data-op]", "rows => rows.filter(row => row.offsetHeight).map(row => row.dataset.op)"
    )


def test_filters_go_into_the_address_and_come_back_from_it(two_chips, page, expect):
    page.goto(two_chips.root)
    for menu, choice in [
        ("Dtype", "bfloat16"),
        ("Check", "grad"),
        ("Status", "failing in any way"),
    ]:
        page.locator("summary", has_text=menu).click()
        page.get_by_role("checkbox", name=choice, exact=True).check()
    assert shown(page) == ["exp", "sin"]
    assert page.url == f"{two_chips.root}/?dtype=bfloat16&check=grad&status=failing"
    expect(page.locator('[data-op="exp"] .mark')).to_have_text(["≈", "✓"])
    expect(page.locator('[data-op="exp"] .faint')).to_have_text(["✓"])

    page.get_by_label("Targets disagree").check()
    page.reload()
    assert shown(page) == ["exp"]
    page.locator('[data-op="exp"] .mark').last.click()
    expect(page.locator("#outcome")).to_have_attribute("data-check", "grad")
    page.keyboard.press("Escape")
    expect(page).not_to_have_url(re.compile("#"))

    page.get_by_label("Profile").select_option("standard")
    expect(page.locator("#nothing")).to_be_visible()  # `right` has only relaxed results
    page.get_by_role("button", name="Clear the filters").click()
    assert page.url == f"{two_chips.root}/?profile=standard"


SELECTED = {
    "status=Unsupported": ["add"],
    "status=outdated,in_part": ["sin", "add"],
    "status=fail&target=right": ["sin"],
    "status=pass&family=activation+binary&dtype=BF16": ["add", "nn.functional.gelu"],
    "q=torch.nn.functional.GELU,exp*&suite=tensorexpr&status=offered": ["exp"],
    "q=torch.nn.functional.GELU": ["nn.functional.gelu"],
}
# The form as the server fills it for an address, at a small part of the cost of going there.
FILL_FORM = """(html) => {
    const form = document.getElementById("filters");
    const fresh = new DOMParser().parseFromString(html, "text/html").getElementById("filters");
    [...fresh].forEach(({ value, checked }, i) => Object.assign(form[i], { value, checked }));
    form.dispatchEvent(new Event("input"));
}"""


def test_rows_are_drawn_in_view_and_an_address_selects_them(two_chips, page, expect):
    page.goto(two_chips.root)
    row = page.locator('[data-op="nn.functional.gelu"]')
    expect(row.locator(".mark")).to_have_count(0)
    row.scroll_into_view_if_needed()
    expect(row.locator(".partial")).to_have_count(4)
    expect(page.locator('[data-family="unary"] .family td').first).to_contain_text("8 failing")
    for query, operators in SELECTED.items():
        page.evaluate(FILL_FORM, two_chips.page(f"/?{query}").text.partition("<noscript>")[0])
        assert shown(page) == operators, query


def test_the_matrix_works_by_keyboard(two_chips, page, expect):
    def focus_after(*keys):
        for key in keys:
            page.keyboard.press(key)
        return page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.text")

    page.goto(f"{two_chips.root}/?dtype=bf16,f32&status=failing")
    expect(page.locator('[data-op="sin"] .outdated')).to_have_count(2)
    assert focus_after("/") == "Find an operator"
    assert focus_after("Enter") == "unary"
    assert focus_after("ArrowDown", "ArrowDown") == "sin"
    assert focus_after("End", "ArrowLeft") == "sin bfloat16 on right: fail"
    expect(page.locator("#tip")).to_contain_text("values, grad: fail, over 1,000 times the bound")
    here = "exp float32 on left: fail, under 10 times the bound"
    assert focus_after("ArrowUp", "ArrowLeft") == here

    page.keyboard.press("Enter")
    expect(page.locator("#panel h1")).to_have_text("exp float32 on left")
    assert focus_after("Escape") == here
    assert focus_after("Shift+Tab", "Tab") == here
    page.keyboard.press("/")
    page.keyboard.type("sin\n")
    expect(page).to_have_url(f"{two_chips.root}/ops/sin?dtype=bfloat16")


@pytest.mark.sweep
def test_no_page_is_wider_than_a_phone(two_chips, page):
    page.set_viewport_size({"width": 360, "height": 700})
    pages = "/ /ops/exp /targets/1 /cells/1/exp/float32 /runs /runs/1 /diff?base=1&head=2 /workers"
    for path in pages.split():
        page.goto(two_chips.root + path)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path


def test_text_from_workers_and_users_stays_text(api, page, expect):
    texts = dict.fromkeys(("subject", "got", "exact"), MARKUP)
    numbers = {"error": 1, "allowed": 0, "ulp": 1, "wrong": 1, "total": 1}
    worst = Element(index=(), inputs={MARKUP: MARKUP}, **texts, **numbers)
    excerpt = [Entry(index=(), got=MARKUP, exact="1", wrong=wrong) for wrong in (True, False)]
    example = Example(
        call=MARKUP, operands={MARKUP: MARKUP}, worst=worst, excerpt=excerpt, detail=MARKUP
    )
    pairs = {MARKUP: MARKUP}
    worker = ScriptedWorker(
        api, MARKUP, device=MARKUP, versions=pairs, labels=pairs, unavailable=pairs
    )
    failure = Failure(found=example, shrunk=example, script=MARKUP)
    failed = {"status": "fail", "cause": MARKUP, "case_id": MARKUP, "failure": failure}
    for outcomes in ({}, {"exp": failed | {"launches": {MARKUP: 1}}}):
        report(api, worker, outcomes, labels=pairs)

    page.goto(f"{api.root}/?{httpx.QueryParams(q=f'exp {MARKUP}')}")
    expect(page.get_by_label("Find an operator")).to_have_value(f"exp {MARKUP}")
    page.locator('[data-op="exp"] .fail').hover()
    expect(page.locator("#tip")).to_contain_text(MARKUP)
    page.locator('[data-op="exp"] .fail').click()
    page.get_by_text("Mark as known").click()
    page.get_by_label("Reason").fill(MARKUP)
    page.get_by_role("button", name="Mark known").click()
    expect(page.locator("#known")).to_contain_text(MARKUP)
    expect(page.locator('[data-op="exp"] .known')).to_have_text("K")
    assert page.locator("img[src=x], #panel img").count() == 0

    for path in ["/", "/ops/exp", "/targets/1", "/runs", "/runs/2", "/diff", "/workers", "/known"]:
        assert page.evaluate(AS_TEXT, [api.page(path).text, MARKUP]) == [True, 0], path


def test_a_user_logs_in_runs_marks_and_cancels(tmp_path, page, expect, complaints):
    with running_service(tmp_path / "service.db", local=False, private=True) as public:
        with public.database.writing() as db:
            token = create_token(db, "ada", "admin")
        with Api(public.root, token) as api:
            worker = ScriptedWorker(api, "chip")
            page.goto(f"{api.root}/runs")
            page.get_by_label("Token").fill("opm_wrong")
            page.keyboard.press("Enter")
            expect(page.get_by_role("alert")).to_contain_text("unknown")
            page.get_by_label("Token").fill(f" {token} ")
            page.keyboard.press("Enter")

            page.get_by_label("Operators").fill("exp sofmax")
            page.get_by_label("Dtypes").fill("FP32")
            page.get_by_label("Checks").fill("values")
            page.get_by_role("button", name="Start the run").click()
            expect(page.locator("#start output")).to_contain_text("nearest: softmax")
            # The browser logs each refusal.
            assert re.findall(r"status of (\d+)", " ".join(complaints)) == ["401", "422"]
            assert len(complaints) == 2
            complaints.clear()
            page.get_by_label("Operators").fill("exp softmax")
            page.keyboard.press("Enter")

            expect(page.locator("#state")).to_have_text("queued")
            worker.deliver(worker.lease(), status="fail", cause="too large")
            expect(page.locator(".facts .progress")).to_have_text("1 of 2 cells")
            page.get_by_role("button", name="Cancel the run").click()
            expect(page.locator("#state")).to_have_text("cancelled")

            page.get_by_role("link", name="exp", exact=True).click()
            page.get_by_text("Mark as known").click()
            page.get_by_label("Reason").fill("errata 12")
            page.get_by_label("Link").fill("https://example.com/12")
            page.keyboard.press("Enter")
            expect(page.locator("#known a")).to_have_attribute("href", "https://example.com/12")
            page.goto(f"{api.root}/known")
            expect(page.locator("tbody")).to_contain_text("by ada")
            page.get_by_role("button", name="Remove").click()
            expect(page.locator(".empty")).to_contain_text("Nothing is marked")

            page.goto(f"{api.root}/diff")  # which does not poll, and so is never refused
            page.get_by_role("button", name="Log out").click()
            expect(page.get_by_label("Token")).to_be_visible()
            page.goto("about:blank")  # before the service stops


@pytest.mark.sweep
def test_a_page_keeps_its_focus_and_outlasts_a_restart(tmp_path, page, expect, complaints):
    with running_service(tmp_path / "service.db") as api:
        page.goto(f"{api.root}/?q=exp+add&dtype=float32")
        expect(page.locator(".empty")).to_contain_text("opmatrix worker")
        worker = ScriptedWorker(api)
        api.start_run(ops=["exp", "add"])
        worker.deliver(worker.lease())
        page.locator('[data-op="exp"] .partial').focus()
    expect(page.locator("#offline")).to_be_visible()

    with running_service(tmp_path / "service.db", port=httpx.URL(api.root).port) as api:
        ScriptedWorker(api).drain(status="crash")
        expect(page.locator('[data-op="add"] .crash')).to_be_visible()
        expect(page.locator("#offline")).to_be_hidden()
        page.keyboard.press("Enter")
        expect(page.locator("#panel h1")).to_have_text("exp float32 on jax-cpu")
        page.goto("about:blank")
    complaints[:] = [text for text in complaints if "net::ERR_" not in text]
