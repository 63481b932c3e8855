"""The only process that loads backend code. A `Supervisor` has a fork server start it."""

import os
import threading
from collections import deque
from dataclasses import replace

from opmatrix.opdb.names import UsageError
from opmatrix.opdb.records import Target
from opmatrix.opdb.revision import revision
from opmatrix.runners.backend import Backend, BackendUnavailable
from opmatrix.runners.execution import Broke, Outcome
from opmatrix.runners.identity.precision import read_precision_settings
from opmatrix.runners.identity.snapshot import get_input_stamps, start_tracking, take_snapshot
from opmatrix.runners.identity.tracking import FileTracker, LoadedFile
from opmatrix.runners.invocation import describe, invoke, offers
from opmatrix.runners.isolation.channel import Channel
from opmatrix.runners.isolation.messages import Abandon, Load, Loaded, LoadFailed
from opmatrix.runners.isolation.preloading import ImportMonitor
from opmatrix.runners.isolation.process import tail
from opmatrix.runners.isolation.tracebacks import last_output
from opmatrix.runners.loading import CONTROL, load

revision()  # cached for every fork, and computed from the files that were just imported


def serve(channel: Channel) -> None:
    output = os.dup(1)  # a backend may redirect its own
    request: Load = channel.receive()
    tracker = start_tracking()
    try:
        with ImportMonitor() as imports:
            backend = load(request.spec)
            target = describe_target(request.spec, backend)
        if output_store := request.output_store:
            tracker.scan_mappings(force=True)
            loaded = Loaded(target, input_paths=tuple(get_input_stamps(tracker)))
        else:
            snapshot = take_snapshot(tracker, request.spec, backend)
            output_store = snapshot.output_store
            loaded = Loaded(target, offers(backend), snapshot, imports.get_preloadable())
    except UsageError as error:
        # Never the exception itself: unpickling a subclass would import the backend's code.
        kind = BackendUnavailable if isinstance(error, BackendUnavailable) else UsageError
        channel.send(LoadFailed(kind(str(error)), get_input_stamps(tracker)))
        return
    tracker.store_outputs(output_store)
    channel.send(loaded)
    _serve_calls(channel, backend, output, tracker)


def describe_target(spec: str, backend: Backend) -> Target:
    target = describe(backend, control=spec == CONTROL)
    settings = read_precision_settings(accelerator=target.accelerator)
    return target.model_copy(update={"versions": target.versions | settings})


class _FileReporter:
    """Sends each file as a call loads it, since the call may go on to crash."""

    def __init__(self, channel: Channel) -> None:
        self.is_in_call = False
        self._channel = channel
        self._pending_files: deque[LoadedFile] = deque()
        self._thread = threading.get_native_id()  # unlike `get_ident`, it differs after a fork

    def add_file(self, file: LoadedFile) -> None:
        self._pending_files.append(file)
        if self.is_in_call and threading.get_native_id() == self._thread:
            self.send_files()

    def send_files(self) -> None:
        while self._pending_files:
            self._channel.send(self._pending_files.popleft())


def _serve_calls(channel: Channel, backend: Backend, output: int, tracker: FileTracker) -> None:
    reporter = _FileReporter(channel)
    tracker.on_file = reporter.add_file
    while True:
        request = channel.receive()
        if isinstance(request, Abandon):
            channel.send(request)
            continue
        channel.rewind()
        for op, arguments in request.calls:
            if channel.ready(0):
                break
            os.ftruncate(output, 0)
            tracker.begin_phase()
            reporter.is_in_call = True
            outcome = invoke(backend, request.dtype, op, arguments)
            reporter.is_in_call = False
            tracker.scan_mappings()
            reporter.send_files()
            channel.send(_with_output(outcome, output))


def _with_output(outcome: Outcome, output: int) -> Outcome:
    if isinstance(outcome, Broke) and (printed := last_output(tail(output))):
        return replace(outcome, detail=f"{printed}\n{outcome.detail}".rstrip())
    return outcome
