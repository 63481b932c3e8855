"""Known failures, kept as data with their reasons, so that a run fails only on new ones."""

import re
import reprlib
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from opmatrix.opdb.cause_codes import CAUSE_CODES
from opmatrix.opdb.dtypes import BY_NAME, find_dtype
from opmatrix.opdb.names import (
    CHECKS,
    DEPTHS,
    FATAL,
    LONGEST_NAME,
    PROFILES,
    Depth,
    UsageError,
    fold,
    one_of,
    split,
    unknown,
)
from opmatrix.opdb.records import CellResult, FailureKind, Report, Target
from opmatrix.opdb.registry import lookup
from opmatrix.opdb.reports.acceptance import (
    Acceptance,
    ErrorSize,
    apply_acceptances,
    describe_excess,
    get_error_sizes,
)
from opmatrix.opdb.reports.columns import as_offered
from opmatrix.opdb.reports.wording import get_leading_kind, with_link
from opmatrix.opdb.selection import select_operators

SHIPPED = "shipped"

_SHIPPED_FOLDER = Path(__file__).parent / "backends" / "known"
_KEYS = (
    *("backend", "device", "ops", "dtypes", "checks", "profiles", "versions", "cause", "depth"),
    *("cause_code", "cases", "reason", "link"),
)
_LEFT_OUT: dict[str, Any] = {
    "backend": ("*",),
    "device": ("*",),
    "dtypes": frozenset(BY_NAME),
    "checks": frozenset(CHECKS),
    "profiles": frozenset(PROFILES),
    "versions": {},
    "cause": "",
    "cause_code": None,
    "cases": None,
    "depth": "quick",
    "link": "",
}
_SPELLINGS = {fold(key).removesuffix("s") + end: key for key in _KEYS for end in ("", "s")}
_HEADER = re.compile(r"""\s*\[\[\s*["']?known["']?\s*\]\]""")
_ASSIGNMENT = re.compile(r"""\s*(?:\[known\.)?["']?([\w-]+)["']?\s*[=.\]]""")
LARGEST_FILE = 32 * 2**20


@dataclass(frozen=True, eq=False)
class Known:
    place: str  # such as "known.toml, line 12"
    backends: tuple[str, ...]  # globs
    devices: tuple[str, ...]  # globs
    ops: frozenset[str]
    dtypes: frozenset[str]
    checks: frozenset[str]
    profiles: frozenset[str]
    versions: dict[str, SpecifierSet]
    cause: str
    cause_code: str | None
    cases: dict[str, ErrorSize] | None
    depth: Depth  # that it takes to be sure of meeting the failure
    reason: str
    link: str
    itemised: bool  # it lists several operators, and each is meant to fail
    shipped: bool
    line_range: range | None  # from its header to the next, counted from 0; None if inline

    @cached_property
    def acceptance(self) -> Acceptance:
        reason = with_link(self.reason, self.link)
        return Acceptance(reason, self.cause_code, self.cause, self.cases)

    def is_about(self, spec: str, target: Target, profile: str) -> bool:
        names = (target.backend, spec, Path(spec).name)
        return (
            profile in self.profiles
            and any(_matches(name, glob) for name in names for glob in self.backends)
            and any(_matches(target.device, glob) for glob in self.devices)
        )

    def out_of_range(self, target: Target) -> list[str]:
        installed = {fold(library): version for library, version in target.versions.items()}
        return [
            f"{library} {installed.get(fold(library), '(absent)')}"
            for library, allowed in self.versions.items()
            if not _within(installed.get(fold(library), ""), allowed)
        ]

    def covers(self, result: CellResult) -> bool:
        return result.op in self.ops and result.dtype in self.dtypes and result.check in self.checks


class Clause(NamedTuple):
    """What can be mended by itself: an entry, or one operator of an itemised entry."""

    entry: Known
    op: str | None

    @property
    def place(self) -> str:
        return f"{self.entry.place}, for {self.op}" if self.op else self.entry.place


