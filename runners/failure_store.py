"""The failing cases of earlier local runs, which each later run of their cell includes."""

import fcntl
import logging
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from opmatrix.opdb.cases import LONGEST_ID, cases_of
from opmatrix.opdb.names import EXHAUSTIVE
from opmatrix.opdb.recheck import find_unjudged_cases, find_untested_cases, get_failing_case_ids
from opmatrix.opdb.records import MAX_FAILING_CASES, Cell, CellResult, Settings, Shard, Target
from opmatrix.runners.state import compute_digest, get_absolute_spec, get_state_directory

log = logging.getLogger(__name__)


class FailureStore:
    """Of one backend, device and profile: a file for each failing cell, with a case id per line.

    Any number of processes may use it at once. An I/O error is logged once, and stops nothing.
    """

    def __init__(self, spec: str, target: Target, settings: Settings) -> None:
        key = compute_digest((get_absolute_spec(spec), target.device, settings.profile))
        self._directory = get_state_directory("failures") / key
        self._settings = settings
        self._has_warned = False

    def read_case_ids(self, cell: Cell) -> list[str]:
        try:
            text = self._get_path(cell).read_text(encoding="utf-8", errors="replace")
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            self._warn_once(error)
            return []
        return [line for line in text.split() if len(line) <= LONGEST_ID][:MAX_FAILING_CASES]

    def add_rechecks(self, shards: Iterable[Shard]) -> list[Shard]:
        """Each shard, with the stored cases of its cells that its settings do not generate."""
        filenames = {path.name for path in self._directory.glob("*.txt")}

        def add_to_shard(shard: Shard) -> Shard:
            case_ids: list[str] = []
            for cell in (x for x in shard.cells if _get_filename(x) in filenames):
                generated_ids = {case.id for case in cases_of(cell, shard.settings)}
                case_ids += [x for x in self.read_case_ids(cell) if x not in generated_ids]
            return shard.model_copy(update={"recheck_case_ids": tuple(case_ids)})

        return list(map(add_to_shard, shards) if filenames else shards)

    def record_result(self, result: CellResult) -> None:
        """Store the cases that failed in `result`, and delete those that passed."""
        if result.check == EXHAUSTIVE:  # every run has the same inputs
            return
        failing_ids = get_failing_case_ids(result)
        if not (failing_ids or self.read_case_ids(result)):
            return
        try:
            self._directory.mkdir(parents=True, exist_ok=True)
            with (self._directory / ".lock").open("a") as lock_file:
                fcntl.flock(lock_file, fcntl.LOCK_EX)
                stored_ids = self.read_case_ids(result)
                case_ids = failing_ids + find_untested_cases(stored_ids, result, self._settings)
                case_ids = list(dict.fromkeys(case_ids + find_unjudged_cases(stored_ids, result)))
                if case_ids != stored_ids:
                    self._write_case_ids(result, case_ids[:MAX_FAILING_CASES])
        except OSError as error:
            self._warn_once(error)

    def _write_case_ids(self, cell: Cell, case_ids: Iterable[str]) -> None:
        """Atomic, for readers that hold no lock. The caller holds it."""
        if text := "".join(f"{case_id}\n" for case_id in case_ids):
            temporary_path = self._directory / ".tmp"
            temporary_path.write_text(text, encoding="utf-8")
            temporary_path.replace(self._get_path(cell))
        else:
            self._get_path(cell).unlink(missing_ok=True)

    def _get_path(self, cell: Cell) -> Path:
        return self._directory / _get_filename(cell)

    def _warn_once(self, error: OSError) -> None:
        if not self._has_warned:
            self._has_warned = True
            log.warning(
                "cannot use %s: %s; failing cases are not carried from one run to the next",
                self._directory,
                error.strerror,
            )


def _get_filename(cell: Cell) -> str:
    return quote(f"{cell.op}-{cell.dtype}-{cell.check}.txt", safe="")
