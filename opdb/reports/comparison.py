"""The difference between two reports, whether from files or from stored runs."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Literal

from opmatrix.opdb.names import FAILING, Status
from opmatrix.opdb.records import Cell, CellResult, Number, Record, Report, Settings, Target
from opmatrix.opdb.reports.columns import as_offered
from opmatrix.opdb.reports.streaming import Loader, build_loader
from opmatrix.opdb.reports.transitions import Terms, transition
from opmatrix.opdb.reports.wording import count, get_leading_kind, grouped
from opmatrix.opdb.selection import is_cell

Key = tuple[str, str, str]
Outcome = Literal["clean", "regressed", "inconclusive"]

_UNJUDGED = ("unsupported", "inconclusive")

# The lists of a Diff, most urgent first, with their headings.
SECTIONS = {
    "regressions": "Regressions",
    "unjudged": "Not comparable",
    "drift": "Drift",
    "known": "New failures that are known",
    "fixes": "Fixes",
    "changed": "Other changes",
    "removed": "Only in the base",
    "added": "Only in the head",
}


class Reading(Record):
    """One side of a change."""

    backend: str
    device: str
    status: Status
    unsupported_cases: int = 0
    inconclusive_cases: int = 0
    worst_ulp: Number | None
    budget_used: Number | None
    cause: str | None  # of a failing cell, these are of its worst failure that is not known
    cause_code: str | None = None
    case_id: str | None
    after_case_id: str | None = None
    known: str | None


class Change(Cell):
    backend: str  # as the head's report names it, unless only the base has the cell
    base: Reading | None
    head: Reading | None
    note: str  # what the two statuses do not say

    @property
    def statuses(self) -> str:
        sides = (side.status for side in (self.base, self.head) if side)
        return " → ".join(dict.fromkeys(sides))

    @property
    def fails_unexpectedly(self) -> bool:
        return bool(self.head and self.head.status in FAILING and not self.head.known)

    @property
    def why(self) -> str:
        side = self.head or self.base
        cause = side and side.status != "pass" and side.cause
        known = side and side.known and f"known: {side.known}"
        return "; ".join(text for text in (self.note, cause, known) if text)


class Difference(Record):
    """A fact about the environment or the settings that is not the same in both."""

    backend: str
    name: str  # "device", "seed", a library's name, ...
    base: str | None
    head: str | None


class Diff(Record):
    outcome: Outcome  # "regressed" goes before "inconclusive"
    doubts: list[str]  # why finding no regression would prove nothing
    compared: int  # cells in both, unless unsupported in both
    environment: list[Difference]
    regressions: list[Change]
    unjudged: list[Change]  # perhaps regressions, but the two runs cannot tell
    drift: list[Change]
    known: list[Change]  # would be regressions, had nobody accepted them
    fixes: list[Change]
    changed: list[Change]
    removed: list[Change]
    added: list[Change]

    @property
    def headline(self) -> str:
        parts = [
            count(len(self.regressions), "regression") if self.regressions else "no regression"
        ]
        parts += [f"drift in {count(len(self.drift), 'cell')}"] if self.drift else []
        parts += [f"{len(self.fixes):,} fixed"] if self.fixes else []
        if broken := sum(change.fails_unexpectedly for change in self.added):
            parts.append(f"{count(broken, 'failure')} in added cells")
        text = f"{', '.join(parts)} ({count(self.compared, 'cell')} compared)"
        return f"inconclusive; {text}" if self.outcome == "inconclusive" else text

    def sections(self) -> dict[str, list[Change]]:
        """The lists that are not empty, by their names in SECTIONS."""
        return {name: changes for name in SECTIONS if (changes := getattr(self, name))}


@dataclass(frozen=True)
class _Column:
    name: str  # in its report
    target: Target
    settings: Settings
    load: Loader
    cells: dict[Key, CellResult] = field(default_factory=dict)

    def loaded(self) -> "_Column":
        return replace(self, cells={(x.op, x.dtype, x.check): x for x in self.load(self.name)})


def compare(
    base: Report, head: Report, unchanged: int = 0, loaders: tuple[Loader, Loader] | None = None
) -> Diff:
    """`unchanged` counts cells that ran, did not change, and are left out of both reports.

    With `loaders` for the two sides, the reports hold no results, and memory one column at a time.
    """
    load_base, load_head = loaders or (build_loader(base), build_loader(head))
    lists: dict[str, list[Change]] = {name: [] for name in SECTIONS}
    environment: list[Difference] = []
    sides = {"base": base, "head": head}
    doubts = [f"the {side} run did not finish" for side in sides if not sides[side].complete]
    compared, missing, ran = unchanged, 0, False
    for pair in _pairs(_columns(base, load_base), _columns(head, load_head)):
        old, new = (column and column.loaded() for column in pair)
        ran |= bool(new and any(x.status not in _UNJUDGED for x in new.cells.values()))
        if old and new:
            terms = Terms(old.settings, new.settings, old.target.revision == new.target.revision)
            environment += _differences(old, new)
            if terms.strictness:
                now, was = new.settings.profile, old.settings.profile
                doubts.append(f"{new.name} ran under {now}, but its base under {was}")
            for key in new.cells:
                before, after = old.cells.get(key), new.cells[key]
                if before and not before.status == after.status == "unsupported":
                    compared += 1
                    if finding := transition(before, after, terms):
                        lists[finding[0]].append(_change(key, old, new, finding[1]))
        gone = [_change(key, old, None) for key in _only_in(old, new)]
        lists["removed"] += gone
        lists["added"] += [_change(key, None, new) for key in _only_in(new, old)]
        revised = old and new and old.target.revision != new.target.revision
        # A newer operator database may have dropped a cell.
        missing += sum(not revised or is_cell(x.op, x.dtype, x.check) for x in gone)

    lists["added"].sort(key=lambda change: not change.fails_unexpectedly)  # long lists are cut
    if missing:
        doubts.append(f"the head did not run {count(missing, 'cell')} of the base")
    if unjudged := len(lists["unjudged"]):
        doubts.append(f"{count(unjudged, 'cell')} could not be compared")
    if untried := sum(map(_is_error, lists["added"])):
        doubts.append(f"a fault of opmatrix left {count(untried, 'new cell')} without a verdict")
    if failing := sum(x.fails_unexpectedly and not _is_error(x) for x in lists["added"]):
        doubts.append(f"the base lacks {count(failing, 'cell')} that the head fails")
    if not unchanged and not (compared and ran):
        doubts.append("no cell ran in both")
    return Diff(
        outcome="regressed" if lists["regressions"] else "inconclusive" if doubts else "clean",
        doubts=doubts,
        compared=compared,
        environment=environment,
        **lists,
    )


def _is_error(change: Change) -> bool:
    return change.head is not None and change.head.status == "error"


def _columns(report: Report, load: Loader) -> list[_Column]:
    return [
        _Column(
            target.backend,
            as_offered(target),
            report.settings.model_copy(update={"profile": report.profile_of(target.backend)}),
            load,
        )
        for target in report.targets
    ]


def _pairs(base: list[_Column], head: list[_Column]) -> list[tuple[_Column | None, _Column | None]]:
    """The same backend on the same device; or on another, where there is no choice of partner.

    Two reports of one target each are compared even if their backends differ.
    """
    if len(base) == len(head) == 1:
        return [(base[0], head[0])]
    pairs: list[tuple[_Column | None, _Column | None]] = []
    for kinship in (attrgetter("target.backend", "target.device"), attrgetter("target.backend")):
        old, new = grouped(base, kinship), grouped(head, kinship)
        matched = [key for key in new if len(new[key]) == len(old.get(key, [])) == 1]
        pairs += [(old[key][0], new[key][0]) for key in matched]
        base, head = ([x for x in side if kinship(x) not in matched] for side in (base, head))
    return [*pairs, *((column, None) for column in base), *((None, column) for column in head)]


def _differences(old: _Column, new: _Column) -> Iterator[Difference]:
    # Versions are apart, since a library may have any name.
    for before, after in ((_facts(old), _facts(new)), (old.target.versions, new.target.versions)):
        for name in before | after:
            if (was := before.get(name)) != (now := after.get(name)):
                yield Difference(backend=new.name, name=name, base=was, head=now)


def _facts(column: _Column) -> dict[str, str]:
    target = column.target
    return {
        "backend": target.backend,
        "device": target.device,
        "flush_subnormals": ", ".join(target.flush_subnormals) or "none",
        "revision": target.revision,
        **{name: str(value) for name, value in column.settings},
    }


def _only_in(this: _Column | None, other: _Column | None) -> list[Key]:
    own, others = (column.cells if column else {} for column in (this, other))
    return [key for key in own if key not in others and own[key].status != "unsupported"]


def _change(key: Key, old: _Column | None, new: _Column | None, note: str = "") -> Change:
    column = new or old
    assert column
    cell = column.cells[key]
    return Change(
        op=cell.op,
        dtype=cell.dtype,
        check=cell.check,
        backend=column.name,
        base=_reading(old, key) if old else None,
        head=_reading(new, key) if new else None,
        note=note,
    )


def _reading(column: _Column, key: Key) -> Reading:
    target = {"backend": column.target.backend, "device": column.target.device}
    result = column.cells[key]
    fields = vars(result) | target
    if result.failure_kinds:
        shown = {"cause", "cause_code", "case_id", "after_case_id"}
        fields |= get_leading_kind(result).model_dump(include=shown)
    return Reading.model_validate(fields)
