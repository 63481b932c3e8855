"""Defects seen in JAX and PyTorch: the judge passes the right value and fails the observed one."""

import json

import numpy as np
import pytest

from opmatrix.opdb.dtypes import find_dtype
from opmatrix.opdb.formats import narrow
from opmatrix.opdb.registry import lookup
from support import ROOT
from support.verdicts import judge_bounds

LINES = (ROOT / "tests/data/field-bugs.jsonl").read_text().splitlines()
BUGS = {
    bug["id"]: bug
    for bug in map(json.loads, LINES)
    if lookup(bug["op"]) and not bug.get("grad") and bug["kind"] not in ("hang", "crash")
}
CAUSES = {
    "nan-handling": "NaN dropped",
    "intermediate-overflow": "overflow in an intermediate",
    "branch-cut": "wrong side of a branch cut",
    "accuracy": "accuracy of about|error of",
    "cancellation": "accuracy of about|error of|cancel",
    "low-precision-accumulation": "accuracy of about",
    "subnormal-flush": "subnormals flushed",
    "vector-vs-scalar": "overflow in an intermediate|wrong values",
    "inf-handling": "infinity mishandled",
    "layout-dependent": "accuracy of about|error of",
    "wrong-dtype": "wrong dtype",
}
each_bug = pytest.mark.parametrize("bug", BUGS.values(), ids=BUGS)


def array(value, dtype):
    if not isinstance(value, dict):
        return narrow(np.array(value, float), find_dtype(dtype))  # reads "nan" and "inf" too
    if "tensors" in value:
        return [array(item, dtype) for item in value["tensors"]]
    if "data" in value:
        return array(value["data"], value.get("dtype", dtype))
    if "complex" in value:
        return np.array([complex(*parts) for parts in value["complex"]], dtype)
    filled = np.full(value["full"], float(value["value"]))
    for place, number in value.get("set", {}).items():
        filled.flat[int(place)] = float(number)
    return narrow(filled, find_dtype(dtype))


def verdict(bug, which, **options):
    args = [array(x, bug["dtype"]) if isinstance(x, list | dict) else x for x in bug["args"]]
    got = array(bug[which], bug.get(f"{which}_dtype", bug["dtype"]))
    return judge_bounds(
        bug["op"], got, args, bug["kwargs"], **{"profile": bug["profile"]} | options
    )


def test_the_filter_keeps_the_defects_of_known_operators():
    assert len(BUGS) >= 11


@each_bug
def test_the_right_value_passes(bug):
    found = verdict(bug, "right")
    assert found.ok and found.conclusive, str(found)


@each_bug
def test_the_observed_value_fails(bug):
    assert not verdict(bug, "observed").ok


@each_bug
def test_the_cause_is_named(bug):
    found = verdict(bug, "observed")
    assert any(words in found.cause for words in CAUSES[bug["kind"]].split("|")), str(found)


@pytest.mark.parametrize("name", [name for name, bug in BUGS.items() if bug["profile"] == "strict"])
def test_what_only_strict_forbids_passes_standard(name):
    assert verdict(BUGS[name], "observed", profile="standard").ok


def test_a_flushed_subnormal_passes_only_where_its_dtype_is_declared_flushed():
    bug = BUGS["jax-subnormal-flush"]
    assert verdict(bug, "observed", flush_subnormals=True).ok
    assert verdict(bug, "observed", flush_subnormals=["float32"]).ok
    assert verdict(bug, "right", flush_subnormals=True).ok
    assert not verdict(bug, "observed", flush_subnormals=["float64"]).ok
