"""The process that makes inputs and references and gives verdicts. A `Lane` starts it.

It never loads backend code: a library built with -Ofast would make NumPy flush subnormals here.
"""

import signal
import sys

from opmatrix.runners.identity.bytecode import reject_stale_bytecode
from opmatrix.runners.isolation.channel import Channel
from opmatrix.runners.isolation.launching import launch_fork_server, uncollected
from opmatrix.runners.isolation.process import serve_parent


def serve(channel: Channel) -> None:
    environment = channel.receive()
    # Unwinding ends the kernel processes first, so none is left once the lane has closed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    # Both processes import the operator database, which is most of the time of a short run.
    first = launch_fork_server(environment)
    reject_stale_bytecode()  # of users' operators
    with uncollected():
        from opmatrix.runners.isolation.judging import answer

    answer(channel, channel.receive(), environment, [first])


if __name__ == "__main__":
    serve_parent(serve)
