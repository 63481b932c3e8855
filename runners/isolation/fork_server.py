"""The parent of kernel processes. It runs no backend code, so each fork starts from clean state."""

import ctypes
import gc
import os
import signal
import socket
import sys
import warnings
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

import psutil

from opmatrix.runners.identity.bytecode import reject_stale_bytecode
from opmatrix.runners.isolation.channel import Channel, Ends
from opmatrix.runners.isolation.launching import uncollected
from opmatrix.runners.isolation.preloading import preload_modules, reseed_generators
from opmatrix.runners.isolation.process import serve_channel, serve_parent

_PR_SET_CHILD_SUBREAPER = 36


def _serve_requests(channel: Channel) -> None:
    reject_stale_bytecode()
    with uncollected():
        serve = import_module(channel.receive()).serve
    if sys.platform == "linux":  # orphans, such as a kernel's daemons, become children of this
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    signal.signal(signal.SIGTERM, _exit_with_descendants)
    descriptor_socket = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    while True:
        process_group, preload = channel.receive()
        channel.rewind()
        _, descriptors, _, _ = socket.recv_fds(descriptor_socket, 1, 1 + len(Ends._fields))
        preload_modules(preload)
        gc.freeze()  # or the collector of each fork would copy every page
        # The only other threads are OpenBLAS's, which it stops before a fork.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            pid = os.fork()
        if pid == 0:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            os.setpgid(0, process_group)
            channel.close()
            descriptor_socket.close()
            output, *ends = descriptors
            os.dup2(output, 1)
            os.dup2(output, 2)
            os.close(output)
            reseed_generators()
            serve_channel(serve, Ends(*ends))
        for descriptor in descriptors:
            os.close(descriptor)
        channel.send(pid)
        while (exited := os.wait())[0] != pid:
            pass
        _kill_descendants()
        channel.send(os.waitstatus_to_exitcode(exited[1]))


def _kill_descendants() -> None:
    with suppress(ChildProcessError):  # no child is left
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for descendant in psutil.Process().children(recursive=True):
                    with suppress(psutil.NoSuchProcess):
                        descendant.kill()
                os.wait()


def _exit_with_descendants(*_: object) -> NoReturn:
    _kill_descendants()
    os._exit(1)


if __name__ == "__main__":
    serve_parent(_serve_requests)
