"""Standard streams that tolerate write errors, as from a full disk or a closed terminal."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO


class GuardedStream:
    """Delegates to `stream`, and records the first write error in `error` instead of raising it."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream or io.StringIO()  # None if the descriptor was closed at start
        self.error: OSError | None = None
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
        except OSError as error:
            self.error = self.error or error
        return len(text)

    def flush(self) -> None:
        try:
            self._stream.flush()
        except OSError as error:
            self.error = self.error or error

    def discard_unwritten(self) -> None:
        """Otherwise Python's flush at exit would fail, and replace the exit status with 120."""
        self.flush()
        if self.error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())


@contextmanager
def guard_standard_streams() -> Iterator[GuardedStream]:
    """Yields standard output."""
    stdout, stderr = GuardedStream(sys.stdout), GuardedStream(sys.stderr)
    try:
        with redirect_stdout(stdout), redirect_stderr(stderr):
            yield stdout
    finally:
        stdout.discard_unwritten()
        stderr.discard_unwritten()
