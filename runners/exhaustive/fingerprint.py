"""A digest of all that a sweep's verdicts depend on, as far as a process can see it.

A new process loads the backend, and tries the kernel on a sample of all inputs. The digest covers
those results, the environment, the target's identity, and the files that the call read.
"""

import hashlib
import os
from collections import deque
from collections.abc import Sequence
from contextlib import closing, suppress

from opmatrix.opdb.exhaustive.domain import sample_through
from opmatrix.opdb.records import Cell
from opmatrix.opdb.registry import LISTED
from opmatrix.runners.execution import Returned
from opmatrix.runners.identity.snapshot import get_input_stamps, start_tracking, take_snapshot
from opmatrix.runners.invocation import invoke
from opmatrix.runners.isolation.channel import Channel
from opmatrix.runners.isolation.kernel_process import describe_target
from opmatrix.runners.isolation.launching import launch_fork_server
from opmatrix.runners.isolation.process import ChildEnded
from opmatrix.runners.isolation.supervisor import SHORTEST_LOAD_LIMIT
from opmatrix.runners.loading import load
from opmatrix.runners.variables import get_relevant_variables


def fingerprints(spec: str, cells: Sequence[Cell], timeout: float) -> dict[Cell, str]:
    """A cell has none if the backend does not load, or its kernel crashes or hangs on the sample.

    Take them before any lane loads the backend. Then an edit can only make them match nothing.
    """
    found, waiting = {}, deque(cells)
    load_timeout = max(SHORTEST_LOAD_LIMIT, 10 * timeout)
    if not waiting:
        return {}
    with closing(launch_fork_server(os.environ, __name__)) as server:
        while waiting:
            with suppress(ChildEnded, TimeoutError):
                is_loaded = False
                with closing(server.fork(load_timeout)) as child:
                    child.send((spec, list(waiting)))
                    is_loaded = child.receive(load_timeout)
                    while waiting:
                        cell = waiting.popleft()
                        found[cell] = child.receive(timeout)
            if not is_loaded:
                break
    return found


def serve(channel: Channel) -> None:
    spec, cells = channel.receive()
    variables = get_relevant_variables()
    tracker = start_tracking()
    backend = load(spec)
    target = describe_target(spec, backend)
    snapshot = take_snapshot(tracker, spec, backend)
    channel.send(True)
    for cell in cells:
        call = sample_through(LISTED[cell.op], 0).call()
        tracker.begin_phase()
        outcome = invoke(backend, cell.dtype, cell.op, call.placed())
        tracker.scan_mappings(force=True)
        stamps = sorted(get_input_stamps(tracker).items())
        facts = spec, variables, target, snapshot.digests, stamps, type(outcome)
        digest = hashlib.sha256(ascii(facts).encode())
        for output in outcome.outputs if isinstance(outcome, Returned) else ():
            digest.update(output.tobytes())
        channel.send(digest.hexdigest())
