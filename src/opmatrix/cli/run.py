"""`opmatrix run`: run cells on backends here, and report."""

__lazy_modules__ = ["opmatrix.runners.exhaustive.fingerprint"]

import argparse
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime

from rich.console import Console
from rich.progress import Progress

from opmatrix.cli.delivery import add_expect, add_outputs, check_outputs, deliver, exit_status
from opmatrix.cli.interrupts import interrupted_once
from opmatrix.cli.main import INTERRUPTED
from opmatrix.cli.options import (
    add_backends,
    add_limits,
    add_scheduler,
    add_selection,
    open_pool,
    settings_from,
)
from opmatrix.cli.progress import shown_progress
from opmatrix.cli.terminal import count, open_console, say
from opmatrix.opdb.exhaustive.domain import pieces_of
from opmatrix.opdb.names import UsageError
from opmatrix.opdb.recheck import get_failing_case_ids
from opmatrix.opdb.records import Cell, CellResult, Report, Target
from opmatrix.opdb.reports.wording import grouped
from opmatrix.opdb.selection import get_named_operators, select
from opmatrix.runners.backend_run import BackendRun, describe_conditions
from opmatrix.runners.exhaustive.fingerprint import fingerprints
from opmatrix.runners.expectations import Expectations, read_entries
from opmatrix.runners.journal import Journal
from opmatrix.runners.pool import Lanes

_MAX_NAMED = 5  # changed conditions in one message


def configure(parser: argparse.ArgumentParser) -> None:
    add_backends(parser, required=True)
    add_selection(parser)
    add_limits(parser)
    add_scheduler(parser)
    parser.add_argument(
        "--resume",
        action="store_true",
        help="reuse the finished cells of this same command, if it was interrupted",
    )
    add_expect(parser)
    add_outputs(parser)


def main(options: argparse.Namespace) -> int:
    if options.resume and options.scheduler:
        raise UsageError(
            "--resume cannot be combined with --scheduler, because a change of the cluster's "
            "environment cannot be detected; use a service and `opmatrix worker --scheduler`"
        )
    cells = select(options.ops, options.dtypes, options.checks)
    entries = read_entries(*options.expect)
    check_outputs(options, options.backends)

    started = datetime.now(UTC)
    results: list[CellResult] = []
    total = len(cells) * len(options.backends)
    with interrupted_once(), ExitStack() as journals, ExitStack() as running:
        progress = running.enter_context(shown_progress())
        task = progress.add_task("loading backends", total=total, unit="cells")
        pool = running.enter_context(open_pool(options))
        sweep_fingerprints = _compute_fingerprints(cells, options)
        targets = _targets(pool, options.backends)
        chosen = {spec: settings_from(options, target) for spec, target in targets.items()}
        profiles = {targets[spec].backend: own.profile for spec, own in chosen.items()}
        settings = next(iter(chosen.values()))
        expectations = Expectations(entries, targets, profiles)
        runs, failures = {}, 0
        for spec, target in targets.items():
            runs[spec] = _plan_run(spec, target, cells, sweep_fingerprints[spec], options)
            journals.callback(runs[spec].close)
            _print_resumption(progress.console, runs[spec], len(cells), options.resume)
        progress.update(task, description=count(failures, "failure"))
        with suppress(KeyboardInterrupt):  # the results so far are reported
            for result in map(expectations.mark, _collect_results(pool, runs, progress)):
                results.append(result)
                failures += result.failing and not result.known
                progress.update(task, advance=1, description=count(failures, "failure"))

        report = Report(
            started=started,
            finished=datetime.now(UTC),
            complete=len(results) == total,
            settings=settings,
            targets=list(targets.values()),
            results=_in_order(results, cells, targets),
            profiles={name: own for name, own in profiles.items() if own != settings.profile},
            named_ops=get_named_operators(options.ops),
            specs={target.backend: spec for spec, target in targets.items()},
        )
        running.close()
        is_delivered = False
        try:
            deliver(report, entries, options)
            is_delivered = True
        finally:
            _print_rechecks(report)
            if not (is_delivered and report.complete):
                _print_resume_hint(report, total, runs.values())
    if not report.complete:
        return INTERRUPTED
    for run in runs.values():
        run.delete_journal()
    return exit_status(report)


