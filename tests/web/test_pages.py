"""The pages as the server renders them."""

import argparse
import html
import math
import random
import re
import shlex
from datetime import timedelta
from importlib import import_module, resources

import pytest

from opmatrix.opdb.names import STATUSES
from opmatrix.opdb.records import Report, Settings, Target
from opmatrix.opdb.revision import revision
from opmatrix.opdb.selection import select
from opmatrix.service import tables
from opmatrix.service.interning import existing_cells, intern_cells
from opmatrix.service.openapi import ticked
from opmatrix.web.looks import LOOKS, WORST_FIRST, Verdict
from opmatrix.web.words import ago, brief, departing, figure, of_bound, percent
from support.reports import result
from support.service import ScriptedWorker, running_service

PAGES = ("/", "/ops/exp", "/targets/1", "/cells/1/exp/f32", "/runs", "/runs/1", "/diff")
PAGES += ("/known", "/workers")
ORIGIN = "profile, target_id, run_id, as_of, environment_id"


@pytest.fixture(scope="module")
def one_run(tmp_path_factory):
    with running_service(tmp_path_factory.mktemp("one") / "service.db") as api:
        worker = ScriptedWorker(api, "shaders", profile="relaxed")
        api.start_run(["shaders"])
        worker.drain()
        yield api


def commands(response):
    found = re.findall(r'class="command"><code>(.*?)</code>', response.text)
    return [shlex.split(html.unescape(command)) for command in found]


def links(response, start):
    return [html.unescape(url) for url in re.findall(f'href="({start}.*?)"', response.text)]


def text(response):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", response.text)).split())


def test_every_status_has_its_own_glyph():
    assert LOOKS.keys() >= {*STATUSES, *WORST_FIRST}
    assert len({look.glyph for look in LOOKS.values()}) == len(LOOKS)


@pytest.mark.parametrize(
    ("budget_used", "look"),
    [(1.01, "near"), (9.9, "near"), (10, "fail"), (math.inf, "fail")]
    + [(unrelated, "fail") for unrelated in (None, 0.5, math.nan)],
)
def test_only_a_small_excess_is_a_near_miss(budget_used, look):
    assert Verdict.of("fail", budget_used, known=False).look == look


def test_numbers_are_short_and_never_flatter():
    shares = (0.9999, 1, 0.29, 0.0001, 0)
    assert list(map(percent, shares)) == ["99.9%", "100.0%", "29.0%", "<0.1%", "0.0%"]
    numbers = (0.5, 1234.6, 3e38, math.inf, math.nan)
    assert list(map(figure, numbers)) == ["0.5", "1,235", "3e+38", "∞", "nan"]
    assert list(map(brief, numbers)) == ["0.50", "1,235", "3e38", "∞", "nan"]
    assert (of_bound(1), of_bound(1.00001)) == ("100.0% of the bound", "just over the bound")
    assert ago(tables.now() - timedelta(minutes=150)) == "2 h ago"
    assert departing("0.19056274", "0.190562792") == "0.1905627<mark>4</mark>"
    assert departing("1.5e-07", "1.6e-09") == "<mark>1.5e-07</mark>"


def test_backticks_make_code_and_nothing_else_makes_markup():
    assert ticked("<b> `a <i>` `") == "&lt;b&gt; <code>a &lt;i&gt;</code> `"


def test_skipping_or_falling_back_never_raises_a_score(api):
    backends = {
        "right": {},
        "wrong": {"status": "fail", "known": "from an expectations file"},
        "lazy": {"status": "unsupported"},
        "away": {"status": "fallback"},
        "picky": {"unsupported_cases": 1},
    }
    now = tables.now()
    report = Report(
        started=now,
        finished=now,
        complete=True,
        settings=Settings(),
        targets=[Target(backend=name, device="cpu", revision=revision()) for name in backends],
        results=[
            result(**dict(cell), backend=name, **outcome if cell.op == "add" else {})
            for name, outcome in backends.items()
            for cell in select(["exp", "add"])
        ],
    )
    api.post("/reports", content=report.model_dump_json()).raise_for_status()
    page = api.page("/").text
    right, wrong, lazy, away, picky = (
        list(map(float, re.findall(r'class="score">([\d.]+)%', heading)))
        for name in backends
        for heading in re.findall(f'data-backend="{name}".*?</th>', page, re.S)
    )
    assert lazy == away == picky
    assert right[0] > wrong[0] == lazy[0]  # score
    assert right[1] == lazy[1] == 100 > wrong[1]  # correctness
    assert right[2] == wrong[2] > lazy[2]  # coverage
    assert "known" in api.get("/badge.svg?backend=wrong").text


