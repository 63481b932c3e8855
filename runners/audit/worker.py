"""The process that audits the tasks which it is sent."""

from opmatrix.runners.audit.campaign import audit
from opmatrix.runners.isolation.channel import Channel
from opmatrix.runners.isolation.process import serve_parent


def serve(channel: Channel) -> None:
    while True:
        task = channel.receive()
        channel.rewind()
        channel.send(audit(task))


if __name__ == "__main__":
    serve_parent(serve)
