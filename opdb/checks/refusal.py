"""Forms whose calls are invalid. Their one result says whether the kernel refused the call."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from opmatrix.opdb.cause_codes import Cause
from opmatrix.opdb.checks.deriving import form_of
from opmatrix.opdb.dtypes import BOOL, DType
from opmatrix.opdb.judge import INVALID_CALL, Judgement, quietly
from opmatrix.opdb.names import Profile
from opmatrix.opdb.operator import Arguments, Operator, nothing
from opmatrix.opdb.problem import Problem
from opmatrix.opdb.rules.base import EXACT


@quietly
def complaint_about(op: Operator, arguments: Arguments) -> str | None:
    """Why the reference does not take the call, or None if it does."""
    try:
        _ = op.pose(arguments).outputs
    except KeyError as error:
        return f"{error} is not among the options"
    except INVALID_CALL as error:
        return " ".join(str(error).split())
    return None


@dataclass(frozen=True, eq=False)
class Refusal(Operator):
    # A smaller call could be invalid for another reason, which nobody has held to PyTorch.
    shrinkable: ClassVar[bool] = False

    def complaint(self, arguments: Arguments) -> str | None:
        return complaint_about(self.plain, arguments)

    def pose(
        self, arguments: Arguments, profile: Profile = "standard", flush: Iterable[DType] = ()
    ) -> Problem:
        if self.complaint(arguments) is None:
            raise ValueError("the call is valid, so it need not be refused")
        return Problem(lambda: np.True_, {}, BOOL, profile, flush=False)


def refusal(op: Operator, form: str, kind: type[Refusal] = Refusal, **changes: Any) -> Refusal:
    """`changes` give its `generators`. A `kind` of its own can say otherwise what is invalid."""
    facts = {"rule": EXACT, "undefined": None, "elementwise": False, "cause": _accepted}
    # A call that writes to an operand may have begun to before it is refused.
    spoils = () if op.updates is nothing and not op.spoils else tuple(op.tensors)
    return form_of(op, form, kind, **facts | {"updates": nothing, "spoils": spoils} | changes)


def _accepted(judgement: Judgement) -> Cause:
    question = judgement.question
    assert isinstance(question.op, Refusal)
    complaint = question.op.complaint(question.call.arguments)
    return Cause("invalid_call_accepted", f"accepted an invalid call: {complaint}")
