"""A known failure hides no other: not a new kind, a new case, or a larger error."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

import opmatrix
from opmatrix.opdb.cause_codes import CAUSE_CODES
from opmatrix.opdb.records import Cell, Settings
from opmatrix.opdb.reports.comparison import compare
from opmatrix.opdb.reports.wording import failure_text, find_evidence_gaps
from opmatrix.runners.examine import examine
from opmatrix.runners.exhaustive.piece import examine_sweep
from opmatrix.runners.expectations import read_entries, with_expectations
from opmatrix.runners.failure_store import FailureStore
from support.in_process import InProcess
from support.reports import report, saved


def compute_sqrt(x, *, scale=1 + 1e-6, faulty_sizes=(67,), faulty_count=32, garbage_above=np.inf):
    """Drops the sign of zero, and scales the first elements of some sizes."""
    y = np.sqrt(x.astype(np.float64)).reshape(-1) + 0.0
    if x.size in faulty_sizes:
        y[:faulty_count] *= scale
    y[np.isfinite(y) & (y > garbage_above)] = np.nan
    return y.astype(np.float32).reshape(x.shape)


@cache
def run_sqrt(seed=0, recheck_case_ids=(), **defects):
    backend = opmatrix.Backend("mine")
    backend.kernel("sqrt", ["float32"])(lambda input: compute_sqrt(input, **defects))
    cell, executor = Cell(op="sqrt", dtype="float32", check="extremes"), InProcess(backend)
    result = examine(cell, Settings(seed=seed), executor, 0, recheck_case_ids=recheck_case_ids)
    return report(result, seed=seed)


def apply_file(run):
    (result,) = with_expectations(run, read_entries("known.toml")).results
    return result


REGRESSIONS = {
    "a new kind of failure": {"garbage_above": 1e3},
    "new failing case": {"faulty_sizes": (67, 4099)},
    "the error grew": {"scale": 1 + 1e-4},
    "the wrong elements grew": {"faulty_count": 64},
}


def test_a_cell_keeps_each_kind_of_failure_and_the_worst_first():
    (result,) = run_sqrt(garbage_above=1e3).results
    codes = [kind.cause_code for kind in result.failure_kinds]
    assert codes[0] == result.cause_code != "wrong_zero_sign"
    assert result.failure.found.worst.got == "nan"
    assert codes[-1] == "wrong_zero_sign"
    assert len({x.case_id for kind in result.kinds for x in kind.cases}) == result.failed_cases
    assert all(f"code     {code}, in " in failure_text(result) for code in codes)


@pytest.mark.parametrize(("message", "defects"), REGRESSIONS.items())
def test_what_goes_beyond_the_record_is_a_regression(message, defects, cli, tmp_path):
    base, head = run_sqrt(), run_sqrt(**defects)
    assert cli("expect", saved(tmp_path / "base.json", base)).status == 0
    assert apply_file(base).known
    assert not apply_file(head).known
    assert (
        message in cli("export", saved(tmp_path / "head.json", head), "--expect", "known.toml").out
    )
    (regression,) = compare(base, head).regressions
    assert message in regression.note
    assert cli("expect", "head.json").status == 0
    assert apply_file(head).known


@pytest.mark.parametrize("defects", [{"scale": 1 + 2e-6}, {"faulty_count": 16}, {"scale": 1}])
def test_a_similar_or_milder_failure_stays_known(defects, cli, tmp_path):
    cli("expect", saved(tmp_path / "base.json", run_sqrt()))
    assert apply_file(run_sqrt(**defects)).known
    assert compare(run_sqrt(), run_sqrt(**defects)).outcome == "clean"


def test_a_diff_does_not_call_another_seeds_cases_a_regression():
    assert compare(run_sqrt(), run_sqrt(seed=1)).outcome == "clean"
    assert compare(run_sqrt(), run_sqrt(seed=1, garbage_above=1e3)).outcome == "inconclusive"


def test_an_earlier_failure_is_run_again_at_any_depth_and_seed():
    prefix = "v1/sqrt/float32/extremes"
    own, retired = f"{prefix}/huge:12345/7", f"{prefix}/no-such-fill:3/0"
    case_ids = own, retired, "v1/exp/float32/extremes/huge:12345/7"
    (result,) = run_sqrt(recheck_case_ids=case_ids, faulty_sizes=(12345,)).results
    assert result.case_id == own
    assert result.rechecked_case_ids == (own, retired)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_one_command_tightens_an_entry_without_cases(newline, cli, tmp_path):
    lines = ["\ufeff# Mine", "[[known]]", 'ops = "sqrt"  # note', 'reason = "Fast path."', ""]
    rest = ["# Another", "[[known]]", 'ops = "exp"', 'reason = "Untested."', ""]
    Path("known.toml").write_bytes(newline.join(lines + rest).encode())
    source = saved(tmp_path / "base.json", run_sqrt())
    assert apply_file(run_sqrt(scale=2)).known
    assert "--tighten" in cli("export", source, "--expect", "known.toml").out

    assert "Tightened 1 of the 2 entries" in cli("expect", source, "--tighten").err
    text = Path("known.toml").read_bytes().decode()
    assert text.startswith(newline.join(lines[:4]))
    assert text.endswith(newline.join(rest))
    assert text.count("\n") == text.count(newline)
    assert apply_file(run_sqrt()).known == "Fast path."
    assert not any(apply_file(run_sqrt(**defects)).known for defects in REGRESSIONS.values())
    assert "--tighten" not in cli("export", source, "--expect", "known.toml").out


def test_the_cause_of_an_entry_excuses_only_the_kinds_that_it_fits(cli):
    Path("known.toml").write_text('[[known]]\nops = "sqrt"\ncause = "sign of zero"\nreason = "r"')
    assert apply_file(run_sqrt(scale=1)).known
    result = apply_file(run_sqrt())
    assert not result.known
    assert [kind.cause_code for kind in result.kinds if kind.known] == ["wrong_zero_sign"]


@pytest.mark.parametrize(
    "line",
    [
        'cause_code = "nan"',
        "cases = {}",
        'cases = ["v1/a/b/c/d/0"]',
        'cases = { "x" = {} }',
        'cases = { "v1/a/b/c/d/0" = { error = "1" } }',
        'cases = { "v1/a/b/c/d/0" = { error = nan } }',
    ],
)
def test_a_malformed_code_or_case_is_reported_with_its_line(line, cli):
    Path("known.toml").write_text(f'[[known]]\nops = "sqrt"\nreason = "r"\n{line}\n')
    with pytest.raises(ValueError, match=r"known\.toml, line 4: "):
        read_entries("known.toml")


def test_the_docs_list_every_cause_code():
    text = (Path(__file__).parents[2] / "docs" / "verdicts.md").read_text()
    assert [code for code in CAUSE_CODES if f"`{code}`" not in text] == []


def run_kernel(op, kernel, dtype="float32", check="values", **options):
    backend = opmatrix.Backend("mine")
    backend.kernel(op, [dtype])(kernel)
    cell, executor = Cell(op=op, dtype=dtype, check=check), InProcess(backend)
    if check == "exhaustive":
        return report(examine_sweep(cell, Settings(), executor, None))
    return report(examine(cell, Settings(), executor, 0, **options))


def assert_regression(cli, tmp_path, base, head):
    cli("expect", saved(tmp_path / "base.json", base))
    assert apply_file(base).known
    assert not apply_file(head).known
    assert compare(base, head).outcome == "regressed"


def test_a_flaky_example_does_not_hide_repeatable_failures(cli, tmp_path):
    def run_neg(scale):
        glitches = [1.5]

        def compute_neg(input):
            factor = glitches.pop() if glitches and input.size == 3 else scale
            return np.asarray(-input * np.float32(factor))

        return run_kernel("neg", compute_neg)

    assert_regression(cli, tmp_path, run_neg(1), run_neg(1.01))


def test_a_modified_input_does_not_hide_wrong_values(cli, tmp_path):
    def compute_abs(input, offset):
        result = np.asarray(np.abs(input) + np.float32(offset))
        input[...] = 7
        return result

    runs = (run_kernel("abs", lambda x, k=k: compute_abs(x, k)) for k in (0, 42))
    assert_regression(cli, tmp_path, *runs)


def test_a_dropped_nan_does_not_lift_the_limit_of_a_sweeps_finite_errors(cli, tmp_path):
    def compute_sin(input, scale):
        return np.nan_to_num(np.sin(input.astype(np.float64)) * scale).astype(np.float16)

    runs = (
        run_kernel("sin", lambda x, k=k: compute_sin(x, k), "float16", "exhaustive")
        for k in (1.01, 1.5)
    )
    assert_regression(cli, tmp_path, *runs)


def test_garbage_that_varies_is_no_regression(cli, tmp_path):
    generator = np.random.default_rng(0)

    def compute_neg(input):
        result = np.array(-input)
        if input.size == 4099:
            result.reshape(-1)[-3:] = 10.0 ** generator.uniform(10, 30)
        return result

    cli("expect", saved(tmp_path / "base.json", run_kernel("neg", compute_neg)))
    assert all(apply_file(run_kernel("neg", compute_neg)).known for _ in range(3))


def test_a_known_failure_does_not_excuse_declining_the_other_cases(cli, tmp_path):
    def compute_neg(input, declines):
        if declines and input.size != 3:
            raise NotImplementedError
        return np.asarray(-input * np.float32(2 if input.size == 3 else 1))

    base, head = (run_kernel("neg", lambda x, k=k: compute_neg(x, k)) for k in (False, True))
    cli("expect", saved(tmp_path / "base.json", base))
    entries = read_entries("known.toml")
    assert find_evidence_gaps(with_expectations(base, entries)) == []
    assert "beside a failure of neg" in find_evidence_gaps(with_expectations(head, entries))[0]
    assert compare(base, head).outcome == "regressed"


def test_a_failing_case_that_is_declined_stays_to_be_rechecked(tmp_path):
    case_id = "v1/neg/float32/values/ordinary:12345/7"

    def run_neg(at_12345):
        def compute_neg(input):
            return at_12345(input) if input.size == 12345 else np.asarray(-input)

        run = run_kernel("neg", compute_neg, recheck_case_ids=[case_id])
        store = FailureStore("mine.py", run.targets[0], run.settings)
        store.record_result(run.results[0])
        return run.results[0].status, store.read_case_ids(run.results[0])

    def decline(input):
        raise NotImplementedError

    assert run_neg(np.abs) == ("fail", [case_id])
    assert run_neg(decline) == ("pass", [case_id])
    assert run_neg(np.negative) == ("pass", [])
