"""The audit passes on a sample of the suite, and fails where the suite or a kernel is wrong."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest

from opmatrix.opdb import judge
from opmatrix.opdb.dtypes import FLOAT32
from opmatrix.opdb.names import CHECKS
from opmatrix.opdb.records import Settings
from opmatrix.opdb.registry import OPERATORS, find_operator, variants
from opmatrix.runners.audit.alternatives import ALTERNATIVES
from opmatrix.runners.audit.campaign import audit, cases_for
from opmatrix.runners.audit.faults import FAULTS
from opmatrix.runners.audit.mutants import Alternative, Fault, in_working
from opmatrix.runners.audit.records import UNSOUND, Task
from opmatrix.runners.audit.witnesses import PLAIN
from support.definitions import declared

# By operator: the basic faults that cannot show in it, such as "all zeros" in `zeros`.
NO_WITNESS = declared("NO_WITNESS")


def task(op, dtype="float32", depth="quick", checks=CHECKS):
    name = find_operator(op).name
    return Task(op=name, dtype=dtype, checks=checks, settings=Settings(depth=depth))


def named(*names):
    return [fault for fault in FAULTS if fault.name in names and not fault.form]


def fates(verdicts):
    return {verdict.kernel: verdict.fate for verdict in verdicts}


def small(chosen, most=300):
    return [case for case in cases_for(chosen) if case.size <= most]


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        ("log1p", "bfloat16"),
        ("remainder", "int32"),
        ("softmax", "float32"),
        ("amax", "float16"),
        ("mm", "float32"),
        ("gather", "int64"),
    ],
)
def test_a_sample_of_the_suite_is_sound(op, dtype):
    chosen = task(op, dtype, "full")
    quick = small(task(op, dtype), 5000)
    verdicts = audit(chosen, FAULTS) + audit(chosen, ALTERNATIVES, quick)
    assert [verdict for verdict in verdicts if verdict.fate in UNSOUND] == []
    counts = Counter(verdict.fate for verdict in verdicts)
    assert counts["caught"] >= 12
    assert counts["accepted"] >= 1


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(
    ("op", "fault", "fill"),
    [
        ("trace", "subnormal results flushed", "deep-subnormal"),
        *((op, "16-bit partial sums", "cancelling") for op in ("vdot", "nanmean", "sum_to_size")),
    ],
)
def test_one_built_case_catches_the_fault_at_any_seed(op, fault, fill, dtype):
    for seed in range(8):
        chosen = Task(op=op, dtype=dtype, checks=CHECKS, settings=Settings(seed=seed))
        cases = [case for case in cases_for(chosen) if fill in case.id]
        assert fates(audit(chosen, named(fault), cases)) == {fault: "caught"}


@pytest.mark.parametrize("name", OPERATORS)
def test_every_operator_has_witnesses_for_its_basic_faults(name):
    op = OPERATORS[name]
    layout = "negated" if name in ("as_strided", "view_as_complex") else "sliced"
    basic = named("all zeros", "input modified", "wrong dtype", f"{layout} input read as packed")
    ignored = [fault for fault in FAULTS if fault.name.endswith("` ignored")]
    dtype = FLOAT32 if FLOAT32 in op.dtypes else op.dtypes[-1]
    verdicts = fates(audit(task(name, dtype.name), basic + ignored, cases=[]))
    unshown = {kernel for kernel, fate in verdicts.items() if fate != "survived"}
    assert unshown == set(NO_WITNESS.get(name, ())), verdicts
    assert "error" not in verdicts.values()
    harmless = {"dtype", "sorted", "stable", "compute_mode"}
    assert len(verdicts) == len(basic) + len(op.defaults.keys() - harmless)


def test_kernels_name_real_operators_and_have_distinct_names():
    mutants = (*FAULTS, *ALTERNATIVES)
    known = {name for op in OPERATORS.values() for name in (op.short_name, f"family:{op.family}")}
    assert {name for mutant in mutants for name in mutant.names} <= known
    by_form = defaultdict(list)
    for mutant in mutants:
        by_form[mutant.form].append(mutant)
    for op in (variant for plain in OPERATORS.values() for variant in variants(plain)):
        named = [x for x in by_form[op.form] if x.applies(op, x.dtypes[0])]
        for dtype in op.dtypes:
            names = Counter(mutant.name for mutant in named if dtype in mutant.dtypes)
            assert max(names.values(), default=1) == 1, (op.name, dtype, names.most_common(1))


def test_short_rows_let_a_block_bug_survive():
    chosen, faults = task("cumsum"), named("carry lost between blocks of 4,096", "all zeros")
    assert fates(audit(chosen, faults, small(chosen))) == {
        "carry lost between blocks of 4,096": "survived",
        "all zeros": "caught",
    }


def test_ordinary_values_let_a_swallowed_nan_survive():
    fault = named("NaN read as zero")
    (missed,) = audit(task("exp", checks=("values",)), fault)
    (found,) = audit(task("exp"), fault)
    assert (missed.fate, missed.witness) == ("survived", "exp(float32[5, 11])")
    assert (found.fate, found.depth) == ("caught", "quick")
    assert "/extremes/" in found.case_id


def test_a_blind_judge_leaves_survivors(monkeypatch):
    compare = judge.compare
    monkeypatch.setattr(judge, "compare", lambda x, *rest: compare(x.waive(True), *rest))
    chosen, faults = task("sum"), named("all zeros", "operands rounded to bfloat16")
    assert set(fates(audit(chosen, faults, small(chosen))).values()) == {"survived"}


def test_a_harmless_change_has_no_witness():
    (verdict,) = audit(task("sum"), named("sign of zero lost"))
    assert (verdict.fate, verdict.case_id) == ("no witness", None)


def test_a_wrong_kernel_offered_as_right_is_reported():
    naive = Alternative("naive", in_working(lambda input: np.log(1 + input)))
    (verdict,) = audit(task("log1p"), [naive])
    assert verdict.fate == "blamed"
    assert verdict.case_id.startswith("v1/log1p/float32/")
    assert "allowed" in verdict.detail


def test_flushing_is_right_only_where_it_is_declared():
    (declared,) = (kernel for kernel in ALTERNATIVES if kernel.flushes and not kernel.form)
    silent = replace(declared, name="silent", flushes=False)
    chosen = task("sqrt")
    assert fates(audit(chosen, [declared, silent], small(chosen))) == {
        declared.name: "accepted",
        "silent": "blamed",
    }


def test_a_bug_in_a_fault_is_no_catch():
    def broken(site):
        if site.right[0].shape != PLAIN.shape:
            raise KeyError("a slip")
        return np.zeros(PLAIN.shape)

    (verdict,) = audit(task("exp"), [Fault("broken", broken)])
    assert verdict.fate == "error"
    assert "a slip" in verdict.detail


def test_quick_cases_come_first():
    full = cases_for(task("sum", depth="full"))
    quick = {case.id for case in cases_for(task("sum"))}
    assert {case.id for case in full[: len(quick)]} == quick
    assert not any(case.draft.quick for case in full[len(quick) :])
