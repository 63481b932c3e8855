"""The HTTP connection to a service, for workers and users' commands. No message has a secret."""

import re
from collections.abc import Mapping
from urllib.request import getproxies, proxy_bypass

import httpx

from opmatrix.opdb.names import UsageError
from opmatrix.opdb.protocol import API

_LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")  # never reached through a proxy


def server_url(typed: str) -> httpx.URL:
    """The service's root, from `host:port` or from any URL at or under it."""
    if "@" in typed:  # httpx would send them in the header that carries the token
        raise UsageError(
            "--server must not contain a user name or a password; put the token in OPMATRIX_TOKEN"
        )
    address = re.split("[?#]", typed.strip())[0]
    text = address if "://" in address else f"http://{address}"
    try:
        url = httpx.URL(text.rstrip("/").removesuffix(API))
    except (httpx.InvalidURL, UnicodeError):
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
        raise UsageError(f"--server takes a URL such as http://127.0.0.1:8000, not {address!r}")
    return url


def open_http_client(
    server: httpx.URL, token: str | None, headers: Mapping[str, str], timeout: httpx.Timeout
) -> httpx.Client:
    if token and not (token.isascii() and token.isprintable()):
        raise UsageError("OPMATRIX_TOKEN has characters that no token has; copy it again")
    try:
        return httpx.Client(
            base_url=server,
            headers={**headers, **({"Authorization": f"Bearer {token}"} if token else {})},
            timeout=timeout,
            trust_env=server.host not in _LOOPBACK_HOSTS,
        )
    except ImportError:
        problem = "names a SOCKS proxy; run `pip install 'httpx[socks]'`, or unset the variable"
        names = [name for name, url in getproxies().items() if url.casefold().startswith("socks")]
    except (ValueError, httpx.InvalidURL):  # its message can contain the proxy's password
        problem = "is not valid; a proxy's URL is like http://HOST:PORT or socks5://HOST:PORT"
        names = [name for name in ("all", "http", "https", "no") if name in getproxies()]
    except OSError as error:
        raise UsageError(
            f"cannot load the certificates in SSL_CERT_FILE or SSL_CERT_DIR: {error}"
        ) from None
    raise UsageError(f"{' or '.join(f'{name.upper()}_PROXY' for name in names)} {problem}")


def describe_request_error(server: httpx.URL, error: httpx.RequestError) -> str:
    """Names the proxy's variable, since the error may be the proxy's and not the service's."""
    cause = str(error) or type(error).__name__
    if server.host not in _LOOPBACK_HOSTS and not proxy_bypass(server.host):
        for name in (server.scheme, "all"):
            if name in getproxies():
                return f"{cause}, through the proxy in {name.upper()}_PROXY"
    return cause
