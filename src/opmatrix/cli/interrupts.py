"""Stopping a command that has work in hand."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def interrupted_once() -> Iterator[None]:
    """SIGINT, SIGTERM or SIGHUP interrupts once, so that a second cannot cost the results so far.

    SIGHUP stays ignored if it was, as under `nohup`.
    """
    stopping = False

    def stop(number: int, frame: object) -> None:
        nonlocal stopping
        if not stopping:
            stopping = True
            raise KeyboardInterrupt

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    earlier = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


@contextmanager
def first_sigterm(action: Callable[[], None]) -> Iterator[None]:
    """The first SIGTERM calls `action`. Later ones do what they did before."""
    earlier = signal.getsignal(signal.SIGTERM)

    def once(number: int, frame: object) -> None:
        signal.signal(signal.SIGTERM, earlier)
        action()

    signal.signal(signal.SIGTERM, once)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGTERM) is once:
            signal.signal(signal.SIGTERM, earlier)
