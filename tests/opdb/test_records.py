"""Records cross JSON, which has no NaN or infinity."""

import json
import math
from datetime import UTC, datetime

import pytest
from pydantic import ValidationError

from opmatrix.opdb.records import CellResult, Element, Example, Failure, Report, Settings, Target

NUMBERS = [math.nan, math.inf, -math.inf, -0.0, 5e-324, 1.7976931348623157e308, 0.1]
CELL = {"op": "exp", "dtype": "float32", "check": "values", "backend": "mine", "status": "fail"}


def report_with(number):
    measures = {"error": number, "allowed": number, "ulp": number}
    worst = Element(
        subject="result", index=(3,), got="nan", exact="1", wrong=1, total=4, **measures
    )
    failure = Failure(found=Example(call="exp(float32[4])", worst=worst))
    now = datetime(2026, 1, 1, tzinfo=UTC)
    return Report(
        started=now,
        finished=now,
        complete=True,
        settings=Settings(),
        targets=[Target(backend="mine", device="cpu", revision="1")],
        results=[CellResult(**CELL, worst_ulp=number, budget_used=number, failure=failure)],
    )


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


@pytest.mark.parametrize("number", NUMBERS)
def test_every_number_survives_strict_json(number):
    report = report_with(number)
    text = report.model_dump_json()
    plain = json.loads(text, parse_constant=refuse)
    assert json.loads(json.dumps(report.model_dump(mode="json"), allow_nan=False)) == plain
    for back in (Report.model_validate_json(text), Report.model_validate(plain)):
        result = back.results[0]
        worst = result.failure.found.worst
        numbers = [result.worst_ulp, result.budget_used, worst.error, worst.allowed, worst.ulp]
        assert set(map(repr, numbers)) == {repr(number)}
        assert back.model_dump_json() == text


def test_an_unmeasured_error_is_not_confused_with_nan():
    assert CellResult.model_validate_json(CellResult(**CELL).model_dump_json()).worst_ulp is None


@pytest.mark.parametrize(
    "change", [{"cases": -1}, {"elements": 2**63}, {"status": "ok"}, {"op": ""}, {"worst_ulp": "x"}]
)
def test_a_result_that_cannot_be_stored_is_refused(change):
    with pytest.raises(ValidationError, match=next(iter(change))):
        CellResult.model_validate(CELL | change)
