"""Kernels that a test can hold up, and a server that stands in for the service or before it."""

import json
import threading
from collections import defaultdict
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import psutil

from opmatrix.opdb.records import CellResult
from support.cli import write_backend
from support.service import PATIENCE, eventually

# An operator waits for as long as its gate is shut, and says who is waiting.
_KERNELS = """
GATES = pathlib.Path({gates!r})

def gated(op, function):
    @backend.kernel(op, dtypes=["float32", "float64"])
    def kernel(input):
        while (GATES / f"{{op}}.shut").exists():
            (GATES / f"{{op}}.{{os.getpid()}}.waiting").touch()
            time.sleep(0.05)
        return function(input)

for op, function in dict(
    abs=np.abs, neg=np.negative, floor=np.floor, ceil=np.ceil, trunc=np.trunc, sqrt=np.sqrt,
    square=np.square, round=np.ceil,
).items():
    gated(op, function)

backend.versions["kernels"] = os.environ.get("KERNELS_VERSION", "1")
"""
OPS = ["abs", "neg", "floor", "ceil", "round", "trunc", "sqrt", "square"]
BAD_GATEWAY = (502, b"<h1>Bad Gateway</h1>")


class Gates:
    """The backend `gated`, whose `round` is wrong."""

    def __init__(self, folder):
        self.folder = folder
        kernels = _KERNELS.format(gates=str(folder))
        self.spec = write_backend(folder / "gated.py", kernels, name="gated")
        self.options = ["--backend", self.spec, "--timeout", "600"]

    def shut(self, *ops):
        for op in ops:
            (self.folder / f"{op}.shut").touch()

    def open(self, *ops):
        for op in ops:
            (self.folder / f"{op}.shut").unlink(missing_ok=True)

    def waiter(self, op):
        """The kernel process that waits at a gate, once there is one."""

        def living():
            for path in self.folder.glob(f"{op}.*.waiting"):
                with suppress(psutil.NoSuchProcess):
                    process = psutil.Process(int(path.name.split(".")[1]))
                    if process.status() != psutil.STATUS_ZOMBIE:
                        return process
            return None

        return eventually(living)


def verdicts(results):
    """Results, from a report or from the service, in one order and without their timings."""
    parsed = (CellResult.model_validate(result) for result in results)
    # Shrinking has a limit in seconds, so how far it gets depends on the load.
    shrinking = {"failure": {"shrunk", "script"}}
    timed = {"kernel_seconds": True, "launches": True, "failure_kinds": {"__all__": shrinking}}
    timed |= shrinking
    dumped = [result.model_dump(mode="json", exclude=timed) for result in parsed]
    return sorted(dumped, key=lambda r: (r["backend"], r["op"], r["dtype"], r["check"]))


def unsent(folder):
    return sorted(Path(folder).glob("unsent-*"))


class Post:
    """One request to a `Relay`."""

    def __init__(self, path, headers, body):
        self.path, self.body = path, body
        self.headers = {k: v for k, v in headers.items() if k.lower() != "host"}
        self.action = path.rpartition("/")[2]

    @property
    def json(self):
        return json.loads(self.body)


class Relay(ThreadingHTTPServer):
    """Answers a post with `rules[action](post)`, a status and a body, or else forwards it."""

    def __init__(self, upstream=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.upstream = upstream
        self.rules = {}
        self.seen = defaultdict(list)  # posts, by action
        self._http = httpx.Client(trust_env=False, verify=False, timeout=PATIENCE)

    def forward(self, post):
        if not self.upstream:
            return BAD_GATEWAY
        try:
            reply = self._http.post(
                self.upstream + post.path, content=post.body, headers=post.headers
            )
        except httpx.TransportError:
            return BAD_GATEWAY
        return reply.status_code, reply.content

    def handle_error(self, request, client_address):
        pass  # a worker was killed while it waited


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        relay = self.server
        post = Post(self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"])))
        relay.seen[post.action].append(post)
        status, body = relay.rules.get(post.action, relay.rules.get("*", relay.forward))(post)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def relaying(upstream=None):
    with Relay(upstream) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
