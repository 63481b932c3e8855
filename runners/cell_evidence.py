"""The minimum of evidence for a `pass`."""

import math
from dataclasses import dataclass

from opmatrix.opdb.cases import Case
from opmatrix.opdb.names import OF_FAMILIES, Check

MIN_CASES = 5
MIN_SHARE = 1 / 4  # of a cell's cases, where that is fewer than MIN_CASES
MIN_ELEMENTS = 64  # in the operands of the largest judged case, if any case is that large


@dataclass
class CellEvidence:
    """A case is judged if the kernel took it and a conclusive bound held one element or more."""

    case_count: int = 0
    judged_count: int = 0
    max_size: int = 0
    max_judged_size: int = 0
    unintended_refusal: str = ""  # why cases were declined other than by design

    def add_case(self, case: Case, *, judged: bool) -> None:
        self.case_count += 1
        self.max_size = max(self.max_size, case.size)
        if judged:
            self.judged_count += 1
            self.max_judged_size = max(self.max_judged_size, case.size)

    def needs_cases(self, check: Check) -> bool:
        """Whether further cases could turn this into a `pass`."""
        return not self.unintended_refusal and self.describe_shortfall(check) is not None

    def describe_shortfall(self, check: Check) -> str | None:
        """Why this is too little for a `pass`, or None if it is enough."""
        if self.unintended_refusal:
            return self.unintended_refusal
        min_count = min(MIN_CASES, math.ceil(MIN_SHARE * self.case_count))
        if not self.judged_count:
            return "no case with a result to check was judged"
        if self.judged_count < min_count:
            return (
                f"only {self.judged_count:,} of {self.case_count:,} cases with a result to check "
                f"could be judged, and a pass needs {min_count}"
            )
        min_size = min(MIN_ELEMENTS, self.max_size) if check in OF_FAMILIES else 0
        if self.max_judged_size < min_size:
            return (
                f"the largest judged case has {self.max_judged_size} elements, "
                f"and a pass needs one with {min_size}"
            )
        return None
