"""What can come of calling a kernel, and the interface of whatever makes the calls."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from opmatrix.opdb.calls import Call
from opmatrix.opdb.cause_codes import Cause, CauseCode
from opmatrix.opdb.dtypes import Array
from opmatrix.opdb.records import Target


@dataclass(frozen=True)
class Suspicion:
    """What a kernel was seen to do with its memory. It is the cause if the result is wrong."""

    what: Cause
    where: str
    if_either_is_right: bool = False  # of the results on two settings of memory


@dataclass(frozen=True)
class Returned:
    outputs: tuple[Array, ...]
    modified: tuple[str, ...] = ()  # labels of the operands whose storage changed
    seconds: float = 0.0
    fallback: str | None = None  # what computed the result in place of the backend
    launches: Mapping[str, float] = field(default_factory=dict)  # seconds, by shader
    other_outputs: tuple[Array, ...] | None = None  # from other memory; they must be right too
    suspicion: Suspicion | None = None


@dataclass(frozen=True)
class Unsupported:
    reason: str
    applies: bool = True  # False where no kernel could take the case, so that none loses by it
    unintended: bool = False  # not by design, as for a misspelled parameter or lack of memory


class Inapplicable(NotImplementedError):
    """The case asks nothing of these arrays or of this device, whatever the kernel is."""


@dataclass(frozen=True)
class Broke:
    """The kernel raised or returned no array (`fail`), ended its process, or did not return."""

    status: Literal["fail", "crash", "timeout"]
    summary: str  # one line, such as "crashed with SIGSEGV"
    detail: str = ""  # the traceback, or the process's last output
    symptom: str = ""  # what stays when the call is shrunk; if empty, `summary` without its digits
    code: CauseCode = "exception"  # of a `fail`


Outcome = Returned | Unsupported | Broke


class KernelError(RuntimeError):
    """A kernel that is not Python refused a call or failed. The message is the whole cause."""


class Uncallable(BaseException):
    """The call has its outcome. No handler of the kernel's errors is to take it for a refusal."""

    def __init__(self, outcome: Unsupported | Broke) -> None:
        self.outcome = outcome


@dataclass(frozen=True)
class Offer:
    """What a backend declares of one kernel."""

    strides: bool = True
    composed: bool = False
    transforms: frozenset[str] = frozenset()
    waived: frozenset[str] = frozenset()  # checks


class Executor(Protocol):
    @property
    def target(self) -> Target: ...

    def offer(self, op: str, dtype: str) -> Offer | None:
        """None where the backend registers no such kernel. A form goes by its own name."""

    def run(self, dtype: str, calls: Sequence[Call]) -> Iterator[Outcome]:
        """One outcome per call, in order, from the kernels registered for `dtype`.

        It ends early after a crash or timeout. The caller may also stop reading at any point.
        """

    def restart(self) -> None:
        """Make the next call meet none of the state that earlier calls left behind."""
