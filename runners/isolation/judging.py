"""How a judge process answers its lane."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack

from opmatrix.opdb.names import EXHAUSTIVE, UsageError
from opmatrix.opdb.records import Target
from opmatrix.runners.earlier_calls import CallHistory
from opmatrix.runners.examine import examine
from opmatrix.runners.exhaustive.piece import examine_sweep
from opmatrix.runners.isolation.channel import Channel
from opmatrix.runners.isolation.fork_client import ForkServer
from opmatrix.runners.isolation.messages import Examine, Probe, Probed
from opmatrix.runners.isolation.supervisor import Supervisor


def answer(
    channel: Channel, timeout: float, environment: Mapping[str, str], launched: list[ForkServer]
) -> None:
    supervisors: dict[str, Supervisor] = {}
    histories: dict[str, CallHistory] = defaultdict(CallHistory)
    with ExitStack() as stack:
        while True:
            request: Probe | Examine = channel.receive()
            channel.rewind()
            try:
                if request.spec not in supervisors:
                    started = Supervisor(request.spec, timeout, environment, launched)
                    supervisors[request.spec] = stack.enter_context(started)
                supervisor = supervisors[request.spec]
                if isinstance(request, Probe):
                    if request.restart:
                        supervisor.reload()
                    channel.send(_probe_backend(supervisor))
                elif supervisor.target != request.target:
                    raise UsageError(
                        f"{request.spec} was changed while it was being tested; run again"
                    )
                elif request.cell.check == EXHAUSTIVE:
                    asked = request.cell, request.settings, supervisor, request.piece
                    channel.send(examine_sweep(*asked, spec=request.spec))
                else:
                    result = examine(
                        request.cell,
                        request.settings,
                        supervisor,
                        spec=request.spec,
                        recheck_case_ids=request.recheck_case_ids,
                        history=histories[request.spec],
                    )
                    channel.send(result)
            except UsageError as error:
                channel.send(error)


def _probe_backend(supervisor: Supervisor) -> Probed:
    supervisor.refresh()
    target: Target | UsageError
    try:
        target = supervisor.target
    except UsageError as error:
        target = error
    return Probed(target, supervisor.get_stamps())
