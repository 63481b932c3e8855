"""The worker's side of the protocol: HTTP calls that outlast an outage of the service."""

import logging
import math
import random
import threading
from collections.abc import Callable
from http import HTTPStatus
from urllib.parse import quote

import httpx
from pydantic import BaseModel, TypeAdapter, ValidationError

from opmatrix.opdb.names import UsageError
from opmatrix.opdb.protocol import (
    API,
    Admission,
    Claim,
    Delivery,
    Fault,
    Heartbeat,
    Lease,
    LeaseRequest,
    Receipt,
    Registration,
    Renewal,
)
from opmatrix.runners.connection import describe_request_error, open_http_client

FIRST_PAUSE = 0.2
LONGEST_PAUSE = 10.0
CONNECT_SECONDS = 5.0
ANSWER_SECONDS = 60.0
LEAVING_SECONDS = 2.0
SHORTEST_LEASE, LONGEST_LEASE = 0.5, 3600.0
MOST_FAULTS = 8  # 500s for one delivery, which then counts as one that the service cannot store
_OPTIONAL_LEASE: TypeAdapter[Lease | None] = TypeAdapter(Lease | None)

log = logging.getLogger(__name__)


class Stopped(Exception):
    """The worker was stopped while a call waited for the service."""


class Refused(UsageError):
    def __init__(self, response: httpx.Response) -> None:
        self.status = response.status_code
        try:
            detail = str(response.json()["detail"])
        except (ValueError, LookupError, TypeError):
            detail = response.reason_phrase
        if self.status == HTTPStatus.UNAUTHORIZED:
            detail += "; a worker reads its token from OPMATRIX_TOKEN"
        elif self.status == HTTPStatus.NOT_FOUND or response.is_redirect:
            detail += "; is --server the address of an opmatrix service?"
        printable = "".join(letter if letter.isprintable() else " " for letter in detail)
        super().__init__(f"the service refused this worker ({self.status}): {printable}")


class Client:
    """One registration with one service, renewed when the service has forgotten it."""

    def __init__(self, server: httpx.URL, token: str | None, registration: Registration) -> None:
        self.registration = registration
        self.stopping = threading.Event()
        self._server = server
        headers = {"Content-Type": "application/json"}
        self._http = open_http_client(server, token, headers, httpx.Timeout(ANSWER_SECONDS))
        self._admission: Admission | None = None
        self._registering = threading.Lock()
        self._reachable = True
        self._ever_admitted = False
        self.lease_seconds = 3 * LONGEST_PAUSE

    def admission(self) -> Admission:
        with self._registering:
            if self._admission is None:
                response = self._post("", self.registration)
                admission = self._admission = self._parse(Admission.model_validate_json, response)
                self._ever_admitted = True
                self.lease_seconds = min(
                    LONGEST_LEASE, max(SHORTEST_LEASE, admission.lease_seconds)
                )
                log.info("registered with %s as worker %d", self._server, admission.worker)
            return self._admission

    def update_registration(self, registration: Registration) -> None:
        """Replace the offers, as the same worker."""
        self.registration = registration
        self._call("offers", registration)

    def lease(self, backends: list[str], until: threading.Event) -> tuple[str, Lease | None]:
        """The key under which it was asked for, and the lease if there is work."""
        key, response = self._call("lease", LeaseRequest(backends=backends), until)
        return key, self._parse(_OPTIONAL_LEASE.validate_json, response)

    def heartbeat(self, held: list[Claim]) -> list[Claim]:
        """The claims that no longer stand."""
        # Over a connection that has silently died, the usual wait would outlast the leases.
        seconds = max(CONNECT_SECONDS, self.lease_seconds / 3)
        _, response = self._call("heartbeat", Heartbeat(held=held), seconds=seconds)
        return self._parse(Renewal.model_validate_json, response).lost

    def deliver(self, key: str, delivery: Delivery) -> None:
        response = self._post(_route(key, "results"), delivery, most_faults=MOST_FAULTS)
        self._parse(Receipt.model_validate_json, response)  # a proxy's own page is no receipt

    def report(self, key: str, fault: Fault) -> None:
        self._post(_route(key, "fault"), fault)

    def close(self) -> None:
        """Hand back unfinished shards. If the service is away, their leases expire instead."""
        self.stopping.set()
        if admission := self._admission:
            route = f"{API}/workers{_route(admission.key, 'leave')}"
            try:
                self._http.post(route, timeout=LEAVING_SECONDS)
            except httpx.HTTPError as error:
                log.warning("could not tell the service that this worker is leaving: %s", error)
        self._http.close()

    def _call(
        self,
        action: str,
        record: BaseModel,
        until: threading.Event | None = None,
        seconds: float = ANSWER_SECONDS,
    ) -> tuple[str, httpx.Response]:
        while True:
            admission = self.admission()
            try:
                route = _route(admission.key, action)
                return admission.key, self._post(route, record, until, seconds)
            except Refused as refusal:
                if refusal.status != HTTPStatus.GONE:
                    raise
            with self._registering:
                if self._admission is admission:  # or else another thread has seen to it
                    self._admission = None

    def _post(
        self,
        path: str,
        record: BaseModel,
        until: threading.Event | None = None,
        seconds: float = ANSWER_SECONDS,
        most_faults: float = math.inf,
    ) -> httpx.Response:
        """Try until there is an answer. Raises Refused, or Stopped once `until` is set."""
        body, until = record.model_dump_json(), until or self.stopping
        timeout = httpx.Timeout(seconds, connect=CONNECT_SECONDS)
        pause, faults = FIRST_PAUSE, 0
        while not until.is_set():
            try:
                response = self._http.post(f"{API}/workers{path}", content=body, timeout=timeout)
            except httpx.RequestError as error:
                trouble = describe_request_error(self._server, error)
            else:
                faults += response.status_code == HTTPStatus.INTERNAL_SERVER_ERROR
                if faults >= most_faults or not self._is_outage(response):
                    self._note_reachable(None)
                    if response.is_success:
                        return response
                    raise Refused(response)
                trouble = f"status {response.status_code}"
            self._note_reachable(trouble)
            # The jitter keeps a whole fleet from coming back in the same instant.
            until.wait(pause * random.uniform(0.5, 1))
            # A service that has come back must hear of a lease before it expires.
            pause = min(2 * pause, LONGEST_PAUSE, self.lease_seconds / 3)
        raise Stopped

    def _is_outage(self, response: httpx.Response) -> bool:
        if response.status_code == HTTPStatus.NOT_FOUND:
            return self._ever_admitted  # some proxies drop the route of a service that is down
        return response.is_server_error or response.status_code in (408, 429)

    def _note_reachable(self, trouble: str | None) -> None:
        was_reachable, self._reachable = self._reachable, trouble is None
        if trouble and was_reachable:
            log.warning("cannot reach %s (%s); will keep trying", self._server, trouble)
        elif not trouble and not was_reachable:
            log.info("%s answers again", self._server)

    def _parse[T](self, parse: Callable[[bytes], T], response: httpx.Response) -> T:
        try:
            return parse(response.content)
        except ValidationError as error:
            raise UsageError(f"{self._server} does not answer as this opmatrix expects") from error


def _route(key: str, action: str) -> str:
    return f"/{quote(key, safe='')}/{action}"
