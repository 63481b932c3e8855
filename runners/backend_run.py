"""One backend's part of a local run: the shards that are left, and the results so far."""

__lazy_modules__ = ["opmatrix.opdb.exhaustive.merge", "opmatrix.runners.exhaustive.piece"]

import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from opmatrix.opdb.exhaustive.merge import merged
from opmatrix.opdb.recheck import get_failing_case_ids
from opmatrix.opdb.records import PIECES, Cell, CellResult, Settings, Shard, Target
from opmatrix.opdb.selection import plan_shards
from opmatrix.runners.exhaustive.piece import PieceResult
from opmatrix.runners.failure_store import FailureStore
from opmatrix.runners.journal import Journal, JournalEntry
from opmatrix.runners.state import compute_digest
from opmatrix.runners.variables import get_relevant_variables

# The machine may have caused these, so only `--resume` reuses such a piece.
_TRANSIENT_STATUSES = ("crash", "timeout", "flaky")
_REFERENCE_LIBRARIES = ("numpy", "scipy", "ml_dtypes")

type _CellKey = tuple[str, str, str]


def describe_conditions(
    spec: str, target: Target, cells: Sequence[Cell], settings: Settings, timeout: float
) -> dict[str, str]:
    """Everything that a local run's results depend on, by the name that a message gives it."""
    conditions = {
        "--backend": spec,
        "the selected cells": compute_digest(sorted(map(_get_key, cells))),
        "--timeout": timeout,
        **{f"--{name}": value for name, value in settings},
        **{f"the target's {k}": v for k, v in target.model_dump(exclude={"versions"}).items()},
        **{f"the target's {name}": version for name, version in target.versions.items()},
        "opmatrix's installation": _compute_installation_digest(),
        **{f"the variable {name!a}": value for name, value in get_relevant_variables()},
    }
    return {name: ascii(value) for name, value in conditions.items()}


class BackendRun:
    """Pieces of `exhaustive` cells always resume from `journal`, and cells do with `resume`.

    A piece resumes only if its cell has the same one of `fingerprints` as it had then.
    """

    def __init__(
        self,
        spec: str,
        target: Target,
        cells: Sequence[Cell],
        settings: Settings,
        journal: Journal | None,
        fingerprints: Mapping[Cell, str],
        *,
        resume: bool,
    ) -> None:
        self.journal = journal
        self.target = target
        self._failure_store = FailureStore(spec, target, settings)
        self._fingerprints = {_get_key(cell): digest for cell, digest in fingerprints.items()}
        shards = plan_shards(cells, settings)
        self._pieces: dict[_CellKey, dict[int, CellResult]] = {
            _get_key(shard.cells[0]): {} for shard in shards if shard.piece is not None
        }
        self._resumed_cells: dict[_CellKey, CellResult] = {}
        if journal and (resume or self._pieces):
            for entry in journal.read_entries():
                self._restore_entry(entry, resume)
        self.remaining_shards = self._failure_store.add_rechecks(self._remove_resumed(shards))
        sweeps = (list(pieces.values()) for pieces in self._pieces.values())
        self.resumed_results = [
            *self._resumed_cells.values(),
            *(merged(pieces) for pieces in sweeps if len(pieces) == PIECES),
        ]

    @property
    def total_piece_count(self) -> int:
        return PIECES * len(self._pieces)

    @property
    def finished_piece_count(self) -> int:
        return sum(map(len, self._pieces.values()))

    def record_result(self, result: CellResult) -> CellResult | None:
        """Returns the result of the whole cell, or None while it lacks pieces."""
        key = _get_key(result)
        if key not in self._pieces:
            # Most cells of a kernel file have no kernel, and cost less to repeat than to journal.
            has_no_case = not (result.unsupported_cases or result.rechecked_case_ids)
            if result.status == "unsupported" and has_no_case:
                return result
            # In this order, a journalled failure is always in the store.
            self._failure_store.record_result(result)
            self._append_entry(JournalEntry(result=result))
            return result
        pieces = self._pieces[key]
        if isinstance(result, PieceResult):
            if fingerprint := self._fingerprints.get(key):
                entry = JournalEntry(result=result, piece=result.piece, fingerprint=fingerprint)
                self._append_entry(entry)
            pieces[result.piece] = result
        else:  # an `error` of the lane, which has no piece index
            pieces[PIECES + len(pieces)] = result
        return merged(list(pieces.values())) if len(pieces) == PIECES else None

    def close(self) -> None:
        if self.journal:
            self.journal.close()

    def delete_journal(self) -> None:
        if self.journal:
            self.journal.delete_files()

    def _append_entry(self, entry: JournalEntry) -> None:
        if self.journal and entry.result.status != "error":
            self.journal.append_entry(entry)

    def _restore_entry(self, entry: JournalEntry, resume: bool) -> None:
        """Where two interrupted runs disagree, a failure takes precedence."""
        result, key = entry.result, _get_key(entry.result)
        if entry.piece is None:
            # Another run may have found a failing case of this cell since.
            stored_ids = self._failure_store.read_case_ids(result) if resume else ()
            is_current = resume and set(stored_ids) <= set(get_failing_case_ids(result))
            if is_current and (key not in self._resumed_cells or result.failing):
                self._resumed_cells[key] = result
        elif entry.fingerprint == self._fingerprints.get(key):
            is_reusable = resume or result.status not in _TRANSIENT_STATUSES
            if is_reusable and (entry.piece not in self._pieces[key] or result.failing):
                self._pieces[key][entry.piece] = result

    def _remove_resumed(self, shards: Sequence[Shard]) -> Iterator[Shard]:
        for shard in shards:
            cells = tuple(x for x in shard.cells if _get_key(x) not in self._resumed_cells)
            if cells and shard.piece not in self._pieces.get(_get_key(cells[0]), ()):
                yield shard if cells == shard.cells else shard.model_copy(update={"cells": cells})


def _get_key(cell: Cell) -> _CellKey:
    return cell.op, cell.dtype, cell.check


@cache
def _compute_installation_digest() -> str:
    """Of the judge process's code outside the operator database, which the revision omits."""
    specs = filter(None, map(find_spec, _REFERENCE_LIBRARIES))
    paths = [*Path(__file__).resolve().parent.rglob("*.py"), *(Path(str(x.origin)) for x in specs)]
    statuses = sorted((str(path), path.stat()) for path in paths)
    return compute_digest((sys.version, [(k, x.st_size, x.st_ctime_ns) for k, x in statuses]))
