"""Calls a backend's kernels in a child process, and survives whatever they do to it."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Self

from opmatrix.opdb.calls import Call
from opmatrix.opdb.records import Target
from opmatrix.runners.execution import Broke, Offer, Outcome
from opmatrix.runners.identity.files import Stamps
from opmatrix.runners.identity.tracking import LoadedFile
from opmatrix.runners.isolation.backend_loader import BackendLoader
from opmatrix.runners.isolation.fork_client import ForkServer
from opmatrix.runners.isolation.messages import Abandon, Batch
from opmatrix.runners.isolation.process import SHOW_STACK_AND_END, Child, ChildEnded
from opmatrix.runners.isolation.tracebacks import last_output, with_last_words
from opmatrix.runners.loading import CONTROL, resolve

DEFAULT_TIMEOUT = 30.0
SHORTEST_LOAD_LIMIT = 60.0  # loading may compile, so it gets ten times a call's limit

_CONTROL_PATIENCE = 10  # it finds second derivatives by differences, in long double
_BATCH_CALLS = 128
_BATCH_ELEMENTS = 1 << 21
_ABANDON_SECONDS = 0.5  # about the cost of a restart
# JAX keeps the code that it compiled for each shape, which over a whole run fills gigabytes.
_MOST_GROWTH = 1 << 30
_SECONDS_BETWEEN_WEIGHINGS = 1.0
_LOADS_BEFORE_WEIGHING = 5  # or a backend that grows at its first call would be loaded for each


class Supervisor:
    """An Executor whose child starts on first use, and again after a crash or timeout.

    Starting raises UsageError, or BackendUnavailable, if the backend cannot be loaded.
    """

    def __init__(
        self,
        spec: str,
        timeout: float = DEFAULT_TIMEOUT,
        environment: Mapping[str, str] = os.environ,
        launched: list[ForkServer] | None = None,
    ) -> None:
        spec = resolve(spec)
        self._timeout = timeout * (_CONTROL_PATIENCE if spec == CONTROL else 1)
        load_timeout = max(SHORTEST_LOAD_LIMIT, 10 * self._timeout)
        launched = [] if launched is None else launched
        self._loader = BackendLoader(spec, load_timeout, environment, launched)
        self._measured_child: Child | None = None
        self._unfinished: Batch | None = None
        self._bytes_when_loaded = 0
        self._next_weighing = 0.0  # within a batch

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._loader.close()

    @property
    def target(self) -> Target:
        return self._loader.get_description().target

    def offer(self, op: str, dtype: str) -> Offer | None:
        return self._loader.get_description().offers.get((op, dtype))

    def run(self, dtype: str, calls: Sequence[Call]) -> Iterator[Outcome]:
        done = 0
        while done < len(calls):
            batch = _next_batch(dtype, islice(calls, done, None))
            child = self._idle_child()
            child.channel.rewind()
            child.send(batch)
            self._unfinished = batch
            for remaining in reversed(range(len(batch.calls))):
                outcome = self._outcome(child)
                done += 1
                if isinstance(outcome, Broke) and outcome.status != "fail":
                    self.restart()
                    yield outcome
                    return
                if not remaining:
                    self._unfinished = None
                elif time.monotonic() > self._next_weighing:
                    self._replace_if_grown()
                yield outcome
                if self._unfinished is not batch:
                    break  # the child was used or replaced in between, so send the rest again

    def restart(self) -> None:
        self._unfinished = None
        self._loader.close_child()

    def refresh(self) -> None:
        """Load the backend anew, on next use, if any of its files has changed."""
        self._loader.refresh()

    def reload(self) -> None:
        """Start a new child now. `target` then also reflects files that did not exist before."""
        self._unfinished = None
        self._loader.reload()

    def get_stamps(self) -> Stamps:
        return self._loader.get_stamps()

    def _outcome(self, child: Child) -> Outcome:
        outcome: Outcome
        try:
            outcome = self._receive_reply(child, self._timeout)
        except ChildEnded as ending:
            output = child.output()
            outcome = Broke("crash", with_last_words(str(ending), output), last_output(output))
        except TimeoutError:
            child.end_with(SHOW_STACK_AND_END, patience=1)
            summary = f"did not return within {self._timeout:g} s"
            outcome = Broke("timeout", summary, last_output(child.output()))
        self._loader.check_added_files()
        return outcome

    def _receive_reply(self, child: Child, timeout: float) -> Any:
        deadline = time.monotonic() + timeout
        while isinstance(reply := child.receive(max(0, deadline - time.monotonic())), LoadedFile):
            self._loader.add_file(reply)
        return reply

    def _idle_child(self) -> Child:
        if (child := self._loader.child) and self._unfinished:
            self._unfinished = None
            child.send(Abandon())
            try:
                while not isinstance(self._receive_reply(child, _ABANDON_SECONDS), Abandon):
                    pass
            except (ChildEnded, TimeoutError):
                self.restart()
        self._replace_if_grown()
        start_time = time.monotonic()
        child = self._loader.child or self._loader.start_child()
        if child is not self._measured_child:
            self._measured_child, self._bytes_when_loaded = child, child.resident_bytes()
            load_seconds = time.monotonic() - start_time
            self._next_weighing = start_time + _LOADS_BEFORE_WEIGHING * load_seconds
        return child

    def _replace_if_grown(self) -> None:
        soonest = time.monotonic() + _SECONDS_BETWEEN_WEIGHINGS
        self._next_weighing = max(self._next_weighing, soonest)
        child = self._loader.child
        is_measured = child is self._measured_child
        if (
            child
            and is_measured
            and child.resident_bytes() > self._bytes_when_loaded + _MOST_GROWTH
        ):
            self.restart()


def _next_batch(dtype: str, calls: Iterator[Call]) -> Batch:
    batch, elements = Batch(dtype, []), 0
    for call in islice(calls, _BATCH_CALLS):
        batch.calls.append((call.op, call.placed()))
        elements += call.size
        if elements >= _BATCH_ELEMENTS:
            break
    return batch
