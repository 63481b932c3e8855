"""Group commit: requests that arrive while a transaction is under way share the next one."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence

from opmatrix.service.problems import UNAVAILABLE

LARGEST_BATCH = 64


class Batcher[T, R]:
    """`handle` runs in a thread, and gives an answer or an exception for each item."""

    def __init__(self, handle: Callable[[list[T]], Sequence[R | Exception]]) -> None:
        self._handle = handle
        self._waiting: deque[tuple[T, asyncio.Future[R]]] = deque()
        self._task: asyncio.Task[None] | None = None

    async def submit(self, item: T) -> R:
        answer: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, answer))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain())
        return await answer

    async def _drain(self) -> None:
        while waiting := self._waiting:
            batch = [waiting.popleft() for _ in range(min(len(waiting), LARGEST_BATCH))]
            outcomes = await asyncio.to_thread(self._outcomes, [item for item, _ in batch])
            for (_, answer), outcome in zip(batch, outcomes, strict=True):
                if answer.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    answer.set_exception(outcome)
                else:
                    answer.set_result(outcome)

    def _outcomes(self, items: list[T]) -> Sequence[R | Exception]:
        try:
            return self._handle(items)
        except Exception as error:
            if isinstance(error, UNAVAILABLE) or len(items) == 1:
                return [error] * len(items)
            return [self._outcomes([item])[0] for item in items]  # one must not fail the rest
