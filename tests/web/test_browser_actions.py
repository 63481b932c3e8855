"""In Chromium: buttons act once, and the controls, the URL and the data agree."""

import re

import pytest

from opmatrix.service.tokens import create_token
from support.service import Api, ScriptedWorker, running_service

# The WCAG contrast ratio between an element's text and its background.
GET_CONTRAST = """(element) => {
    const getLuminance = (color) => color.match(/[\\d.]+/g).slice(0, 3)
        .map((channel) => ((channel / 255 + 0.055) / 1.055) ** 2.4)
        .reduce((sum, channel, i) => sum + channel * [0.2126, 0.7152, 0.0722][i], 0.05);
    const { color, backgroundColor } = getComputedStyle(element);
    const ratio = getLuminance(color) / getLuminance(backgroundColor);
    return Math.max(ratio, 1 / ratio);
}"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Run 1 fails `exp` and `sin`, and passes `add`. Tests add runs and marks of their own."""
    with running_service(tmp_path_factory.mktemp("site") / "service.db") as api:
        api.worker = worker = ScriptedWorker(api, "chip")
        api.start_run(["chip"], ops=["exp", "sin", "add"])
        while lease := worker.lease():
            fails = lease.shard.cells[0].op != "add"
            worker.deliver(lease, **{"status": "fail", "cause": "too large"} if fails else {})
        yield api


def count_runs(api):
    return len(api.read("/runs")["runs"])


def double_click_slowly(page, button, wait_for_effect):
    """The second click of the gesture lands on whatever the first has put under the pointer."""
    button.hover()
    for click_count in (1, 2):
        page.mouse.down(click_count=click_count)
        page.mouse.up(click_count=click_count)
        wait_for_effect()
    page.evaluate("fetch('/healthz').then(() => null)")  # after any request of the second click


def test_a_double_click_removes_one_mark_and_undo_restores_it(site, page, expect):
    for failure in site.results(1, status="failing"):
        ids = {name: failure[name] for name in ("run_id", "target_id", "cell_id")}
        site.post("/known", json=ids | {"reason": "errata 12"}).raise_for_status()
    marks, rows = site.read("/known")["known"], page.locator("tbody tr")
    page.goto(f"{site.root}/known")
    remove = page.get_by_role("button", name="Remove").first
    double_click_slowly(page, remove, lambda: expect(rows).to_have_count(1))
    assert site.read("/known")["known"] == marks[1:]
    page.get_by_role("button", name="Undo").click()
    expect(rows).to_have_count(2)
    assert site.read("/known")["known"] == marks

    page.get_by_role("link", name="sin").click()
    page.get_by_role("button", name="Remove the mark").click()
    expect(page.locator("#known")).to_have_count(0)
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#known")).to_contain_text("errata 12")
    for mark in marks:
        site.delete(f"/known/{mark['id']}").raise_for_status()


def test_a_double_click_starts_one_run_and_only_cancels_it(site, page, expect):
    run_count = count_runs(site)
    page.goto(f"{site.root}/runs")
    page.get_by_label("Operators").fill("cos tan")
    page.get_by_label("Dtypes").fill("f32")
    page.get_by_label("Checks").fill("values")
    # The run's page is slow to come, and the form stays in view meanwhile.
    page.route(re.compile(r"/runs/\d+$"), lambda route: route.fulfill(status=204), times=1)
    start = page.get_by_role("button", name="Start the run")
    with page.expect_response(lambda response: response.status == 204):
        start.dblclick()
    expect(start).to_be_disabled()
    assert count_runs(site) == run_count + 1

    site.worker.deliver(site.worker.lease(), status="fail")
    page.goto(f"{site.root}/runs/{run_count + 1}")
    cancel, rerun = (page.get_by_role("button", name=name) for name in ("Cancel", "failures again"))
    double_click_slowly(page, cancel, lambda: expect(rerun).to_be_enabled())
    assert count_runs(site) == run_count + 1


