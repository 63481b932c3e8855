"""A Python child process that cannot outlive its parent, and the child's side of that bargain."""

import contextlib
import faulthandler
import fcntl
import os
import resource
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Mapping
from typing import Any, NoReturn, Protocol

import psutil

from opmatrix.runners.isolation.channel import Channel, Ends, connected_ends, memory_file

SHOW_STACK_AND_END = signal.SIGUSR2

# Its input is a pipe that only the parent holds, so it wakes however the parent ends. It is a
# process because a thread could not run while a kernel is stuck in C with the interpreter's lock.
_WATCHDOG = ("/bin/sh", "-c", 'read _; kill -s "$0" 0')
_GLANCE_SECONDS = 0.1
_TAIL_BYTES = 1 << 16  # a fault handler's dump alone can take 16 KiB
_LARGEST_OUTPUT = 1 << 24


class ChildEnded(Exception):
    """The message says how, as in "crashed with SIGSEGV"."""


class ProcessHandle(Protocol):
    """The part of `subprocess.Popen` that a `Child` uses."""

    pid: int

    def poll(self) -> int | None: ...

    def wait(self, timeout: float | None = None) -> int: ...

    def send_signal(self, sig: int) -> None: ...


# Starts a process, given its ends of the channel, its output descriptor and its process group.
Launcher = Callable[[Ends, int, int], ProcessHandle]


def build_module_launcher(
    module: str, environment: Mapping[str, str], stdin: int = subprocess.DEVNULL
) -> Launcher:
    """A launcher of `python -m module`."""

    def launch_module(ends: Ends, output: int, process_group: int) -> ProcessHandle:
        # -P keeps the current directory off the module path.
        return subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", module, *map(str, ends)],
            stdin=stdin,
            stdout=output,
            stderr=output,
            pass_fds=ends,
            env=environment,
            process_group=process_group,
        )

    return launch_module


class Child:
    """A process in a process group of its own, with its output captured.

    The group receives `orphan_signal` when this process ends without calling `close`.
    """

    def __init__(self, launch: Launcher, orphan_signal: signal.Signals = signal.SIGKILL) -> None:
        with contextlib.ExitStack() as owned, contextlib.ExitStack() as lent:
            ours, theirs = connected_ends()
            lent.callback(Channel(theirs).close)
            self.channel = owned.enter_context(contextlib.closing(Channel(ours)))
            self._output = memory_file()
            owned.callback(os.close, self._output)
            fcntl.fcntl(self._output, fcntl.F_SETFL, os.O_APPEND)
            self._watchdog = owned.enter_context(
                subprocess.Popen(
                    [*_WATCHDOG, orphan_signal.name.removeprefix("SIG")],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    process_group=0,
                )
            )
            self._process = launch(theirs, self._output, self._watchdog.pid)
            self._owned = owned.pop_all()

    def is_running(self) -> bool:
        return self._process.poll() is None

    def resident_bytes(self) -> int:
        with contextlib.suppress(psutil.NoSuchProcess):  # `receive` will tell how it ended
            return psutil.Process(self._process.pid).memory_info().rss
        return 0

    def send(self, message: object) -> None:
        with contextlib.suppress(BrokenPipeError):  # `receive` will tell how it ended
            self.channel.send(message)

    def receive(self, seconds: float) -> Any:
        """The next message. Raises TimeoutError or ChildEnded."""
        deadline = time.monotonic() + seconds
        while not self.channel.ready(min(seconds, _GLANCE_SECONDS)):
            # A process that the child forked may hold the pipe open after the child is gone.
            if self._process.poll() is not None and not self.channel.ready(0):
                raise ChildEnded(self._ending())
            if time.monotonic() >= deadline:
                raise TimeoutError
            if os.fstat(self._output).st_size > _LARGEST_OUTPUT:
                last = tail(self._output)
                os.ftruncate(self._output, 0)
                os.write(self._output, last.encode())
        try:
            return self.channel.receive()
        except EOFError:
            raise ChildEnded(self._ending()) from None

    def output(self) -> str:
        return tail(self._output)

    def end_with(self, number: int, patience: float) -> None:
        """Send a signal, and give the child `patience` seconds to act on it."""
        self._process.send_signal(number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)

    def close(self) -> None:
        """Kill the child and whatever it started."""
        with self._owned:
            # The group's id cannot have been reused: its leader is not yet waited for.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._watchdog.pid, signal.SIGKILL)
            self._process.send_signal(signal.SIGKILL)  # in case it left the group
            self._process.wait()

    def _ending(self) -> str:
        try:
            status = self._process.wait(5)
        except subprocess.TimeoutExpired:
            return "closed its connection"
        if status >= 0:
            return f"ended its process with exit status {status}"
        if -status == signal.SIGKILL:
            return "was killed by SIGKILL, perhaps for lack of memory"
        names = {member.value: member.name for member in signal.Signals}
        return f"crashed with {names.get(-status, f'signal {-status}')}"


def tail(descriptor: int) -> str:
    start = max(0, os.fstat(descriptor).st_size - _TAIL_BYTES)
    return os.pread(descriptor, _TAIL_BYTES, start).decode(errors="replace")


def serve_parent(serve: Callable[[Channel], None]) -> NoReturn:
    """The main function of a `Child`."""
    ends = Ends(*map(int, sys.argv[1:]))
    del sys.argv[1:]
    serve_channel(serve, ends)


def serve_channel(serve: Callable[[Channel], None], ends: Ends) -> NoReturn:
    for descriptor in ends:
        os.set_inheritable(descriptor, False)
    # A core file per crash would take seconds, and litter the user's folder.
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    faulthandler.enable(all_threads=False)
    faulthandler.register(SHOW_STACK_AND_END, all_threads=False, chain=True)
    try:
        serve(Channel(ends))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)  # without waiting for threads that a backend left running
