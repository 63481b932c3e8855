"""What an audit finds."""

from typing import Literal

from opmatrix.opdb.names import Check, Depth
from opmatrix.opdb.records import Record, Settings

# Of a fault: caught, survived or no witness. Of a right kernel: accepted or blamed.
Fate = Literal["caught", "survived", "no witness", "accepted", "blamed", "error"]
UNSOUND: tuple[Fate, ...] = ("survived", "blamed", "error")


class Task(Record):
    op: str
    dtype: str
    checks: tuple[Check, ...]
    settings: Settings


class Verdict(Record):
    op: str
    dtype: str
    kernel: str
    fate: Fate
    case_id: str | None = None  # the first case that the kernel failed
    depth: Depth | None = None  # the least that has that case
    witness: str | None = None  # the call that shows a fault to be one
    detail: str | None = None  # the judge's complaint about a right kernel, or our own error


class AuditReport(Record):
    settings: Settings
    revision: str
    complete: bool
    verdicts: list[Verdict]

    def having(self, *fates: Fate) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if verdict.fate in fates]