def test_the_control_has_no_score(api):
    api.start_run(["numpy"])
    ScriptedWorker(api, "numpy", control=True).drain()
    assert 'class="score"' not in api.page("/").text
    assert "score:" not in text(api.page("/targets/1"))


@pytest.mark.parametrize("path", ["/", "/ops/exp", "/targets/1", "/cells/1/exp/float32", "/runs/1"])
def test_a_column_under_another_profile_says_so(one_run, path):
    assert "Judged under the relaxed profile" in one_run.page(path).text


def test_the_command_names_the_file_and_the_profile(api):
    worker = ScriptedWorker(api, "mine", spec="my kernels/it's.py")
    api.start_run(["mine"], profile="strict")
    worker.drain(status="fail", case_id="exp[a; $b]\x1b")
    assert links(api.page("/ops/exp"), "/cells/") == []
    link = links(api.page("/ops/exp?profile=strict"), "/cells/")[0]
    options = ["--backend", "my kernels/it's.py", "--profile", "strict"]
    assert commands(api.page(link)) == [["opmatrix", "repro", r"exp[a; $b]\x1b", *options]]


def test_a_run_links_to_its_own_result_and_not_the_newest(api):
    worker = ScriptedWorker(api)
    for cause in ("the first cause", "the second cause"):
        api.start_run()
        worker.drain(status="fail", cause=cause)
    link = links(api.page("/runs/1"), "/cells/")[0]
    assert 'class="cause">the first cause' in api.page(link).text
    assert 'class="cause">the second cause' in api.page(link.partition("?")[0]).text


def test_a_verdict_from_other_versions_says_so(api):
    for op, version in (("exp", "1"), ("sin", "2")):
        worker = ScriptedWorker(api, versions={"driver": version})
        api.start_run(ops=[op], labels={"commit": op})
        worker.drain()
    for path in ("/ops/{}", "/cells/1/{}/float32"):
        old, new = (text(api.page(path.format(op))) for op in ("exp", "sin"))
        assert ("other versions" in old, "other versions" in new) == (True, False)
    assert "1 verdict from other versions" in text(api.page("/"))
    changes = text(api.page("/diff"))
    assert "no earlier run like run 2" in changes  # they share no cell
    assert "commit exp" in changes


def test_trust_needs_every_check_to_have_run(api):
    worker = ScriptedWorker(api)

    def trust_after(status, checks, **more):
        api.start_run(checks=checks)
        worker.drain(status=status, **more)
        return re.search(r"<b>([\w ,]+)\.</b> Of ", api.page("/ops/torch.exp?dtype=FP32").text)[1]

    assert trust_after("pass", ["grad"]) == "Not known yet"
    assert trust_after("pass", ["values"]) == "So far"
    assert trust_after("pass", []) == "Yes"
    # Each of these partial runs must leave the other checks as they are.
    assert trust_after("unsupported", ["jit"]) == "Yes"
    assert trust_after("pass", ["jit"], unsupported_cases=1) == "Yes, for the calls that it takes"
    assert trust_after("error", ["jit"]) == "So far"
    assert trust_after("fallback", ["jit"]) == "Right, but not all on this device"
    assert trust_after("flaky", ["grad"]) == "No"
    assert trust_after("pass", ["values"]) == "No"


def test_a_failing_sweep_shows_but_is_in_no_score(api):
    worker = ScriptedWorker(api)
    api.start_run(dtypes=["bf16"], checks=[])
    worker.drain()
    score = api.columns()["jax-cpu"]["score"]
    api.start_run(dtypes=["bf16"], checks=["exhaustive"])
    worker.drain(status="fail", worst_ulp=9, sweep={"inputs": 65536, "wrong": 1})
    assert api.columns()["jax-cpu"]["score"] == score
    assert ("1 failing" in text(api.page("/")), "No. Of" in text(api.page("/ops/exp"))) == (1, 1)
    assert "Swept 65,536 inputs" in text(api.page("/cells/1/exp/bf16"))


def test_every_empty_state_gives_a_command_that_parses(api):
    def suggested(path):
        found = commands(api.page(path))
        for words in found:
            parser = argparse.ArgumentParser()
            import_module(f"opmatrix.cli.{words[1]}").configure(parser)
            parser.parse_args(words[2:])
        return [words[1] for words in found]

    assert suggested("/") == ["worker", "upload"]
    assert suggested("/workers") == ["worker"]
    assert suggested("/known") == ["expect"]
    ScriptedWorker(api)
    for path in (
        "/?profile=strict",
        "/runs",
        "/diff",
        "/ops/exp",
        "/targets/1",
        "/cells/1/exp/f32",
    ):
        assert suggested(path) == ["submit"], path


