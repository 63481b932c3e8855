"""A pass needs evidence, and every output shows how much was judged."""

import numpy as np
import pytest

import opmatrix
from opmatrix.opdb.reports.comparison import compare
from opmatrix.opdb.reports.wording import find_evidence_gaps
from support.cells import result as run_cell
from support.cli import write_backend
from support.reports import report, result, saved


def examine_sqrt(accepts):
    backend = opmatrix.Backend("mine")

    @backend.kernel("sqrt", ["float32"])
    def compute_sqrt(input):
        if not accepts(input):
            raise NotImplementedError("declined")
        return np.sqrt(input)

    return run_cell(backend, "sqrt", "extremes")


@pytest.mark.parametrize(
    ("accepts", "status", "cause"),
    [
        (lambda x: x.size != 67, "pass", "declined"),
        (lambda x: x.size == 65603, "pass", "declined"),  # with the cases of `full`
        (
            lambda x: x.size == 14538,
            "inconclusive",
            "and a pass needs 5; declined",
        ),
        (lambda x: x.size < 64, "inconclusive", "and a pass needs one with 64; declined"),
        (lambda x: False, "unsupported", "declined"),
    ],
)
def test_a_pass_needs_enough_cases_and_a_large_one(accepts, status, cause):
    found = examine_sqrt(accepts)
    assert found.status == status
    assert found.cause.endswith(cause)


def test_a_registered_kernel_that_declines_every_value_is_inconclusive():
    def compute_exp(input):
        raise NotImplementedError

    backend = opmatrix.Backend("mine")
    backend.kernel("exp", ["float32"])(compute_exp)
    assert run_cell(backend, "exp", "values").status == "inconclusive"


@pytest.mark.parametrize(
    ("kernel", "status", "cause"),
    [
        (
            lambda input, axis=None: input.sum(),
            "inconclusive",
            "`axis` is a misspelling of PyTorch's `dim`",
        ),
        (lambda input, block_size=64: input.sum(), "pass", "has no parameter `dim`"),
    ],
)
def test_a_misspelled_parameter_is_no_refusal_by_design(kernel, status, cause):
    backend = opmatrix.Backend("mine")
    backend.kernel("sum", ["int64"])(kernel)
    found = run_cell(backend, "sum", "values", "int64")
    assert found.status == status
    assert cause in found.cause


THIN = {"status": "inconclusive", "cases": 1, "unsupported_cases": 229, "cause": "only 1"}
ABSENT = {"status": "unsupported", "cases": 0}


@pytest.mark.parametrize(
    ("results", "named_ops", "expected"),
    [
        ([result(), result("view", **ABSENT)], (), []),
        ([result(), result("view", **ABSENT)], ("exp", "view"), ["nothing was judged of view"]),
        ([result(), result(backend="b", **ABSENT)], (), ["nothing was judged on b"]),
        ([result(), result("sin", **THIN)], (), ["too little was judged of sin on mine"]),
        ([result(**THIN), result(check="errors")], (), ["too little was judged of exp on mine"]),
        ([result(), result(dtype="float16", **THIN), result(check="grad", **THIN)], ("exp",), []),
    ],
)
def test_a_backend_or_operator_without_evidence_is_named(results, named_ops, expected):
    run = report(*results).model_copy(update={"named_ops": named_ops})
    assert [gap.partition(" (")[0] for gap in find_evidence_gaps(run)] == expected


def test_a_run_exits_with_2_if_a_named_operator_has_no_kernel(cli, tmp_path):
    spec = write_backend(tmp_path / "mine.py", 'backend.kernel("neg", ["int8"])(np.negative)')
    ran = cli("run", "--backend", spec, "--ops", "neg,view", "--checks", "values", "--jobs", 1)
    assert ran.status == 2
    assert "No kernel: view" in ran.out
    assert "nothing was judged of view" in ran.err


def test_every_export_shows_how_much_was_judged(cli, tmp_path):
    source = saved(tmp_path / "r.json", report(result("sin"), result(**THIN)))
    files = {"markdown": "r.md", "html": "r.html", "junit": "r.xml", "csv": "r.csv"}
    cli("export", source, "--badges", ".", *(f"--{k}={name}" for k, name in files.items()))
    texts = {name: (tmp_path / name).read_text() for name in [*files.values(), "mine.svg"]}
    texts["terminal"] = cli("export", source).out
    assert [name for name, text in texts.items() if "inconclusive" not in text] == []
    for name in ("r.md", "r.html", "terminal"):
        assert "21 of 250 cases judged, 229 unsupported" in texts[name]


def test_losing_evidence_is_a_regression_and_two_empty_runs_prove_nothing():
    assert compare(report(result()), report(result(**THIN))).outcome == "regressed"
    assert compare(report(result(**THIN)), report(result(**THIN))).outcome == "inconclusive"
