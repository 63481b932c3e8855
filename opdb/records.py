"""The records that runners and the service exchange, and that reports store."""

import math
from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer

from opmatrix.opdb.names import FAILING, LONGEST_NAME, Check, Depth, Profile, Status, UsageError

LONGEST_TEXT = 20_000
LARGEST_SEED = 2**31 - 1
MOST_BANDS = 40
EXCERPT = 16
MOST_LAUNCHES = 100
LARGEST_COUNT = 2**63 - 1
MAX_GROWTH = 4  # the factor from which one error counts as clearly larger than another
MAX_FAILURE_KINDS = 64
MAX_FAILING_CASES = 10_000  # of one cell, which has fewer cases than this
PIECES = 64  # of an `exhaustive` cell in float32


def _spell_non_finite(number: float) -> float | str:
    return number if math.isfinite(number) else str(number)


# JSON has no NaN or infinity, so they travel as the strings "nan", "inf" and "-inf".
Number = Annotated[float, PlainSerializer(_spell_non_finite, when_used="json")]
Name = Annotated[str, Field(min_length=1, max_length=LONGEST_NAME)]
Text = Annotated[str, Field(max_length=LONGEST_TEXT)]
Count = Annotated[int, Field(ge=0, le=LARGEST_COUNT)]
Exponent = Annotated[int, Field(ge=-2048, le=2048)]
SpecialValue = Literal["zero", "infinity", "nan"]
Seed = Annotated[int, Field(ge=0, le=LARGEST_SEED)]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Cell(Record):
    op: Name
    dtype: Name
    check: Check


class Settings(Record):
    """What, besides the cells and the backend, decides a run's verdicts."""

    depth: Depth = "quick"
    profile: Profile = "standard"
    seed: Seed = 0


class Shard(Record):
    """The unit of scheduling. Running one needs nothing else but a backend."""

    cells: tuple[Cell, ...]
    settings: Settings
    piece: Annotated[int, Field(ge=0, lt=PIECES)] | None = None  # only this much of its one cell
    # Ids of cases that failed in earlier runs. Each cell runs those that are its own, at any depth.
    recheck_case_ids: tuple[Text, ...] = ()


class Target(Record):
    """A backend on one device model: a column of the matrix."""

    backend: Name
    device: Name
    accelerator: bool = False
    versions: dict[Name, Name] = Field(default={}, max_length=50)
    revision: Name  # of the operator database
    flush_subnormals: tuple[Name, ...] = Field(default=(), max_length=50)  # dtypes
    profile: Profile = "standard"  # the backend's own, for a run that asks for none
    control: bool = False  # the reference itself, which tests the harness and has no score


class Element(Record):
    """The worst wrong element of a result. Values are text, since JSON cannot hold every dtype."""

    subject: Text  # "result", "indices", "U diag(S) Vh", ...
    index: tuple[Count, ...]
    inputs: dict[Name, Text] = {}  # the operands at this index, for elementwise operators
    got: Text
    exact: Text
    error: Number
    allowed: Number
    ulp: Number | None  # None for integers, and for a NaN against a number
    wrong: Count
    total: Count


class Entry(Record):
    """One element of a result, beside its exact value."""

    index: tuple[Count, ...]
    got: Text
    exact: Text
    wrong: bool


class Example(Record):
    """One failing call."""

    call: Text  # such as "sum(float32[3, 17], dim=1)"
    operands: dict[Name, Text] = {}  # their values, abridged where long
    worst: Element | None = None  # None where there is no result to look into
    excerpt: tuple[Entry, ...] = Field(default=(), max_length=EXCERPT)  # around the worst element
    detail: Text = ""  # a traceback, a signal, the kernel's last output


class Failure(Record):
    found: Example  # the case that `case_id` names
    shrunk: Example | None = None  # a smaller call that fails in the same way
    script: Text | None = None  # makes the smaller of the two calls, unless it would be too long


class FailingCase(Record):
    """The size of one kind of failure in one case. It has none for a crash or a wrong shape."""

    case_id: Text
    wrong_elements: Count = 0
    gross_elements: Count = 0  # those over MAX_GROWTH times the bound
    error: Number | None = None  # the largest: in ULP, or the difference between integers


class FailureKind(Record):
    """The failures of a cell that share a `cause_code`, with one of them as the example."""

    cause_code: Name | None  # None in a result of 0.1.0
    status: Status
    cause: Text
    case_id: Text | None
    after_case_id: Text | None = None  # the earlier call without which the example passes
    budget_used: Number | None = None
    cases: tuple[FailingCase, ...] = Field(default=(), max_length=MAX_FAILING_CASES)
    failure: Failure | None = None
    known: Text | None = None  # the reason, if expectations cover every one of `cases`


class ElementError(Record):
    """The error of one element, beside its bound."""

    worst_ulp: Number  # infinite for a NaN or an infinity in place of a number
    allowed_ulp: Number
    wrong: bool | None = None  # None in a result of 0.1.0

    @property
    def is_wrong(self) -> bool:
        """An element can be wrong with no error in ULP, as a zero of the other sign is."""
        return not self.worst_ulp <= self.allowed_ulp if self.wrong is None else self.wrong