def test_back_leaves_the_profile_control_at_the_profile_of_the_data(site, page, expect):
    page.goto(f"{site.root}/?q=exp")
    page.get_by_label("Profile").select_option("strict")
    expect(page).to_have_url(f"{site.root}/?q=exp&profile=strict")
    page.go_back()
    expect(page.get_by_label("Profile")).to_have_value("")
    # Playwright disables the back/forward cache, which restores the form and fires `pageshow`.
    page.get_by_label("Profile").evaluate("select => { select.value = 'strict' }")
    page.evaluate("dispatchEvent(new PageTransitionEvent('pageshow', { persisted: true }))")
    expect(page.get_by_label("Profile")).to_have_value("")
    page.get_by_label("Find an operator").fill("sin")
    expect(page).to_have_url(f"{site.root}/?q=sin")


def test_the_url_keeps_the_open_cell_and_the_dtype(site, page, expect):
    matrix, heading = f"{site.root}/?q=exp&dtype=float32", page.locator("#panel h1")
    page.goto(matrix)
    page.locator('[data-op="exp"] .mark').click()
    expect(page).to_have_url(f"{matrix}#/cells/1/exp/float32?check=values")
    page.go_back()
    expect(heading).to_be_hidden()
    assert page.url == matrix

    page.get_by_label("Find an operator").fill("sin")
    page.go_forward()  # to an entry with the earlier search
    expect(page.get_by_label("Find an operator")).to_have_value("exp")
    expect(heading).to_have_text("exp float32 on chip")
    page.get_by_role("link", name="Open as a page").click()
    expect(page.locator("main > #cell")).to_be_visible()

    page.goto(f"{site.root}/?q=exp&dtype=bf16#/cells/1/sin/float32")
    expect(heading).to_have_text("sin float32 on chip")
    page.keyboard.press("Escape")
    expect(page).to_have_url(f"{site.root}/?q=exp&dtype=bf16")
    page.get_by_role("link", name="exp", exact=True).click()
    expect(page.locator("#dtype")).to_have_text("Can I trust it in bfloat16?")


def test_a_rerun_is_compared_with_the_run_that_it_repeats(site, page, expect):
    site.start_run(["chip"], ops=["exp", "sin", "mul"])  # a newer run with the same cells
    site.worker.drain()
    page.goto(f"{site.root}/runs/1")
    page.get_by_role("button", name="Run the failures again").click()
    expect(page.locator("#state")).to_have_text("queued")
    site.worker.drain()
    page.get_by_label("Pages").get_by_role("link", name="Changes").click()
    expect(page.locator("h1")).to_have_text(f"Changes from run 1 to run {count_runs(site)}")
    expect(page.locator("#headline")).to_contain_text("No regression, 2 fixed")
    expect(page.locator("#removed")).to_have_count(0)
    chosen = page.get_by_label("Head").locator("option:checked")
    expect(chosen).to_contain_text(
        "done · chip · exp, sin · float32 · values · quick · rerun of run 1"
    )


def test_a_hovered_primary_button_is_legible(site, page):
    page.goto(f"{site.root}/runs")
    button = page.get_by_role("button", name="Start the run")
    button.hover()
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        assert button.evaluate(GET_CONTRAST) >= 4.5, scheme


def test_an_invalid_field_shows_its_own_message(site, page, expect, complaints):
    page.goto(f"{site.root}/runs")
    page.get_by_label("chip").uncheck()
    page.get_by_label("Seed").fill("1e3")
    page.keyboard.press("Enter")
    expected = ["Choose at least one backend.", "Enter digits only, from 0 to 2147483647."]
    expect(page.locator("[data-field]:visible")).to_have_text(expected)
    expect(page.get_by_label("Seed")).to_have_attribute("aria-invalid", "true")
    expect(page.locator("#start output")).to_be_empty()
    assert "422" in complaints.pop()


def test_an_expired_session_gets_a_link_to_log_in(tmp_path, page, expect, complaints):
    with running_service(tmp_path / "service.db", local=False) as public:
        with public.database.writing() as db:
            token = create_token(db, "ada", "admin")
        with Api(public.root, token) as api:
            ScriptedWorker(api, "chip")
        page.request.post(f"{public.root}/api/v1/session", data={"token": token})
        page.goto(f"{public.root}/runs")
        page.context.clear_cookies()
        page.get_by_role("button", name="Start the run").click()
        expect(page.locator("#start output")).to_have_text("Your session has expired. Log in again")
        page.get_by_role("link", name="Log in again").click()
        expect(page).to_have_url(f"{public.root}/login?then=%2Fruns")
        page.goto("about:blank")  # before the service stops
    assert "401" in complaints.pop()
