"""From a request for a run, as someone typed it, to the shards that make it up."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from opmatrix.opdb.dtypes import find_dtype
from opmatrix.opdb.names import (
    CHECKS,
    DEPTHS,
    EXHAUSTIVE,
    PROFILES,
    Depth,
    Profile,
    UsageError,
    one_of,
    split,
    unknown,
)
from opmatrix.opdb.protocol import MOST_BACKENDS, MOST_LABELS, Line
from opmatrix.opdb.records import Cell, Name, Record, Seed, Settings
from opmatrix.opdb.selection import get_named_operators, plan_shards, select, select_operators
from opmatrix.service.interning import CellKey, existing_cells, key_of

MOST_NAMES = 1000
HIGHEST_PRIORITY = 100

# Cheap cells that even a young backend has. They go first, each alone, so that every column shows
# a real verdict within moments.
OPENERS = tuple(Cell(op=op, dtype="float32", check="values") for op in ("exp", "add", "mul"))
# Then these dtypes across all operators, since most people come to see them.
FIRST_DTYPES = ("bfloat16", "float32")


def _listed(names: Any) -> Any:
    if isinstance(names, str):
        return _at_commas(names) or [names]
    return [] if names is None else names


def _at_commas(text: str) -> list[str]:
    return [name for name in text.split(",") if name.strip()]


def _as_labels(labels: Any) -> Any:
    """Bare tags become labels with no value, and numbers become text."""
    if isinstance(labels, list) and all(isinstance(tag, str) for tag in labels):
        return dict.fromkeys(labels, "")
    return {} if labels is None else labels


Names = Annotated[list[Name], Field(max_length=MOST_NAMES), BeforeValidator(_listed)]
LabelValue = Annotated[str, Field(max_length=1000, coerce_numbers_to_str=True)]
Labels = Annotated[
    dict[Line, LabelValue], Field(max_length=MOST_LABELS), BeforeValidator(_as_labels)
]
Priority = Annotated[
    int, Field(ge=-HIGHEST_PRIORITY, le=HIGHEST_PRIORITY, description="Higher goes first")
]


class Typed(Record):
    """A body that someone typed, in which a misspelt field must not pass unseen."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _suggest_fields(cls, body: Any) -> Any:
        for field in body if isinstance(body, dict) else ():
            if field not in cls.model_fields:
                raise unknown("field", field, cls.model_fields)
        return body


class RunRequest(Typed):
    backends: Annotated[
        list[Name], Field(min_length=1, max_length=MOST_BACKENDS), BeforeValidator(_listed)
    ]
    ops: Names = Field(default=[])
    dtypes: Names = Field(default=[])
    checks: Names = Field(default=[])
    depth: Name = "quick"
    profile: Name | None = Field(default=None, description="By default, each backend's own")
    seed: Seed = 0
    priority: Priority = 0
    labels: Labels = Field(default={}, description="They describe the run, and select nothing")
    worker_labels: Labels = Field(default={}, description="Only workers with all of these take it")


@dataclass(frozen=True)
class Plan:
    backends: list[str]
    selection: dict[str, list[str]]  # in canonical spelling; an empty list means all
    depth: Depth
    profile: Profile | None
    request: RunRequest
    batches: list[tuple[Cell, ...]]  # each becomes one shard per target, or one per piece


def plan_run(request: RunRequest, known_backends: Sequence[str]) -> Plan:
    ops, dtypes, checks = map(_names, (request.ops, request.dtypes, request.checks))
    backends = _find_backends(request.backends, known_backends)
    depth = one_of("depth", request.depth, DEPTHS)
    profile = one_of("profile", request.profile, PROFILES) if request.profile else None
    selection = {
        "ops": [op.name for op in select_operators(ops)] if ops else [],
        "named_ops": list(get_named_operators(ops)),
        "dtypes": list(dict.fromkeys(find_dtype(name).name for name in dtypes)),
        "checks": list(dict.fromkeys(str(one_of("check", name, CHECKS)) for name in checks)),
    }
    cells = select(selection["ops"], selection["dtypes"], selection["checks"])
    return Plan(backends, selection, depth, profile, request, in_batches(cells))


def in_batches(cells: Sequence[Cell]) -> list[tuple[Cell, ...]]:
    """The cells of each shard, in the order of leasing. One that is cut in pieces comes once."""
    openers = {key_of(cell) for cell in OPENERS}
    present = [cell for cell in cells if key_of(cell) in openers]
    batches: list[tuple[Cell, ...]] = [(cell,) for cell in OPENERS if cell in present]
    rest = [cell for cell in cells if key_of(cell) not in openers]
    for early in (True, False):
        sweep = [cell for cell in rest if (cell.dtype in FIRST_DTYPES) == early]
        batches += [shard.cells for shard in plan_shards(sweep, Settings()) if not shard.piece]
    return batches


def selection_of(keys: Collection[CellKey]) -> dict[str, list[str]]:
    """The narrowest selection that holds these cells."""
    selection = {}
    for place, field in enumerate(("ops", "dtypes", "checks")):
        own, existing = ({key[place] for key in among} for among in (keys, existing_cells()))
        selection[field] = [] if own >= existing and EXHAUSTIVE not in own else sorted(own)
    return selection


def _names(typed: Sequence[str]) -> list[str]:
    names = split(typed)
    if typed and not names:  # an unset shell variable must not quietly select everything
        raise UsageError("a list holds only blanks and commas; leave it out to select everything")
    if len(names) > MOST_NAMES:
        raise UsageError(f"a list has at most {MOST_NAMES} names")
    return names


def _find_backends(typed: Sequence[str], known: Sequence[str]) -> list[str]:
    found = []
    for text in typed:
        # A user's backend may have a comma in its name, or differ from another only in case.
        for name in [text] if text in known else _at_commas(text) or [text]:
            found.append(name if name in known else one_of("backend", name, known))
    return list(dict.fromkeys(found))