class Expectations:
    """The entries that hold for the targets of one run, which are given by spec."""

    def __init__(
        self, entries: Sequence[Known], targets: dict[str, Target], profiles: Mapping[str, str]
    ) -> None:
        self._entries: dict[str, list[Known]] = {}
        self._lapsed: dict[str, dict[Known, list[str]]] = {}  # with the versions out of range
        for spec, target in targets.items():
            self._add(entries, target.backend, spec, target, profiles[target.backend])

    @classmethod
    def of(cls, entries: Sequence[Known], report: Report) -> Self:
        expectations = cls(entries, {}, {})
        for target in report.targets:
            name = target.backend
            spec = report.specs.get(name, name)
            expectations._add(entries, name, spec, as_offered(target), report.profile_of(name))
        return expectations

    def _add(
        self, entries: Sequence[Known], name: str, spec: str, target: Target, profile: str
    ) -> None:
        own = {x: x.out_of_range(target) for x in entries if x.is_about(spec, target, profile)}
        self._entries[name] = [entry for entry, versions in own.items() if not versions]
        self._lapsed[name] = {entry: versions for entry, versions in own.items() if versions}

    def get_entries(self, result: CellResult) -> list[Known]:
        """Those that name this failing cell."""
        entries = self._entries.get(result.backend, ()) if result.failing else ()
        return [entry for entry in entries if entry.covers(result)]

    def mark(self, result: CellResult) -> CellResult:
        """`result`, with `known` set on what the entries excuse."""
        return apply_acceptances(result, [entry.acceptance for entry in self.get_entries(result)])

    def near_miss(self, result: CellResult) -> str | None:
        """Why the entries that name this failing cell do not excuse it."""
        if result.known or not result.failing or result.status == "error":
            return None
        kind = get_leading_kind(result)
        for entry, versions in self._lapsed.get(result.backend, {}).items():
            if entry.covers(result) and entry.acceptance.matches_cause(kind):
                return f"the entry's `versions` exclude {' and '.join(versions)}"
        if not (entries := self.get_entries(result)):
            return None
        if kind.status in FATAL and not any(x.cause or x.cause_code for x in entries):
            return f"{entries[0].place} needs a `cause_code` to excuse a {kind.status}"
        nearest = max(entries, key=lambda entry: entry.acceptance.matches_cause(kind))
        excess = describe_excess(kind, [entry.acceptance for entry in entries])
        return f"{nearest.place} does not cover this: {excess}"

    def find_loose_entries(self, results: Iterable[CellResult]) -> dict[Known, list[FailureKind]]:
        """The entries without `cases`, each with the repeatable failures that it excuses."""
        loose: dict[Known, list[FailureKind]] = {}
        for result in results:
            for entry in self.get_entries(result):
                for kind in result.failure_kinds if entry.cases is None else ():
                    if entry.acceptance.matches_cause(kind) and get_error_sizes(kind):
                        loose.setdefault(entry, []).append(kind)
        return loose

    def tried_by(self, result: CellResult, depth: Depth) -> list[Clause]:
        """The clauses whose failure `result` could have shown."""
        judged = result.status not in ("unsupported", "inconclusive")
        entries = self._entries.get(result.backend, ()) if judged else ()
        return [
            Clause(entry, result.op if entry.itemised else None)
            for entry in entries
            if entry.covers(result) and depth in ("full", entry.depth)
        ]

    def now_passing(
        self, results: Iterable[CellResult], depth: Depth = "full"
    ) -> dict[Clause, list[CellResult]]:
        """The clauses under which some cells ran deep enough and none failed, with those cells."""
        ran: dict[Clause, list[CellResult]] = {}
        for result in results:
            for clause in self.tried_by(result, depth):
                ran.setdefault(clause, []).append(result)
        return {clause: cells for clause, cells in ran.items() if not any(c.failing for c in cells)}


def with_expectations(report: Report, entries: Sequence[Known]) -> Report:
    mark = Expectations.of(entries, report).mark
    return report.model_copy(update={"results": list(map(mark, report.results))})


def read_entries(*sources: str) -> list[Known]:
    """The entries of TOML files or, for "shipped", of those that come with the backends."""
    shipped = sorted(_SHIPPED_FOLDER.rglob("*.toml"))
    paths = [path for x in sources for path in (shipped if fold(x) == SHIPPED else [Path(x)])]
    return [entry for path in paths for entry in parse_entries(read_text(path), path)]


def read_text(path: Path) -> str:
    """With its line ends and any byte-order mark, so that it can be written back."""
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
        if len(data) > LARGEST_FILE:
            raise UsageError(f"{path} is larger than {LARGEST_FILE >> 20} MiB; split it")
        return data.decode()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text, as TOML must be; save it as UTF-8") from None


def parse_entries(text: str, path: Path) -> list[Known]:
    lines = re.split(r"\r\n?|\n", text.removeprefix("\ufeff"))
    try:
        document = tomllib.loads("\n".join(lines))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    except (RecursionError, ValueError):
        raise UsageError(f"{path} has a value that is nested too deeply, or too long") from None
    tables = document.pop("known", [])
    if document or not (isinstance(tables, list) and all(isinstance(x, dict) for x in tables)):
        stray = next(iter(document), "known")
        found = (n for n, line in enumerate(lines, 1) if line.lstrip("[ \t\"'").startswith(stray))
        raise UsageError(
            f"{path}, line {next(found, 1)}: found `{stray}`; "
            "start each entry with [[known]], in double brackets"
        )
    shipped = path.is_relative_to(_SHIPPED_FOLDER)
    starts = [number for number, line in enumerate(lines, 1) if _HEADER.match(line)]
    if len(starts) != len(tables):  # inline tables, or a header inside a string
        return [
            _entry(f"{path}, entry {n}", table, {}, shipped=shipped, line_range=None)
            for n, table in enumerate(tables, 1)
        ]
    entries = []
    for start, end, table in zip(starts, [*starts[1:], len(lines) + 1], tables, strict=False):
        keys = ((n, _ASSIGNMENT.match(lines[n - 1])) for n in reversed(range(start + 1, end)))
        places = {key[1]: f"{path}, line {n}" for n, key in keys if key}
        origin = {"shipped": shipped, "line_range": range(start - 1, end - 1)}
        entries.append(_entry(f"{path}, line {start}", table, places, **origin))
    return entries


