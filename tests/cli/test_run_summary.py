"""The summary stays readable however much there is to say."""

import io
from datetime import UTC, datetime

from rich.console import Console

from opmatrix.cli.run_summary import print_report
from opmatrix.opdb.records import CellResult, Example, Failure, Report, Settings, Target
from opmatrix.opdb.selection import select


def printed(cells, **fields):
    now = datetime.now(UTC)
    report = Report(
        started=now,
        finished=now,
        complete=True,
        settings=Settings(),
        targets=[Target(backend="[red]mine", device="cpu", revision="0")],
        results=[CellResult(**cell.model_dump(), backend="[red]mine", **fields) for cell in cells],
        specs={"[red]mine": "my kernels.py"},
    )
    console = Console(file=io.StringIO(), width=80)
    print_report(console, report)
    return console.file.getvalue()


def test_thousands_of_failures_take_one_entry_per_operator():
    cells = select()
    failure = Failure(found=Example(call="f(x)"))
    text = printed(cells, status="fail", cause="wrong", case_id="id", failure=failure)
    operators = len({cell.op for cell in cells})
    assert text.count("FAIL ") == text.count("repro id --backend 'my kernels.py'") == operators
    assert text.count("f(x)") == 20
    assert f"[red]mine: {len(cells):,} fail" in text


def test_a_long_clean_matrix_is_folded():
    text = printed(select(), status="pass", cases=1)
    assert "No failure in" in text
    assert len(text.splitlines()) < 30


def test_unsupported_cases_of_a_passing_cell_are_shown():
    cells = select("exp", "f32", "values,layout")
    text = printed(cells, status="pass", cases=5, unsupported_cases=2, cause="why")
    assert "exp  ~\n" in text
    assert "Unsupported: why (4 cases of exp)" in text


def test_a_row_names_the_checks_that_fail():
    text = printed(select("exp", "f32,f64", "grad,values"), status="fail", cause="x", case_id="id")
    assert "exp  F   F   values, grad\n" in text


def test_only_a_check_that_a_caller_may_see_to_is_offered_for_waiving():
    failure = {"status": "fail", "cause": "x", "case_id": "id"}
    assert 'waive=["errors"]' in printed(select("add", "f32", "extremes,errors"), **failure)
    assert "waive" not in printed(select("add", "f32", "values,errors"), **failure)
