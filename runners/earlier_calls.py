"""Finding the earlier call on which a failure depends, by replaying calls in new processes."""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from opmatrix.opdb.cases import Case
from opmatrix.runners.trial import Bench, Trial

MAX_HISTORY = 2**14  # cases
SEARCH_SECONDS = 30.0
CONFIRMATIONS = 3  # of each outcome, so that a random failure is seldom attributed to a call
_WINDOW_GROWTH = 8


class CallHistory(deque[Case]):
    """The latest cases that one backend's kernel process has run, oldest first."""

    def __init__(self) -> None:
        super().__init__(maxlen=MAX_HISTORY)


def replay_case(bench: Bench, case: Case) -> None:
    deque(replace(bench, dtype=case.dtype.name).run_case(case), maxlen=0)


def find_earlier_calls(bench: Bench, trial: Trial, history: Sequence[Case]) -> Sequence[Case]:
    """A short run of `history` after which `trial` fails, although it passes alone; or none."""
    deadline = time.monotonic() + SEARCH_SECONDS

    def fails_after(cases: Sequence[Case]) -> bool:
        bench.executor.restart()
        for case in cases:
            if time.monotonic() > deadline and len(cases) > 1:
                return False
            replay_case(bench, case)
        return not bench.attempt(trial.question).ok

    if not history or any(fails_after(()) for _ in range(CONFIRMATIONS)):
        return ()
    window = history[-1:]
    while not fails_after(window):
        if len(window) == len(history) or time.monotonic() > deadline:
            return ()
        window = history[-_WINDOW_GROWTH * len(window) :]
    while len(window) > 1:
        halves = window[len(window) // 2 :], window[: len(window) // 2]
        if not (half := next(filter(fails_after, halves), None)):
            break
        window = half
    deadline = time.monotonic() + SEARCH_SECONDS
    return window if all(fails_after(window) for _ in range(CONFIRMATIONS)) else ()
