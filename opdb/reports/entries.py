"""Entries for a file of known failures: few, and covering no cell but those they are made from."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from glob import escape
from typing import Any, NamedTuple

import tomlkit
from packaging.version import InvalidVersion, Version

from opmatrix.opdb.names import Depth, Profile, Status
from opmatrix.opdb.records import Cell, FailureKind, Target
from opmatrix.opdb.reports.acceptance import get_error_sizes
from opmatrix.opdb.reports.gist import gist
from opmatrix.opdb.reports.wording import grouped, printable

_WIDTH = 100


class Accepted(Cell):
    """A failure that is to be known from now on."""

    target: Target
    profile: Profile
    depth: Depth
    status: Status
    cause: str
    failure_kinds: tuple[FailureKind, ...] = ()  # without examples; none in a mark of 0.1.0
    reason: str
    link: str = ""


class Mark(Accepted):
    """One that someone has marked on the dashboard."""

    id: int
    target_id: int
    cell_id: int
    author: str | None  # the token's name
    created: datetime


@dataclass(frozen=True)
class _Block:
    ops: list[str]
    dtypes: tuple[str, ...]
    checks: tuple[str, ...]


class _Item(NamedTuple):
    """One kind of failure in one cell. A failure that 0.1.0 recorded has no `kind`."""

    failure: Accepted
    kind: FailureKind | None


def entries_toml(failures: Iterable[Accepted]) -> str:
    """Each entry ends in a blank line, so that the text can be put after any other."""
    text = []
    items = (_Item(x, kind) for x in failures for kind in x.failure_kinds or [None])
    for group in grouped(items, lambda item: repr(_conditions(item))).values():
        conditions = _conditions(group[0])
        for block, cases in _split_entries(group):
            keys = {"backend": conditions["backend"], **vars(block)} | conditions
            lines = [_line(key, value) for key, value in keys.items() if value]
            text.append("\n".join(["[[known]]", *lines, *cases, "", ""]))
    return "".join(text)


def format_cases(kinds: Iterable[FailureKind]) -> list[str]:
    """The lines of an entry's `cases`. A case in several of `kinds` gets its largest sizes."""
    sizes = (pair for kind in kinds for pair in (get_error_sizes(kind) or {}).items())
    lines = []
    for case_id, group in grouped(sizes, lambda pair: pair[0]).items():
        limits = {"wrong_elements": f"{max(size.wrong_elements or 0 for _, size in group)}"}
        errors = [size.error for _, size in group if size.error is not None]
        limits |= {"error": f"{max(errors):.3g}"} if errors else {}
        fields = ", ".join(f"{name} = {limit}" for name, limit in limits.items())
        lines.append(f"{_string(case_id)} = {{ {fields} }}")
    return ["[known.cases]", *lines] if lines else []


def _split_entries(items: list[_Item]) -> Iterator[tuple[_Block, list[str]]]:
    """`cases` confine an entry by themselves, so one for each operator is exact."""
    if not format_cases(filter(None, [items[0].kind])):
        yield from ((block, []) for block in _blocks([item.failure for item in items]))
        return
    for op, row in grouped(items, lambda item: item.failure.op).items():
        dtypes = tuple(sorted({item.failure.dtype for item in row}))
        checks = tuple(sorted({item.failure.check for item in row}))
        yield _Block([op], dtypes, checks), format_cases(x.kind for x in row if x.kind)


def _conditions(item: _Item) -> dict[str, Any]:
    failure, kind, target = item.failure, item.kind, item.failure.target
    return {
        "backend": escape(target.backend),
        # CI machines differ in their processors from job to job, and a GPU is chosen.
        "device": target.accelerator and escape(target.device),
        "profiles": failure.profile,
        "depth": failure.depth == "full" and "full",
        "cause_code": kind and kind.cause_code,
        "cause": not (kind and kind.cause_code) and gist(kind.cause if kind else failure.cause),
        "versions": dict(_ranges(target.versions)),
        "reason": printable((kind and kind.known) or failure.reason),
        "link": failure.link,
    }


def _ranges(versions: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Open above: an upgrade must show what it breaks, and not all that was broken before."""
    for library, text in versions.items():
        if library in ("source", "libraries"):  # a digest, which can look like a version
            continue
        try:
            version = Version(text)
        except InvalidVersion:
            continue
        series = Version(f"{version.epoch}!{version.major}.{version.minor}")
        yield library, f">={series if series <= version else version.public}"


def _blocks(cells: list[Accepted]) -> Iterator[_Block]:
    """Products of operators, dtypes and checks that make up exactly these cells."""
    rows = []
    for op, row in grouped(cells, lambda cell: cell.op).items():
        checks = {
            dtype: tuple(sorted({cell.check for cell in own}))
            for dtype, own in grouped(row, lambda cell: cell.dtype).items()
        }
        for shared, dtypes in grouped(sorted(checks), checks.__getitem__).items():
            rows.append((op, tuple(dtypes), shared))
    for columns, own in grouped(rows, lambda row: row[1:]).items():
        yield _Block([op for op, _, _ in own], *columns)


def _line(key: str, value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{tomlkit.key(name).as_string()} = {_string(x)}" for name, x in value.items())
        return f"{key} = {{ {', '.join(pairs)} }}"
    if isinstance(value, str):
        return f"{key} = {_string(value)}"
    items = [_string(item) for item in value]
    line = f"{key} = {items[0]}" if len(items) == 1 else f"{key} = [{', '.join(items)}]"
    if len(line) <= _WIDTH:
        return line
    return "\n".join([f"{key} = [", *(f"    {item}," for item in items), "]"])


def _string(text: str) -> str:
    return tomlkit.string(text).as_string()
