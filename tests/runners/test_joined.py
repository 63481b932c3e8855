"""Judging short calls as one must change no verdict and no figure."""

from collections import defaultdict

import numpy as np
import pytest

import opmatrix
from opmatrix.opdb.calls import Call
from opmatrix.opdb.cases import cases_of
from opmatrix.opdb.dtypes import FLOATS
from opmatrix.opdb.judge import Question
from opmatrix.opdb.records import Settings
from opmatrix.opdb.registry import OPERATORS
from opmatrix.opdb.selection import select
from opmatrix.runners import examine
from opmatrix.runners.execution import Returned
from opmatrix.runners.joined import acquitted, join, kind_of_call
from opmatrix.runners.trial import Trial
from support.in_process import InProcess

ELEMENTWISE = [op.name for op in OPERATORS.values() if op.elementwise]
SETTINGS = [("standard", ()), ("strict", FLOATS), ("relaxed", ())]


def demands(question):
    """All that the judge reads of the claims, element by element."""
    with np.errstate(all="ignore"):
        return [
            np.broadcast_to(part, claim.exact.shape).reshape(-1)
            for claim in question.claims
            for part in (
                *(claim.exact, claim.nearest, claim.only is None),
                *(claim.allowed, claim.any_zero, *claim.overflows),
            )
        ]


def check_joins(cell, profile, flush, each):
    groups = defaultdict(list)
    for case in cases_of(cell, Settings()):
        if case.size < 1000:
            question = Question(case.call(), profile, flush)
            groups[kind_of_call(question)].append(question)
    for group in (group[:: len(group) // each + 1] for kind, group in groups.items() if kind):
        apart = zip(*map(demands, group), strict=True)
        for parts, whole in zip(apart, demands(join(group)), strict=True):
            np.testing.assert_array_equal(np.concatenate(parts), whole, str(group[0].call))


@pytest.mark.parametrize("number", range(len(ELEMENTWISE)), ids=ELEMENTWISE)
def test_a_joined_call_demands_what_its_parts_do(number):
    cells = select(ELEMENTWISE[number], checks="values,extremes")
    check_joins(cells[-1 - number % 7 % len(cells)], *SETTINGS[number % 3], each=4)


@pytest.mark.sweep
@pytest.mark.parametrize("name", ELEMENTWISE)
def test_so_it_does_in_every_dtype_and_profile(name):
    for cell in select(name, checks="values,extremes"):
        for profile, flush in SETTINGS:
            check_joins(cell, profile, flush, each=12)


def test_a_fractional_exponent_does_not_lend_its_wider_bound_to_other_calls():
    x = np.ones(2, np.float32)
    group = [Question(Call("ldexp", {"input": x, "other": x * n})) for n in (3, 0.5)]
    results = [question.expected()[0] for question in group]
    results[0] = np.nextafter(results[0], np.inf)
    trials = [Trial(q, Returned((y,))) for q, y in zip(group, results, strict=True)]
    assert not trials[0].ok
    assert not list(acquitted(trials))


def wrong_at_one_size(input):
    return np.exp(input) * np.float32(1.001 if input.size == 3 else 1)


@pytest.mark.parametrize(
    ("kernel", "status"),
    [
        (lambda input: np.exp(input.astype(float)).astype(input.dtype), "pass"),
        (wrong_at_one_size, "fail"),
        (lambda input: np.exp(input).reshape(-1), "fail"),
        (lambda input: np.exp(input.astype(float)), "fail"),
        (lambda input: np.exp(input, out=input), "fail"),
    ],
)
@pytest.mark.parametrize("profile", ["standard", "relaxed"])
def test_a_cell_is_the_same_with_and_without_joining(kernel, status, profile, monkeypatch):
    backend = opmatrix.Backend("mine")
    backend.kernel("exp", dtypes=["float32"])(kernel)

    def results():
        cells, settings = select("exp", "float32", "values,extremes"), Settings(profile=profile)
        found = (examine.examine(cell, settings, InProcess(backend), 0) for cell in cells)
        return [x.model_dump(exclude={"kernel_seconds": True, "errors": {"bands"}}) for x in found]

    joined = results()
    monkeypatch.setattr(examine, "SHORT", -1)
    assert joined == results()
    assert joined[0]["status"] == status
