"""Keeps a worker's offers equal to what its backends' files hold now."""

import logging
import threading
import time
from collections.abc import Callable

from opmatrix.opdb.names import UsageError
from opmatrix.opdb.protocol import Offer, Registration
from opmatrix.opdb.records import LONGEST_TEXT, Target
from opmatrix.runners.lane import differences
from opmatrix.runners.pool import Lanes

# A backend that fails to load is tried again when a file that it read changes, and also after this
# long, since the cause may be a missing package or a device.
RETRY_SECONDS = 30.0

log = logging.getLogger(__name__)


class Reloader:
    """Reloads each changed backend alone. `publish` tells the service the new registration."""

    def __init__(
        self, lanes: Lanes, registration: Registration, publish: Callable[[Registration], None]
    ) -> None:
        self._lanes, self._registration, self._publish = lanes, registration, publish
        self._offers = {offer.spec: offer for offer in registration.offers}  # the last that loaded
        self._errors: dict[str, str] = {}  # by spec
        self._reload_times: dict[str, float] = {}  # by spec, for those that take no work
        self._lock = threading.Lock()
        self._publishing_lock = threading.Lock()  # so that no registration overtakes a newer one

    def get_specs(self) -> list[str]:
        return list(self._offers)

    def get_current_offers(self) -> dict[str, Offer]:
        """By backend name, those that the service knows and whose files are unchanged."""
        with self._lock:
            offers = [x for spec, x in self._offers.items() if spec not in self._reload_times]
        return {x.target.backend: x for x in offers if not self._lanes.has_changed(x.spec)}

    def request_reload(self, offer: Offer) -> None:
        """For a change that no file shows, such as another device."""
        with self._lock:
            if self._offers[offer.spec] == offer:
                self._reload_times.setdefault(offer.spec, 0.0)

    def reload_if_changed(self, spec: str) -> None:
        """Each `spec` needs a thread of its own, since loading can block for minutes."""
        is_due = time.monotonic() >= self._reload_times.get(spec, float("inf"))
        if is_due or self._lanes.has_changed(spec):
            self._reload_backend(spec)

    def _reload_backend(self, spec: str) -> None:
        with self._lock:
            self._reload_times[spec] = 0.0
        loaded = self._lanes.reload(spec)
        with self._publishing_lock:
            self._update_offer(spec, loaded)
            self._publish(self._build_registration())
        with self._lock:
            if spec in self._errors:
                self._reload_times[spec] = time.monotonic() + RETRY_SECONDS
            else:
                del self._reload_times[spec]

    def _update_offer(self, spec: str, loaded: Target | UsageError) -> None:
        previous = self._offers[spec].target
        if error := self._find_error(spec, loaded):
            if error != self._errors.get(spec):
                log.warning("%s\n%s takes no work until it loads.", error, previous.backend)
            self._errors[spec] = error
        else:
            assert isinstance(loaded, Target)
            if self._errors.pop(spec, None) or loaded != previous:
                changes = differences(loaded, previous) or "no change"
                log.info("reloaded %s: %s", loaded.backend, changes)
            self._offers[spec] = Offer(target=loaded, spec=spec)

    def _find_error(self, spec: str, loaded: Target | UsageError) -> str | None:
        if isinstance(loaded, UsageError):
            return str(loaded)
        if loaded.revision != self._offers[spec].target.revision:
            return "the operator database has changed; restart the service and this worker"
        for other in self._offers.values():
            if other.spec != spec and other.target.backend == loaded.backend:
                return f"{other.spec} and {spec} are both named {loaded.backend}"
        return None

    def _build_registration(self) -> Registration:
        errors = {
            self._offers[spec].target.backend: error[:LONGEST_TEXT]
            for spec, error in self._errors.items()
        }
        return self._registration.model_copy(
            update={
                "offers": [x for spec, x in self._offers.items() if spec not in self._errors],
                "unavailable": self._registration.unavailable | errors,
            }
        )
