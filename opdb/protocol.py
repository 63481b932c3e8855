"""What a worker and the service say to each other. None of it names code for a worker to load."""

import shlex
from typing import Annotated

from pydantic import AfterValidator, Field

from opmatrix.opdb.names import LONGEST_NAME
from opmatrix.opdb.records import CellResult, Name, Record, Shard, Target, Text

API = "/api/v1"
MOST_BACKENDS = 32
MOST_JOBS = 1024
MOST_RESULTS = 256  # in one post
MOST_LABELS = 32
LARGEST_REPORT = 512 * 2**20  # bytes, once decompressed
LARGEST_ID = 2**31 - 1
SERVER_PLACEHOLDER = "--server URL"  # in a command that a run's `waiting` suggests


def insert_server(text: str, server: str) -> str:
    """Only a client knows by which address the service is reached."""
    return text.replace(SERVER_PLACEHOLDER, f"--server {shlex.quote(server)}")


def one_line(text: str) -> str:
    if not text.isprintable():
        raise ValueError(f"{text!r} is not one line of printable text")
    return text


def _named_plainly(target: Target) -> Target:
    one_line(target.backend)
    one_line(target.device)
    return target


Id = Annotated[int, Field(ge=1, le=LARGEST_ID)]
Line = Annotated[Name, AfterValidator(one_line)]
Labels = Annotated[
    dict[Line, Annotated[str, Field(max_length=LONGEST_NAME), AfterValidator(one_line)]],
    Field(max_length=MOST_LABELS),
]


class Offer(Record):
    target: Annotated[Target, AfterValidator(_named_plainly)]
    # What followed `--backend`. It is shown in commands to copy, and never sent to a worker.
    spec: Annotated[Text, AfterValidator(one_line)]


class Registration(Record):
    name: Line
    jobs: int = Field(ge=1, le=MOST_JOBS)
    offers: list[Offer] = Field(max_length=MOST_BACKENDS)  # none while no backend loads
    unavailable: dict[Line, Text] = Field(
        default={}, max_length=MOST_BACKENDS
    )  # by name or spec, why
    hardware: Labels = Field(default={})  # for people to read, such as {"cpu": ..., "memory": ...}
    labels: Labels = Field(default={})  # which a run can ask for; a bare tag has the value ""


class Admission(Record):
    worker: Id
    key: str  # stands for the worker in its routes; unlike an id, no other database has the same
    lease_seconds: float


class LeaseRequest(Record):
    backends: list[Line] = Field(max_length=MOST_BACKENDS)  # those it has room for now


class Claim(Record):
    """One attempt at one shard. Only the newest attempt can store results."""

    shard: Id
    attempt: Id


class Lease(Record):
    claim: Claim
    run: Id
    backend: Name  # one of those that the worker offered
    shard: Shard


class Heartbeat(Record):
    held: list[Claim] = Field(default=[], max_length=MOST_JOBS)


class Renewal(Record):
    lost: list[Claim]  # reissued or cancelled, so further work on them is wasted


class Delivery(Record):
    claim: Claim
    results: list[CellResult] = Field(max_length=MOST_RESULTS)


class Receipt(Record):
    stored: bool  # False for a repeat of a delivery that is already stored


class Fault(Record):
    """Why a worker could not finish a shard."""

    claim: Claim
    reason: Text


class Upload(Record):
    """The answer to a posted report."""

    run_id: Id
    stored: bool  # False if the same report is already stored, as that run
    note: str | None  # why some or all of its verdicts are not in the matrix
