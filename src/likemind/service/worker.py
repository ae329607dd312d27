"""One process of the service: its store, its live model, and the chores that keep both current."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, Protocol, TypeVar

from fastapi.concurrency import run_in_threadpool

from likemind._core.errors import LikemindError
from likemind._core.pool import serial_blas
from likemind.service.activity import Activity
from likemind.service.batching import Batcher
from likemind.service.config import Config
from likemind.service.deployment import Deployment
from likemind.service.metrics import Metrics
from likemind.service.online.serving import Online
from likemind.service.paging import PageRequest, RankedList
from likemind.service.releases import Releases
from likemind.service.retrainer import Retrainer
from likemind.store.database import LOCK_WAIT_SECONDS, StoreUnavailable
from likemind.store.feed import Feed
from likemind.store.schema import Event
from likemind.store.store import EventStore

Result = TypeVar("Result")
_CHORE_SECONDS, _WRITE_CHECK_SECONDS, _CHECKPOINT_SECONDS = 0.5, 2.5, 0.05
_LOG_SECONDS = 1  # each write of the log delays a request by some milliseconds
_STORE_SECONDS = 2 * LOCK_WAIT_SECONDS
# How long a list waits for news from a database on the network, when it is well and when not.
_PATIENCE_SECONDS, _OUTAGE_PATIENCE_SECONDS = 2.0, 0.1
_log = logging.getLogger("likemind")


class Follower(Protocol):
    """Whatever keeps up with the store, as a `Deployment` does."""

    def refresh(self, feed: Feed, users: Sequence[str]) -> None: ...


class Worker:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.store = EventStore(config.store, create=False)
        self.releases = Releases.of(config, self.store)
        self.metrics = Metrics()
        self.activity = Activity(self.store)
        self.live: Deployment | None = None
        self._can_read = self._can_write = True
        self.writes = Batcher(self._append)
        self._lists = Batcher(self._rank)
        self._feed = Feed(self.store)
        self._feed_thread = ThreadPoolExecutor(1)  # writers that wait cannot take this one
        self._turn = asyncio.Lock()
        self._refreshing: asyncio.Future[None] | None = None
        self.online = Online(self)

    @property
    def store_is_up(self) -> bool:
        return self._can_read and self._can_write

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        retrainer = Retrainer(self.config, self.store, self.releases)
        with self.store, serial_blas():
            await self._follow_releases()
            await self.online.start()
            # `current`, so that an idle worker has little to catch up on, and knows of deletions.
            chores = (self._follow_releases, self.current, self._check_writes, retrainer.run_if_due)
            tasks = [asyncio.create_task(_repeat(chore)) for chore in (*chores, self.online.follow)]
            tasks.append(asyncio.create_task(_repeat(self.online.write, _LOG_SECONDS)))
            tasks.append(asyncio.create_task(_repeat(self._checkpoint, _CHECKPOINT_SECONDS)))
            try:
                yield
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
                await self.online.stop(self.in_store)
                if self._refreshing is None:
                    self._feed.close()
                self._feed_thread.shutdown(wait=False)

    async def in_store(self, call: Callable[..., Result], *arguments: Any) -> Result:
        """Use the store from a thread, so that a database that hangs holds up nothing else."""
        running = asyncio.get_running_loop().run_in_executor(None, call, *arguments)
        # A second at a time, so that a pause of this machine is not blamed on the database.
        for _ in range(_STORE_SECONDS):
            await asyncio.wait([running], timeout=1)
            if running.done():
                self._can_write &= not isinstance(running.exception(), StoreUnavailable)
                return running.result()
        running.cancel()
        self._can_write = False
        raise StoreUnavailable("The store did not answer in time.")

    async def current(self, users: Sequence[str] = ()) -> Deployment | None:
        """The live model, which has every acknowledged write if the store answers.

        It holds these users until the caller next waits, so ask it for them at once.
        """
        if (live := self.live) is not None:
            await self.refresh(live, users)
        return live

    async def refresh(self, follower: Follower, users: Sequence[str] = ()) -> None:
        """Let it catch up with the store, unless that is down or slow."""
        async with self._turn:
            if self.store.database.path is not None:
                self._refresh_from_file(follower, users)
            elif self._refreshing is None:
                await self._refresh_from_network(follower, users)

    def rank(
        self, user: str | None, request: PageRequest, deployment: Deployment | None = None
    ) -> Awaitable[RankedList | None]:
        """A list from this deployment or else the live one. None until there is a model."""
        return self._lists.submit((user, request, deployment))

    def _refresh_from_file(self, live: Follower, users: Sequence[str]) -> None:
        """No writer can hold up this read, and it takes less time than a change of threads."""
        try:
            live.refresh(self._feed, users)
        except Exception as error:
            self._note_store(error)
        else:
            self._note_store(None)

    async def _refresh_from_network(self, live: Follower, users: Sequence[str]) -> None:
        def finish(refreshing: asyncio.Future[None]) -> None:
            self._refreshing = None
            self._note_store(refreshing.exception())

        refreshing = asyncio.wrap_future(self._feed_thread.submit(live.refresh, self._feed, users))
        self._refreshing = refreshing
        refreshing.add_done_callback(finish)
        patience = _PATIENCE_SECONDS if self._can_read else _OUTAGE_PATIENCE_SECONDS
        await asyncio.wait([refreshing], timeout=patience)
        if not refreshing.done():
            self._note_store(StoreUnavailable("The store is slow to answer."))

    def _note_store(self, error: BaseException | None) -> None:
        is_up = not isinstance(error, StoreUnavailable)
        if is_up and error is not None:
            _log.error("Lists are being served without the latest events.", exc_info=error)
        if is_up != self._can_read:
            _log.warning("%s", "The store is back." if is_up else error)
        self._can_read = is_up

    async def _rank(
        self, asked: list[tuple[str | None, PageRequest, Deployment | None]]
    ) -> Sequence[RankedList | Exception | None]:
        groups, answers = defaultdict(list), dict[int, RankedList | Exception]()
        for place, (_, _, deployment) in enumerate(asked):
            groups[deployment or self.live].append(place)
        for deployment, places in groups.items():
            if deployment is not None:
                jobs = [asked[place][:2] for place in places]
                await self.refresh(deployment, [user for user, _ in jobs if user is not None])
                answers |= zip(places, deployment.lists(jobs), strict=True)
        return [answers.get(place) for place in range(len(asked))]

    async def _append(self, batches: list[list[Event]]) -> list[int]:
        try:
            counts = await self.in_store(self.store.append, batches)
        except StoreUnavailable as error:
            _log.warning("Refused %d batches of events. %s", len(batches), error)
            raise
        self._can_write |= any(counts)
        self.metrics.events.inc(sum(counts))
        return counts

    async def _check_writes(self) -> None:
        """Reads go on with a full disk or a frozen writer, so only a write can tell."""
        await self.in_store(self.store.check_writable)
        self._can_write = True
        await asyncio.sleep(_WRITE_CHECK_SECONDS)

    async def _checkpoint(self) -> None:
        if self.store.database.needs_checkpoint:
            await asyncio.to_thread(self.store.database.checkpoint)

    async def _follow_releases(self) -> None:
        release = self.releases.read().live
        if release is None or (self.live and self.live.release.file == release.file):
            return

        def load() -> Deployment:
            with Feed(self.store) as feed:
                return Deployment.open(release, self.releases.folder, feed)

        # Requests that hold the old model finish with it.
        self.live = await run_in_threadpool(load)


async def _repeat(chore: Callable[[], Awaitable[object]], seconds: float = _CHORE_SECONDS) -> None:
    reported = None
    while True:
        await asyncio.sleep(seconds)
        try:
            await chore()
            reported = None
        except StoreUnavailable:
            continue
        except Exception as error:
            if repr(error) != reported:
                _log.error("%r", error, exc_info=not isinstance(error, LikemindError))
            reported = repr(error)
