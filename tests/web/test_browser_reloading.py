"""The dashboard of `opmatrix up`, while a module of a kernel file is edited."""

from support.cli import write_backend
from support.service import Api, Command, ScriptedWorker


def test_an_edit_reloads_one_backend_and_an_error_is_shown(tmp_path, page, expect):
    helper = tmp_path / "helper.py"
    helper.write_text("negative = lambda input: -input")
    write_backend(tmp_path / "mine.py", "import helper\nbackend.kernel('neg')(helper.negative)")
    selection = {"ops": ["neg"], "dtypes": ["float32"], "checks": ["values"]}
    words = ["up", "--port", 0, "--jobs", 1, "--no-first-run", "--backend", "mine.py,numpy"]
    with Command(tmp_path, *words) as up, Api(up.url()) as api:
        assert api.finished(api.start_run(["mine"], **selection))[0]["status"] == "pass"
        page.goto(f"{api.root}/workers")
        helper.write_text("negative = <b>")
        expect(page.locator("#workers .notice")).to_contain_text("mine does not load")
        expect(page.locator("#workers .notice pre")).to_contain_text("negative = <b>")
        expect(page.locator("#workers tbody tr")).to_have_count(1)
        expect(page.locator("h1")).to_contain_text("1 of 1 online")
        assert api.finished(api.start_run(["numpy"], **selection))[0]["status"] == "pass"

        page.goto(api.root)
        expect(page.locator("[data-backend=mine] .load-error")).to_contain_text("SyntaxError")
        assert "1 outdated" in api.get("/badge.svg?backend=mine").text
        page.locator(".load-error a").click()
        expect(page.locator(".notice pre")).to_contain_text("negative = <b>")

        page.goto(f"{api.root}/runs")
        expect(page.locator("#load-errors")).to_contain_text("SyntaxError")
        expect(page.get_by_label("mine")).to_be_checked()
        page.get_by_label("numpy").uncheck()
        for name, (value,) in selection.items():
            page.locator(f"input[name={name}]").fill(value)
        page.get_by_role("button", name="Start the run").click()
        expect(page.locator("#run .notice pre")).to_contain_text("SyntaxError")

        helper.write_text("negative = lambda input: +input")
        expect(page.locator("#state")).to_have_text("done")
        assert api.results(3)[0]["status"] == "fail"
        assert len(api.read("/workers")["workers"]) == 1
        page.goto("about:blank")
        assert up.stop() == 0


def test_a_waiting_run_suggests_a_complete_command(api, page, expect):
    worker = ScriptedWorker(api, "mine")
    with api.database.writing() as db:
        db.exec_driver_sql("UPDATE offers SET spec = '/home/me/my kernels.py'")
    worker.call("leave").raise_for_status()
    page.goto(f"{api.root}/runs/{api.start_run(['mine'])}")
    expect(page.locator(".notice code")).to_have_text(
        f"opmatrix worker --server {api.root} --backend '/home/me/my kernels.py'"
    )
