"""Requests that wait at the same moment share one commit, or one call to the model."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")
_MOST_JOBS = 64


class Batcher(Generic[Job, Result]):
    """One batch runs at a time, and none waits for a request that has yet to arrive.

    `work` gives a result for each job. An exception in a result's place fails that job alone.
    """

    def __init__(
        self, work: Callable[[list[Job]], Awaitable[Sequence[Result | Exception]]]
    ) -> None:
        self._work = work
        self._waiting: list[tuple[Job, asyncio.Future[Result]]] = []
        self._task: asyncio.Task[None] | None = None

    def submit(self, job: Job) -> asyncio.Future[Result]:
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        self._waiting.append((job, future))
        if self._task is None:
            self._task = loop.create_task(self._drain())
        return future

    async def _gather(self) -> None:
        """Let requests that have already arrived join. Each needs two turns of the event loop."""
        before = 0
        while before < len(self._waiting) < _MOST_JOBS:
            before = len(self._waiting)
            await asyncio.sleep(0)
            await asyncio.sleep(0)

    async def _drain(self) -> None:
        while self._waiting:
            await self._gather()
            batch, self._waiting = self._waiting[:_MOST_JOBS], self._waiting[_MOST_JOBS:]
            try:
                results = await self._work([job for job, _ in batch])
            except Exception as error:
                results = [error] * len(batch)
            for (_, future), result in zip(batch, results, strict=True):
                if future.cancelled():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)
        self._task = None
