"""Listening on a port and serving an application from a thread."""

import errno
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from opmatrix.opdb.names import UsageError

LOOPBACK = "127.0.0.1"
GRACE_SECONDS = 3
# Longer than httpx (5 s) and proxies (60 s) keep one, or they may post into a closing connection.
IDLE_CONNECTION_SECONDS = 75


def listen(host: str, port: int) -> socket.socket:
    """Port 0 takes any free port."""
    if not 0 <= port <= 65535:
        raise UsageError(f"a port is a number from 0 to 65535, not {port}")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:  # TypeError: a host name that cannot be encoded
        if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            raise UsageError(
                f"port {port} is already in use; stop what has taken it, or choose another with "
                "--port N (0 takes any free port)"
            ) from error
        raise UsageError(f"cannot listen on {host} port {port}: {error}") from error
    # asyncio sets this only on sockets of its own making. Without it a reply can wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def serving(app: ASGIApp, listener: socket.socket) -> Iterator[threading.Thread]:
    """Answer requests for as long as the block runs. Signals stay with the caller."""
    server = uvicorn.Server(
        uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,
            lifespan="on",
            timeout_keep_alive=IDLE_CONNECTION_SECONDS,
            timeout_graceful_shutdown=GRACE_SECONDS,
        )
    )
    thread = threading.Thread(target=server.run, args=([listener],), name="service")
    thread.start()
    try:
        while not server.started:
            if not thread.is_alive():
                raise UsageError("the service did not start, for the reason given above")
            time.sleep(0.01)
        yield thread
    finally:
        server.should_exit = True
        thread.join()