def _compute_fingerprints(
    cells: Sequence[Cell], options: argparse.Namespace
) -> dict[str, dict[Cell, str]]:
    """A cluster's kernels are on other machines, where a change would go unseen."""
    cut = [] if options.scheduler else [cell for cell in cells if pieces_of(cell) != [None]]
    return {
        spec: fingerprints(spec, cut, options.timeout) if cut else {} for spec in options.backends
    }


def _plan_run(
    spec: str,
    target: Target,
    cells: Sequence[Cell],
    sweep_fingerprints: Mapping[Cell, str],
    options: argparse.Namespace,
) -> BackendRun:
    settings, journal = settings_from(options, target), None
    if not options.scheduler:
        journal = Journal(spec, describe_conditions(spec, target, cells, settings, options.timeout))
    return BackendRun(
        spec, target, cells, settings, journal, sweep_fingerprints, resume=options.resume
    )


def _collect_results(
    pool: Lanes, runs: Mapping[str, BackendRun], progress: Progress
) -> Iterator[CellResult]:
    """One result for each cell: the resumed ones, then the others as they finish."""
    by_name = {run.target.backend: run for run in runs.values()}
    unit, total = "exhaustive pieces", sum(run.total_piece_count for run in runs.values())
    bar = progress.add_task(unit, total=total, visible=total > 0, unit=unit)

    def update_bar() -> None:
        progress.update(bar, completed=sum(run.finished_piece_count for run in runs.values()))

    update_bar()
    for run in runs.values():
        yield from run.resumed_results
    work = [(shard, spec) for spec, run in runs.items() for shard in run.remaining_shards]
    for result in pool.run(work):
        if cell_result := by_name[result.backend].record_result(result):
            yield cell_result
        update_bar()


def _print_resumption(console: Console, run: BackendRun, cell_count: int, resume: bool) -> None:
    backend, amounts = run.target.backend, []
    if run.resumed_results:
        amounts.append(f"{len(run.resumed_results):,} of {count(cell_count, 'cell')}")
    if run.finished_piece_count:
        amounts.append(
            f"{run.finished_piece_count:,} of {run.total_piece_count:,} exhaustive pieces"
        )
    if amounts:
        say(console, f"Resuming from {' and '.join(amounts)} on {backend}.")
    elif resume:
        reason = "no interrupted run has a result to reuse"
        if names := run.journal.changed_conditions if run.journal else []:
            more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
            reason = f"the interrupted run differs in {', '.join(names[:_MAX_NAMED])}{more}"
        say(console, (f"Starting again on {backend}: {reason}.", "yellow"))


def _print_rechecks(report: Report) -> None:
    for backend, results in grouped(report.results, lambda result: result.backend).items():
        case_count = failing_count = 0
        for result in results:
            case_count += len(result.rechecked_case_ids)
            failing_count += len({*result.rechecked_case_ids} & {*get_failing_case_ids(result)})
        if case_count:
            added = f"Added {count(case_count, 'case')} that failed in earlier runs on {backend}"
            say(open_console(), f"{added}; {failing_count:,} failed again.")


def _print_resume_hint(report: Report, cell_count: int, runs: Iterable[BackendRun]) -> None:
    console = open_console()
    if not report.complete:
        message = f"Interrupted after {len(report.results):,} of {cell_count:,} cells."
        say(console, (message, "yellow"))
    if any(run.journal and run.journal.has_file() for run in runs):
        say(console, "The same command with --resume reuses the results so far.")


def _targets(pool: Lanes, specs: Sequence[str]) -> dict[str, Target]:
    targets: dict[str, Target] = {}
    for spec, found in pool.probe(specs).items():
        if isinstance(found, UsageError):
            raise found
        for other, target in targets.items():
            if target.backend == found.backend:
                raise UsageError(f"{other} and {spec} are both named {found.backend!r}; rename one")
        targets[spec] = found
    return targets


def _in_order(
    results: list[CellResult], cells: Sequence[Cell], targets: dict[str, Target]
) -> list[CellResult]:
    columns = [target.backend for target in targets.values()]
    rows = {(cell.op, cell.dtype, cell.check): row for row, cell in enumerate(cells)}
    return sorted(results, key=lambda r: (columns.index(r.backend), rows[r.op, r.dtype, r.check]))
