"""What a worker tells the service about itself."""

import logging
import socket
from collections.abc import Sequence
from pathlib import Path

from opmatrix.opdb.names import LONGEST_NAME, UsageError
from opmatrix.opdb.protocol import MOST_BACKENDS, MOST_JOBS, Offer, Registration
from opmatrix.opdb.records import LONGEST_TEXT
from opmatrix.runners.backend import BackendUnavailable
from opmatrix.runners.loading import backend_names
from opmatrix.runners.pool import Lanes

log = logging.getLogger(__name__)


def survey(
    lanes: Lanes, specs: Sequence[str], *, optional: bool, labels: dict[str, str] | None = None
) -> Registration:
    """What the lanes can offer. With `optional`, a backend that they lack is only reported."""
    # Absolute, so that the commands that the dashboard shows work in any directory.
    specs = list(
        dict.fromkeys(x if x in backend_names() else str(Path(x).absolute()) for x in specs)
    )
    if len(specs) > MOST_BACKENDS:
        raise UsageError(f"a worker offers at most {MOST_BACKENDS} backends")
    log.info("loading %s", ", ".join(specs))
    offers: dict[str, Offer] = {}
    unavailable = {}
    for spec, found in lanes.probe(specs).items():
        if isinstance(found, BackendUnavailable) and optional:
            log.warning("skipping %s: %s", spec, found)
            unavailable[spec] = str(found)[:LONGEST_TEXT]
        elif isinstance(found, UsageError):
            raise found
        elif first := offers.get(found.backend):
            raise UsageError(f"{first.spec} and {spec} are both named {found.backend}")
        else:
            offers[found.backend] = Offer(target=found, spec=spec)
    if not offers:
        raise UsageError("no backend is available here; `opmatrix backends` says why")
    return Registration(
        name=socket.gethostname()[:LONGEST_NAME] or "worker",
        jobs=min(MOST_JOBS, max(1, *(lanes.width(offer.spec) for offer in offers.values()))),
        offers=list(offers.values()),
        unavailable=unavailable,
        hardware={fact: text[:LONGEST_NAME] for fact, text in lanes.hardware().items()},
        labels=labels or {},
    )
