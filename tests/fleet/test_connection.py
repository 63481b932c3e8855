"""No command shows a secret from a URL, and a bad proxy setting is named."""

import os
import socket
import sys

import pytest

from opmatrix.cli.remote import Remote
from opmatrix.opdb.names import UsageError
from opmatrix.opdb.protocol import Receipt
from opmatrix.runners.connection import server_url
from support.cli import opmatrix

# Not one of the hosts that bypass a proxy, but still this machine.
SERVER = "http://127.0.0.2:1"


@pytest.fixture(autouse=True)
def without_proxies(monkeypatch):
    for name in [name for name in os.environ if name.casefold().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    "typed",
    ["http://me:hunter2@lab", "me:hunter2@lab:port", "me:hunter2/#@lab", "ftp://lab?hunter2"],
)
def test_an_error_does_not_repeat_a_secret(typed):
    with pytest.raises(UsageError, match="--server") as raised:
        Remote(typed)
    assert "hunter2" not in str(raised.value)


def test_a_query_is_dropped():
    assert str(server_url("http://lab:8000/?token=hunter2")) == "http://lab:8000"


def test_a_worker_refuses_a_password_in_its_url():
    done = opmatrix("worker", "--server", "http://me:hunter2@127.0.0.1:1")
    assert done.returncode == 2
    assert "OPMATRIX_TOKEN" in done.stderr
    assert "hunter2" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("proxy", "message"),
    [
        ("socks5://me:hunter2@127.0.0.1:1", "ALL_PROXY names a SOCKS proxy"),
        ("ftp://me:hunter2@127.0.0.1:1", "ALL_PROXY is not valid"),
        ("http://me:hunter2@127.0.0.1:port", "ALL_PROXY is not valid"),
    ],
)
def test_an_unusable_proxy_is_named(proxy, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "socksio", None)
    monkeypatch.setenv("ALL_PROXY", proxy)
    with pytest.raises(UsageError, match=message) as raised:
        Remote(SERVER)
    assert "hunter2" not in str(raised.value)


def test_an_unreachable_proxy_is_named(monkeypatch):
    with socket.socket() as unopened:
        unopened.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{unopened.getsockname()[1]}")
        with Remote(SERVER) as remote, pytest.raises(UsageError, match="proxy in HTTP_PROXY"):
            remote.get("/runs", Receipt)