def _entry(place: str, written: dict[str, Any], places: Mapping[str, str], **origin: Any) -> Known:
    """`places` tells where each key stands, as it is spelled there."""
    table: dict[str, Any] = {}
    for spelling, value in written.items():
        try:
            key = _SPELLINGS.get(fold(spelling))
            if key is None:
                raise unknown("key", spelling, _KEYS)
            if key in table:
                raise UsageError(f"`{key}` is given twice")
            table[key] = _value(key, value)
        except UsageError as error:
            raise UsageError(f"{places.get(spelling, place)}: {error}") from None
    if not table.get("reason"):
        raise UsageError(f"{place}: the entry needs a `reason`")
    if "ops" not in table:
        raise UsageError(f'{place}: the entry needs `ops`; "*" means every operator')
    # A family or a glob, or an entry for every dtype or check, may well cover cells that pass.
    typed = split(next(value for key, value in written.items() if fold(key) in ("op", "ops")))
    listed = len(table["ops"]) > 1 and all(map(lookup, typed))
    table = (
        _LEFT_OUT | table | origin | {"itemised": listed and {"dtypes", "checks"} <= table.keys()}
    )
    return Known(place, backends=table.pop("backend"), devices=table.pop("device"), **table)


def _value(key: str, value: Any) -> object:
    match key:
        case "backend":  # a name may have a comma in it
            texts = _strings(key, value)
            return (*texts, *(x for text in texts if "," in text for x in text.split(",")))
        case "device":
            return tuple(_strings(key, value))
        case "ops":
            return frozenset(op.name for op in select_operators(_strings(key, value)))
        case "dtypes":
            return _chosen(_strings(key, value), BY_NAME, lambda name: find_dtype(name).name)
        case "checks":
            return _chosen(_strings(key, value), CHECKS, lambda x: one_of("check", x, CHECKS))
        case "profiles":
            return _chosen(_strings(key, value), PROFILES, lambda x: one_of("profile", x, PROFILES))
        case "depth":
            return one_of("depth", _text(key, value), DEPTHS)
        case "versions":
            return _ranges(value)
        case "cause_code":
            return one_of("cause code", _text(key, value), CAUSE_CODES)
        case "cases":
            return _parse_cases(value)
    return _text(key, value)


def _text(key: str, value: Any) -> str:
    if not isinstance(value, str):
        raise UsageError(f"`{key}` must be a string, not {reprlib.repr(value)}")
    return value.strip()


def _strings(key: str, value: Any) -> list[str]:
    texts = value if isinstance(value, list) else [value]
    if not all(isinstance(text, str) for text in texts):
        shown = reprlib.repr(value)
        raise UsageError(f"`{key}` must be a string or a list of strings, not {shown}")
    if not split(texts):
        raise UsageError(f'`{key}` is empty; "*" means all')
    return texts


def _chosen(texts: list[str], valid: Iterable[str], find: Callable[[str], str]) -> frozenset[str]:
    return frozenset(
        name
        for typed in split(texts)
        for name in [name for name in valid if _matches(name, typed)] or [find(typed)]
    )


def _ranges(versions: Any) -> dict[str, SpecifierSet]:
    if not (isinstance(versions, dict) and all(isinstance(v, str) for v in versions.values())):
        raise UsageError('`versions` must be a table, as in versions = { jax = "<0.11" }')
    try:
        return {library: SpecifierSet(allowed) for library, allowed in versions.items()}
    except InvalidSpecifier as error:
        raise UsageError(f'{error}; write a range such as "==0.10.2" or ">=2.11,<2.14"') from None


def _parse_cases(cases: Any) -> dict[str, ErrorSize]:
    example = '"v1/exp/float32/values/ordinary:67/0" = { wrong_elements = 3, error = 17 }'
    if not (cases and isinstance(cases, dict)):
        raise UsageError(f"`cases` must be a table with lines such as {example}")
    for case_id, size in cases.items():
        if not (
            case_id.count("/") == 5
            and isinstance(size, dict)
            and size.keys() <= set(ErrorSize._fields)
            and all(type(limit) in (int, float) and limit >= 0 for limit in size.values())
        ):
            found = f"{case_id[:LONGEST_NAME]!r} = {reprlib.repr(size)}"
            raise UsageError(f"`cases` has {found}, and takes lines such as {example}")
    return {case_id: ErrorSize(**size) for case_id, size in cases.items()}


def _matches(name: str, glob: str) -> bool:
    return fold(name) == fold(glob) or fnmatchcase(fold(name), fold(glob))


def _within(version: str, allowed: SpecifierSet) -> bool:
    try:
        return allowed.contains(Version(version), prereleases=True)
    except InvalidVersion:
        return False