class Band(ElementError):
    """Of the elements with a magnitude from `2**low` up to `2**high`, the worst for its bound."""

    low: Exponent
    high: Exponent


class Errors(Record):
    """How the errors of a cell's first result are spread, for plots."""

    # Elements by error: key `k` counts those above `2**(k - 1)` ULP and up to `2**k`.
    # The lowest key possible, -1, counts all up to half an ULP, and the highest, 64, all beyond,
    # including the wrong elements that have no error in ULP.
    ulps: dict[Annotated[int, Field(ge=-1, le=64)], Count]
    magnitude_of: Literal["input", "result"]  # the first operand, if the operator is elementwise
    bands: tuple[Band, ...] = Field(max_length=MOST_BANDS)
    # The worst for its bound among the elements at each magnitude that lies in no band.
    special_values: dict[SpecialValue, ElementError] = {}
    largest: ElementError | None = None  # the largest finite error above zero, whatever its bound

    @property
    def worst_elements(self) -> list[ElementError]:
        return [*self.bands, *self.special_values.values()]


class Peak(Record):
    """An error above zero, and the operands at which it is."""

    ulp: Number
    at: dict[Name, Name] = Field(max_length=2)


class Sweep(Record):
    """What an `exhaustive` cell found among its inputs, or pairs of inputs."""

    inputs: Count  # judged: all that there are, unless a call gave no result
    wrong: Count
    worst: Peak | None = None
    worst_finite: Peak | None = None  # the same, unless a NaN or an infinity is out of place


class CellResult(Cell):
    backend: Name
    status: Status
    cases: Count = 0  # judged, not counting the next two
    unsupported_cases: Count = 0
    inconclusive_cases: Count = 0  # an all-zero output would have passed too
    skipped_cases: Count = 0  # not run, because the cell stopped after crashes or timeouts
    failed_cases: Count = 0
    elements: Count = 0
    worst_ulp: Number | None = None
    budget_used: Number | None = None  # the largest error over its bound: above 1 fails
    kernel_seconds: Number = 0.0
    # Seconds on the device, by shader.
    launches: dict[Name, Number] = Field(default={}, max_length=MOST_LAUNCHES)
    composed: bool = False  # the adapter combines several of the library's routines
    cause: Text | None = None  # why it failed, or why cases were unsupported
    cause_code: Name | None = None  # a stable identifier of `cause`, for a failure
    case_id: Text | None = None
    failure: Failure | None = None
    # The worst first. `cause`, `cause_code`, `case_id` and `failure` repeat the first.
    failure_kinds: tuple[FailureKind, ...] = Field(default=(), max_length=MAX_FAILURE_KINDS)
    # Of the shard's `recheck_case_ids`, those that ran or that this revision cannot generate.
    rechecked_case_ids: tuple[Text, ...] = Field(default=(), max_length=MAX_FAILING_CASES)
    # Of those, the ones that were unsupported or inconclusive.
    unjudged_case_ids: tuple[Text, ...] = Field(default=(), max_length=MAX_FAILING_CASES)
    # Of a failing cell: why too little was judged for it to pass, if its failures were fixed.
    shortfall: Text | None = None
    errors: Errors | None = None  # of an inexact result, in `values`, `extremes` and `exhaustive`
    sweep: Sweep | None = None
    known: Text | None = None  # the reason, if expectations cover every kind of failure

    @property
    def failing(self) -> bool:
        return self.status in FAILING

    @property
    def kinds(self) -> tuple[FailureKind, ...]:
        """`failure_kinds`, or the single failure that a result of 0.1.0 or an `error` records."""
        if self.failure_kinds or not self.failing:
            return self.failure_kinds
        shared = ("cause_code", "status", "case_id", "budget_used", "failure", "known")
        fields = {name: getattr(self, name) for name in shared}
        return (FailureKind(cause=self.cause or "", **fields),)


class Report(Record):
    """What `opmatrix run --json` writes."""

    format: Literal[1] = 1
    started: datetime
    finished: datetime
    complete: bool  # False after an interrupt
    settings: Settings
    targets: list[Target]
    results: list[CellResult]
    profiles: dict[Name, Profile] = {}  # by backend, where that is not the profile of `settings`
    specs: dict[Name, Text] = {}  # by backend, what followed `--backend`, for commands to copy
    named_ops: tuple[Name, ...] = ()  # selected by name, and not through a family or a glob

    def profile_of(self, backend: str) -> Profile:
        return self.profiles.get(backend, self.settings.profile)


def refuse_newer_report(name: str, written_format: object) -> None:
    """Its other fields may make no sense to this release, so this comes before any complaint."""
    newest = Report.model_fields["format"].default
    if isinstance(written_format, int) and written_format > newest:
        raise UsageError(f"{name} has a newer format than {newest}; upgrade opmatrix to read it")
