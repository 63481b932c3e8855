"""Starting `serve` and `worker`."""

import socket
import subprocess
import sys

import pytest

from opmatrix.opdb.names import UsageError
from opmatrix.service.server import LOOPBACK, listen


def test_a_taken_port_says_so():
    with socket.create_server((LOOPBACK, 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(UsageError, match=f"port {port} is already in use"):
            listen(LOOPBACK, port)


@pytest.mark.sweep  # `make lint` holds the packages to the same, by their source
@pytest.mark.parametrize(
    ("command", "unwanted"),
    [("worker", {"fastapi", "sqlalchemy", "jax", "torch"}), ("serve", {"jax", "torch"})],
)
def test_a_command_imports_only_its_own_side(command, unwanted):
    code = f"import sys, opmatrix.cli.{command}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "pydantic" in loaded
    assert unwanted.isdisjoint(loaded)
