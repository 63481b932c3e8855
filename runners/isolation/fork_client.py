"""The supervisor's side of a fork server. This module imports nothing slow."""

import signal
import socket
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress

import psutil

from opmatrix.runners.isolation.channel import Ends
from opmatrix.runners.isolation.process import Child, ChildEnded, build_module_launcher

_SERVER_MODULE = "opmatrix.runners.isolation.fork_server"
_MAX_EXIT_SECONDS = 3600.0  # a driver can take long to release a killed process


class ForkServer:
    """A process that has imported `module`, and forks one kernel process at a time."""

    def __init__(self, module: str, environment: Mapping[str, str]) -> None:
        self._socket, server_socket = socket.socketpair()
        with server_socket:
            launch = build_module_launcher(
                _SERVER_MODULE, environment, stdin=server_socket.fileno()
            )
            # SIGTERM, so that it can kill the descendants that have left their process group.
            self.process = Child(launch, orphan_signal=signal.SIGTERM)
        self.process.send(module)

    def fork(self, timeout: float, preload: Sequence[str] = ()) -> Child:
        """A new kernel process, once the last is closed. Raises TimeoutError or ChildEnded.

        The server first imports the modules in `preload`, for this process and all later ones.
        """

        def launch_fork(ends: Ends, output: int, process_group: int) -> _ForkedProcess:
            with suppress(ConnectionError):  # `receive` reports how the server ended
                socket.send_fds(self._socket, [b"\0"], [output, *ends])
            self.process.send((process_group, preload))
            pid = self.process.receive(timeout)
            self.process.channel.rewind()
            return _ForkedProcess(pid, self.process)

        return Child(launch_fork)

    def close(self) -> None:
        with self._socket:
            self.process.close()


class _ForkedProcess:
    """A child of the fork server, which sends its exit status once its descendants are gone."""

    def __init__(self, pid: int, server: Child) -> None:
        self.pid = pid
        self._server = server
        self._exit_status: int | None = None

    def poll(self) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self._exit_status

    def wait(self, timeout: float | None = None) -> int:
        if self._exit_status is None:
            seconds = _MAX_EXIT_SECONDS if timeout is None else timeout
            try:
                self._exit_status = int(self._server.receive(seconds))
            except ChildEnded:  # the server was killed, and `Child.close` kills this process
                self._exit_status = -signal.SIGKILL
            except TimeoutError:
                raise subprocess.TimeoutExpired("kernel process", seconds) from None
        return self._exit_status

    def send_signal(self, sig: int) -> None:
        if self.poll() is None:
            with suppress(psutil.NoSuchProcess):
                psutil.Process(self.pid).send_signal(sig)
