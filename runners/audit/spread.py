"""Plan an audit's tasks, and spread them over processes."""

import os
from collections import defaultdict, deque
from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack, closing

from opmatrix.opdb.dtypes import BY_NAME
from opmatrix.opdb.names import Check
from opmatrix.opdb.records import Cell, Settings
from opmatrix.opdb.registry import OPERATORS, variants
from opmatrix.runners.audit.records import Task, Verdict
from opmatrix.runners.isolation.launching import ONE_THREAD
from opmatrix.runners.isolation.process import Child, ChildEnded, build_module_launcher

_ROUND_SECONDS = 0.05  # to look at every process once


def plan(cells: Iterable[Cell], settings: Settings) -> list[Task]:
    """A fault may be caught by any check, so one task has all those of a form and dtype."""
    checks: dict[tuple[str, str], list[Check]] = defaultdict(list)
    for cell in (cell for cell in cells if cell.op in OPERATORS):  # a model adds no case of its own
        for variant in variants(OPERATORS[cell.op]):
            if cell.check in variant.generators and BY_NAME[cell.dtype] in variant.dtypes:
                checks[variant.name, cell.dtype].append(cell.check)
    return [
        Task(op=op, dtype=dtype, checks=tuple(names), settings=settings)
        for (op, dtype), names in checks.items()
    ]


def spread(tasks: Sequence[Task], jobs: int) -> Generator[list[Verdict], None, None]:
    """Each task's verdicts, as they come. Closing the iterator ends the processes."""
    waiting, idle = deque(tasks), list[Child]()
    busy: dict[Child, Task] = {}
    with ExitStack() as children:
        while waiting or busy:
            while waiting and len(busy) < jobs:
                child = idle.pop() if idle else children.enter_context(closing(_start()))
                busy[child] = waiting.popleft()
                child.send(busy[child])
            for child, task in list(busy.items()):
                try:
                    verdicts = child.receive(_ROUND_SECONDS / len(busy))
                    idle.append(child)
                except TimeoutError:
                    continue
                except ChildEnded as ending:
                    verdicts = [_lost(task, f"its process {ending}\n{child.output()}")]
                del busy[child]
                yield verdicts


def _start() -> Child:
    return Child(build_module_launcher("opmatrix.runners.audit.worker", os.environ | ONE_THREAD))


def _lost(task: Task, detail: str) -> Verdict:
    return Verdict(op=task.op, dtype=task.dtype, kernel="every kernel", fate="error", detail=detail)
