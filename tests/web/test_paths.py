"""Three people, each with three clicks, against a real service and a real worker."""

import shlex
import subprocess
import sys

import pytest

from support.service import Command, eventually

# After the update, log1p is wrong for small inputs and exp is one ULP worse.
KERNELS = """
import numpy as np
import opmatrix

UPDATED = {updated}
backend = opmatrix.Backend("chip", versions={{"driver": "2.0" if UPDATED else "1.0"}})


@backend.kernel("softmax", dtypes=["bfloat16", "float32"])
def softmax(input, dim, dtype=None):
    wide = input.astype(dtype or input.dtype).astype(np.float64)
    powers = np.exp(wide - wide.max(axis=dim, keepdims=True, initial=-np.inf))
    return (powers / powers.sum(axis=dim, keepdims=True)).astype(dtype or input.dtype)


@backend.kernel("log1p", dtypes=["float32"])
def log1p(input):
    return np.log(1 + input) if UPDATED else np.log1p(input.astype(np.float64)).astype(input.dtype)


@backend.kernel("exp", dtypes=["float32"])
def exp(input):
    right = np.exp(input.astype(np.float64)).astype(input.dtype)
    return np.nextafter(right, np.float32(np.inf)) if UPDATED else right
"""


@pytest.fixture
def lab(api, tmp_path):
    """Two runs, with an update of the kernels between them, which the worker notices."""

    def online_drivers():
        workers = [worker for worker in api.read("/workers")["workers"] if worker["online"]]
        return [worker["targets"][0]["versions"]["driver"] for worker in workers]

    def run_with(driver):
        eventually(lambda: online_drivers() == [driver])
        selection = {"ops": ["softmax", "log1p", "exp"], "dtypes": ["bf16", "f32"]}
        api.finished(api.start_run(["chip"], **selection))

    api.folder = tmp_path
    (tmp_path / "chip.py").write_text(KERNELS.format(updated=False))
    words = ["worker", "--server", api.root, "--backend", "chip.py", "--jobs", 1]
    with Command(tmp_path, *words, XDG_STATE_HOME=str(tmp_path)):
        run_with("1.0")
        (tmp_path / "update").write_text(KERNELS.format(updated=True))
        (tmp_path / "update").replace(tmp_path / "chip.py")
        run_with("2.0")
        yield api


def test_three_people_get_their_answers(lab, page, expect):
    """One test, since under xdist each of several could have to start its own lab."""
    a_model_author_learns_whether_to_trust_an_operator(lab, page, expect)
    a_release_owner_sees_what_changed(lab, page, expect)
    a_backend_engineer_finds_what_is_broken_and_reproduces_it(lab, page, expect)
    a_rerun_from_the_open_cell_reaches_the_worker_and_comes_back(lab, page, expect)


def a_model_author_learns_whether_to_trust_an_operator(lab, page, expect):
    page.goto(lab.root)
    page.get_by_label("Find an operator").fill("softmax")
    page.get_by_role("link", name="softmax", exact=True).click()
    page.get_by_label("Dtype").get_by_role("link", name="bfloat16").click()

    expect(page.locator("#dtype")).to_have_text("Can I trust it in bfloat16?")
    answer = page.locator('.answer[data-backend="chip"]')
    expect(answer.locator(".verdict")).to_contain_text("So far.")  # only `values` has run
    [result] = [x for x in lab.results(2) if (x["op"], x["dtype"]) == ("softmax", "bfloat16")]
    expect(answer).to_contain_text(f"Worst errors: {result['worst_ulp']:.4g} ULP")
    expect(answer.get_by_role("img", name="over the bound in 0 of")).to_be_visible()
    expect(answer.get_by_role("img", name="Elements by error")).to_be_visible()
    expect(page.locator(".rule")).to_contain_text("shifted by the maximum")


def a_backend_engineer_finds_what_is_broken_and_reproduces_it(lab, page, expect):
    page.goto(lab.root)
    page.get_by_role("link", name="1 failing").click()
    page.locator("#failures").get_by_role("link", name="log1p", exact=True).click()
    page.locator("#reproduce").get_by_role("button", name="Copy").first.click()

    [result] = lab.results(2, status="failing")
    expect(page.locator("#panel .cause")).to_have_text(result["cause"])
    shrunk, found = result["failure"]["shrunk"], result["failure"]["found"]
    expect(page.locator("#example .source")).to_contain_text(shrunk["operands"]["input"])
    expect(page.locator("#example .got")).to_have_text(shrunk["worst"]["got"])
    wrong = [entry["got"] for entry in found["excerpt"] if entry["wrong"]]
    expect(page.locator("#found .wrong td:nth-child(2)")).to_have_text(wrong)
    expect(page.locator("#history tbody tr")).to_contain_text(["driver 2.0", "driver 1.0"])

    command = shlex.split(eventually(lambda: page.evaluate("navigator.clipboard.readText()")))
    replay = subprocess.run(
        [sys.executable, "-m", *command], cwd=lab.folder, capture_output=True, text=True
    )
    assert (replay.returncode, found["worst"]["got"] in replay.stdout) == (1, True)


def a_release_owner_sees_what_changed(lab, page, expect):
    page.get_by_role("link", name="Changes").click()  # which every page has
    expect(page.locator("#headline")).to_contain_text("1 regression, drift in 1 cell")
    expect(page.locator("#environment tbody tr")).to_contain_text(["chipdriver1.02.0", "source"])
    expect(page.locator("#drift tbody tr")).to_contain_text(["exp float32 values"])
    page.locator("#regressions").get_by_role("link", name="log1p float32 values").click()
    expect(page.locator("#panel .cause")).to_have_text(lab.results(2, status="fail")[0]["cause"])


def a_rerun_from_the_open_cell_reaches_the_worker_and_comes_back(lab, page, expect):
    page.evaluate("window.neverReloaded = true")
    page.get_by_role("button", name="Run again").click()
    expect(page.locator("#history tbody tr")).to_contain_text(["Run 3", "Run 2", "Run 1"])
    assert page.evaluate("window.neverReloaded")
    assert [x["op"] for x in lab.finished(3)] == ["log1p"]
    assert "<title>Changes from run 2 to 3" in lab.page("/diff").text