@pytest.mark.parametrize(
    ("path", "status", "said"),
    [
        ("/ops/sofmax", 404, "nearest: softmax"),
        ("/ops/softmax?dtype=int8", 404, "not defined for int8"),
        ("/?dtype=float33", 422, "nearest: float32"),
        ("/?status=red", 422, "unknown status"),
        ("/?profile=lax", 422, "relaxed"),
        ("/targets/7", 404, "no target 7"),
        ("/cells/1/exp/float32?run=7", 404, "no run 7"),
        ("/diff?base=7&head=8", 404, "no run 8"),
        ("/diff?base=x", 422, "base"),
    ],
)
def test_a_mistaken_address_gets_a_page_that_says_why(one_run, path, status, said):
    response = one_run.page(path)
    assert (response.status_code, said in text(response)) == (status, True)


def test_a_visitor_reads_but_must_log_in_to_write(tmp_path):
    with running_service(tmp_path / "service.db", local=False) as api:
        runs = api.page("/runs")
        assert "data-send" not in runs.text
        assert set(links(runs, "/login")) == {"/login?then=%2Fruns"}
        for elsewhere in ("//example.com", "/%5Cexample.com", "/%09/example.com", "javascript:1"):
            assert 'data-then="/"' in api.page(f"/login?then={elsewhere}").text


def test_a_private_service_shows_no_page_but_the_log_in(tmp_path):
    with running_service(tmp_path / "service.db", local=False, private=True) as api:
        for path in PAGES:
            assert api.page(path).headers["Location"].startswith("/login?"), path
            assert api.get(api.root + path).status_code == 401


def test_a_page_is_sent_again_only_when_something_changed(api):
    tag = api.page("/").headers["ETag"]

    def changed():
        nonlocal tag
        response = api.page("/", **{"If-None-Match": tag})
        tag = response.headers["ETag"]
        return response.status_code == 200

    assert not changed()
    run_id = api.start_run(ops=["exp", "add"])
    assert changed()
    worker = ScriptedWorker(api)
    assert changed()
    lease = worker.lease()
    assert changed()
    worker.heartbeat(lease)
    assert not changed()
    worker.deliver(lease)
    assert changed()
    api.post(f"/runs/{run_id}/cancel")
    assert changed()


@pytest.mark.parametrize("path", ["/", "/runs/1", "/targets/1", "/ops/exp"])
def test_all_that_a_page_loads_or_exports_is_served_here(one_run, path):
    response = one_run.page(path)
    assert "default-src 'none'; script-src 'self';" in response.headers["Content-Security-Policy"]
    addresses = set(map(html.unescape, re.findall(r'(?:src|href)="([^#].*?)"', response.text)))
    assert all(re.match("/(?!/)", address) for address in addresses)
    files = [address for address in addresses if address.startswith(("/static", "/api"))]
    assert "/static/page.js" in files
    assert {one_run.page(address).status_code for address in files} == {200}


def test_eight_full_columns_stay_under_200_kb(api):
    """Each cell gets a status at random, so this compresses worse than any real matrix."""
    names, chance = [f"chip-{number}" for number in range(8)], random.Random(0)
    worker = ScriptedWorker(api, *names)
    api.start_run(names, ops=["ceil"])
    worker.drain()
    with api.database.writing() as db:
        cell_ids = intern_cells(db, {key for key in existing_cells() if key[0] != "ceil"})
        origins = db.exec_driver_sql(f"SELECT {ORIGIN} FROM latest").all()
        db.exec_driver_sql(
            f"INSERT INTO latest ({ORIGIN}, cell_id, status, in_part) VALUES ({'?, ' * 7}0)",
            [(*row, i, chance.choice(STATUSES)) for row in origins for i in cell_ids.values()],
        )

    page = api.page("/")
    assert page.text.count("data-backend=") == 8
    assert len(re.findall(r'"cells":"[A-~]{20000,}"', page.text)) == 8
    static_urls = [
        f"/static/{path.name}"
        for path in resources.files("opmatrix.web").joinpath("static").iterdir()
    ]
    responses = [page, *map(api.page, static_urls)]
    assert sum(response.num_bytes_downloaded for response in responses) < 200_000
