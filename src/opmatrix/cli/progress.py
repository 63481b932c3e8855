"""How far a run is: bars on a terminal, and elsewhere a line now and then."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    Task,
    TextColumn,
    TimeElapsedColumn,
)

from opmatrix.cli.terminal import open_console, say

SECONDS_BETWEEN_LINES = 60.0


@contextmanager
def shown_progress() -> Iterator[Progress]:
    """Each task is to have the field `unit`, which says what it counts."""
    console = open_console(stderr=True)
    progress = Progress(
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}"),
        console=console,
        transient=True,
        disable=not console.is_terminal or console.is_dumb_terminal,
    )
    ended = threading.Event()

    def write_lines() -> None:
        # CI systems end a job that stays silent.
        while progress.disable and not ended.wait(SECONDS_BETWEEN_LINES):
            say(console, _in_words(progress.tasks))

    writer = threading.Thread(target=write_lines, daemon=True)
    writer.start()
    try:
        with progress:
            yield progress
    finally:
        ended.set()
        writer.join()


def _in_words(tasks: Sequence[Task]) -> str:
    counts = [f"{x.completed:,} of {x.total:,} {x.fields['unit']}" for x in tasks if x.visible]
    return "; ".join([*counts, *(first.description for first in tasks[:1])])
