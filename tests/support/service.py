"""A real service on loopback, real commands as processes, and a worker that a test scripts."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from tempfile import NamedTemporaryFile

import httpx
import psutil
import pytest

from opmatrix.opdb.protocol import API, Delivery, Lease, Offer, Registration
from opmatrix.opdb.records import CellResult, Target
from opmatrix.opdb.revision import revision
from opmatrix.service.context import Service
from opmatrix.service.database import Database
from opmatrix.service.server import LOOPBACK, listen, serving, url_of
from opmatrix.web.site import create_site

PATIENCE = 120  # seconds; only a broken test waits this long

# For a costly test. PostgreSQL refuses more values than SQLite does, and runs writers side by side.
SQLITE_IN_SWEEP = pytest.mark.parametrize(
    "kind", ["postgresql", pytest.param("sqlite", marks=pytest.mark.sweep)]
)

# No route to a proxy, and no certificates to load: each costs tens of milliseconds per client.
_PLAIN_HTTP = {"trust_env": False, "verify": False, "timeout": PATIENCE}


def eventually(condition):
    """The first true value that `condition()` gives."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def peak_memory(pid):
    """The most that a process has had resident, in MiB, as Linux records it."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


class Api(httpx.Client):
    """A client whose relative paths are under /api/v1."""

    def __init__(self, root, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        super().__init__(base_url=root + API, headers=headers, **_PLAIN_HTTP)
        self.root = root

    def read(self, path, **params):
        return self.get(path, params=params or None).raise_for_status().json()

    def page(self, path, **headers):
        return self.get(self.root + path, headers={"Accept": "text/html", **headers})

    def start_run(self, backends=("jax-cpu",), **request):
        """By default a run of one cell."""
        usual = {"ops": ["exp"], "dtypes": ["float32"], "checks": ["values"]}
        response = self.post("/runs", json={"backends": list(backends)} | usual | request)
        assert response.status_code == 201, response.text
        return response.json()["id"]

    def run(self, run_id):
        return self.read(f"/runs/{run_id}")

    def results(self, run_id, **params):
        page = self.read(f"/runs/{run_id}/results", **params)
        results = page["results"]
        while page["next"]:
            page = self.read(page["next"])
            results += page["results"]
        return results

    def finished(self, run_id):
        """The run's results, once it is done."""
        eventually(lambda: self.run(run_id)["state"] == "done")
        return self.results(run_id)

    def columns(self, **params):
        return {target["backend"]: target for target in self.read("/matrix", **params)["targets"]}


@contextmanager
def running_service(path, *, local=True, lease_seconds=300, port=0, **options):
    """The whole site, served from a thread of this process."""
    with Database(path) as database, listen(LOOPBACK, port) as listener:
        service = Service(database, local, timedelta(seconds=lease_seconds), **options)
        with serving(create_site(service), listener), Api(url_of(listener)) as api:
            api.database = database
            yield api


def registration(*backends, unavailable=None, spec=None, labels=None, **facts):
    facts = {"device": "Test CPU", "revision": revision()} | facts
    offers = [Offer(target=Target(backend=name, **facts), spec=spec or name) for name in backends]
    return Registration(
        name="bench", jobs=1, offers=offers, unavailable=unavailable or {}, labels=labels or {}
    )


class ScriptedWorker:
    """Speaks the protocol one call at a time, and reports whatever results it is told to."""

    def __init__(self, api, *backends, **facts):
        self.api = api
        self.backends = backends or ("jax-cpu",)
        body = registration(*self.backends, **facts).model_dump(mode="json")
        self.key = api.post("/workers", json=body).raise_for_status().json()["key"]

    def call(self, action, body=None):
        return self.api.post(f"/workers/{self.key}/{action}", json=body)

    def lease(self):
        answer = self.call("lease", {"backends": self.backends}).raise_for_status().json()
        return answer and Lease.model_validate(answer)

    def heartbeat(self, *leases):
        """The claims that were lost."""
        held = [lease.claim.model_dump() for lease in leases]
        return self.call("heartbeat", {"held": held}).raise_for_status().json()["lost"]

    def deliver(self, lease, **outcome):
        outcome = {"backend": lease.backend, "status": "pass", "cases": 1} | outcome
        results = [CellResult(**cell.model_dump() | outcome) for cell in lease.shard.cells]
        delivery = Delivery(claim=lease.claim, results=results)
        return self.call("results", delivery.model_dump(mode="json"))

    def drain(self, **outcome):
        while lease := self.lease():
            self.deliver(lease, **outcome).raise_for_status()


class Command:
    """`opmatrix ...` as a process, which leaving the block stops."""

    def __init__(self, folder, *words, **environment):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("OPMATRIX_")}
        with NamedTemporaryFile(dir=folder, suffix=".log", delete=False) as log:
            self._log = Path(log.name)
            self.process = subprocess.Popen(
                [sys.executable, "-m", "opmatrix", *map(str, words)],
                cwd=folder,
                env=inherited | environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.stop()
        finally:
            self.process.kill()

    @property
    def output(self):
        return self._log.read_text()

    def says(self, pattern):
        def match():
            ended = self.process.poll() is not None
            found = re.search(pattern, self.output)
            assert found or not ended, self.output
            return found

        return eventually(match)[0]

    def url(self):
        return self.says(r"http://127\.0\.0\.1:\d+(?=\n)")

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def wait(self):
        return self.process.wait(PATIENCE)

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.wait()
