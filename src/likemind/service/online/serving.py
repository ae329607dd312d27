"""A worker's part: it gives each user their variant, and logs every list."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from filelock import FileLock, Timeout

from likemind._core.errors import LikemindError
from likemind.pipeline.results import Listing
from likemind.pipeline.rules.syntax import MOST_PLACES
from likemind.placements import NAMES
from likemind.service.batching import Batcher
from likemind.service.config import Config
from likemind.service.deployment import Deployment
from likemind.service.errors import BadField
from likemind.service.metrics import Metrics
from likemind.service.online import experiments
from likemind.service.online.assignment import People, hashed, team_draft
from likemind.service.online.experiments import INTERLEAVED, Arm, Experiment
from likemind.service.online.log import ListLog
from likemind.service.paging import Entry, PageRequest, RankedList
from likemind.service.releases import Releases
from likemind.store.database import StoreUnavailable
from likemind.store.feed import Feed
from likemind.store.store import EventStore

_SWITCH_SECONDS = 5  # how long a stop or a promotion waits for the other workers
_WRITE_SECONDS = 2  # how long a reader of results waits for a backlog
_REMEMBERED = 10_000  # assignments after a login, for when the store cannot be asked


class Host(Protocol):
    """What is needed of the worker."""

    config: Config
    store: EventStore
    releases: Releases
    metrics: Metrics
    live: Deployment | None

    async def refresh(self, follower: Any, users: Sequence[str] = ()) -> None: ...

    def rank(
        self, user: str | None, request: PageRequest, deployment: Deployment | None = None
    ) -> Awaitable[RankedList | None]: ...


class Served(NamedTuple):
    ranked: RankedList | None  # None until there is a model
    position: int
    source: tuple[str, str, str, str]  # the placement, release, experiment and variant
    drafted: dict[str, tuple[str, RankedList, Entry]] | None = None  # each item's team and origin

    def reasons(self, entries: Sequence[Entry]) -> list[list[dict[str, Any]]]:
        if self.drafted is None:
            return self.ranked.reasons(entries) if self.ranked else []
        origins = (self.drafted[str(entry[3])] for entry in entries)
        return [ranked.reasons([entry])[0] for _, ranked, entry in origins]


class Online:
    def __init__(self, host: Host) -> None:
        self._host, config, database = host, host.config, host.store.database
        dropped = host.metrics.dropped_lists.inc
        self.log = ListLog(database, config.log_days, config.attribution_hours, dropped)
        self._tests: dict[str, Experiment] = {}  # by placement, as are the promoted ones
        self._promoted: dict[str, Experiment] = {}
        self._models: dict[str, Deployment] = {}
        self._people, self._logins = People(database), Batcher(self._look_up)
        self._assigned: dict[str, dict[str, str]] = {}  # of users who logged in, by experiment
        self._following = asyncio.Lock()
        self._alive = FileLock(host.releases.folder / f"worker-{self.log.id}", thread_local=False)

    async def serve(self, user: str | None, asked: PageRequest) -> Served:
        """Someone without an id takes part in no test."""
        if asked.name in self._tests or asked.name in self._promoted:
            # A request that only a variant refuses still gets a list. A faulty one fails again.
            with suppress(BadField):
                return await self._serve_variant(user, asked)
        return await self._rank(user, asked)

    async def _serve_variant(self, user: str | None, asked: PageRequest) -> Served:
        name = asked.name
        if user is not None and name in self._tests:
            if not self._tests[name].is_interleaved:
                await self._logins.submit(user)
            if test := self._tests.get(name):  # it may have ended meanwhile
                if test.is_interleaved:
                    return await self._interleave(user, asked, test)
                variant = self._assigned.get(user, {}).get(test.key) or _hashed(test, user)
                return await self._rank(user, asked, test.arms[variant], test.name, variant)
        if (winner := self._promoted.get(name)) is not None:
            [arm] = winner.serving.values()
            return await self._rank(user, asked, arm, winner.name)
        return await self._rank(user, asked)

    def logged(self, user: str | None, served: Served, entries: Sequence[Entry]) -> str:
        """The id of the page that is shown."""
        items, drafted = [entry[3] for entry in entries], served.drafted
        teams = "".join(drafted[str(item)][0] for item in items) if drafted else None
        return self.log.add(user, served.position, served.source, items, teams)

    async def _rank(
        self,
        user: str | None,
        asked: PageRequest,
        arm: Arm | None = None,
        experiment: str = "",
        variant: str = "",
    ) -> Served:
        name, own = asked.name, None
        if arm is not None:
            own = self._models[arm.model] if arm.model else None
            asked = _as_asked_of(arm, asked, self._host.live)
        ranked = await self._host.rank(user, asked, own)
        if ranked is None or (deployment := own or self._host.live) is None:
            return Served(None, 0, (name, "none", "", ""))
        release = f"{'variant-' if own else ''}{ranked.release.version}"
        return Served(ranked, deployment.position, (name, release, experiment, variant))

    async def _interleave(self, user: str, asked: PageRequest, test: Experiment) -> Served:
        live = self._host.live
        arms = [(self._models[a.model] if a.model else None, a) for a in test.arms.values()]
        sides = await asyncio.gather(
            *(self._host.rank(user, _as_asked_of(arm, asked, live), own) for own, arm in arms)
        )
        ranked = [each for each in sides if each is not None]
        if len(ranked) < 2 or (first := arms[0][0] or live) is None:
            return await self._rank(user, asked)
        lists = [{str(entry[3]): entry for entry in each.entries} for each in ranked]
        # The same coins while both lists start alike, so a reload does not shuffle the page.
        seed = repr((test.name, user, [next(iter(each), None) for each in lists]))
        drafted = {
            item: (team, ranked[team == "1"], lists[team == "1"][item])
            for item, team in team_draft(list(lists[0]), list(lists[1]), seed).items()
        }
        if asked.shown and ranked[0].placement.rules:  # a cap counts the earlier pages too
            drafted = {item: ("-", ranked[0], entry) for item, entry in lists[0].items()}
        code = ranked[0].catalogue.code
        entries = [(code(item), *entry[1:]) for item, (_, _, entry) in drafted.items()]
        merged = ranked[0]._replace(entries=_under_rules(entries, first, asked))
        labels = (
            f"{'variant-' if own else ''}{each.release.version}"
            for (own, _), each in zip(arms, ranked, strict=True)
        )
        source = asked.name, "+".join(labels), test.name, INTERLEAVED
        return Served(merged, first.position, source, drafted)

    async def _look_up(self, users: list[str]) -> list[None]:
        await self._host.refresh(self, users)
        return [None] * len(users)

    def refresh(self, feed: Feed, users: Sequence[str]) -> None:
        """After a login, a person keeps the variant of their first enrolled id."""
        people, assigned = self._people.merged(feed.rows, users), self._assigned
        enrolled = {row[:2]: row.variant for row in self._people.enrolments(feed.rows, people)}
        for user in users:
            if (person := people.get(user)) is None:
                assigned.pop(user, None)
                continue
            assigned[user] = {
                test.key: next(
                    filter(None, (enrolled.get((id_, test.name)) for id_ in person.ids)),
                    _hashed(test, person.key(test.created)),
                )
                for test in self._tests.values()
            }
        while len(assigned) > _REMEMBERED:
            del assigned[next(iter(assigned))]

    async def follow(self) -> None:
        """Serve the experiments in the store, each once all of its models are loaded."""
        async with self._following:
            ready, self._models = await asyncio.to_thread(self._load)
            self._tests, self._promoted = (
                {e.definition.placement: e for e in ready if (e.state == "promoted") == promoted}
                for promoted in (False, True)
            )
            self.log.serving = sorted(each.key for each in ready)

    def _load(self) -> tuple[list[Experiment], dict[str, Deployment]]:
        store, releases = self._host.store, self._host.releases
        wanted, ready = experiments.in_service(store.database), []
        models: dict[str, Deployment] = {}
        variants = releases.read().variants if wanted else {}
        for each in wanted:
            try:
                for key in each.models:
                    known, loaded = variants.get(key), models.get(key) or self._models.get(key)
                    is_fresh = known and known.time.timestamp() * 1e6 >= each.created
                    if known and known.error and is_fresh and each.state == "training":
                        raise LikemindError(known.error)
                    if not (known and known.release and (is_fresh or each.state != "training")):
                        break
                    if loaded is None or loaded.release.file != known.release.file:
                        with Feed(store) as feed:
                            loaded = Deployment.open(known.release, releases.folder, feed)
                    models[key] = loaded
                else:
                    for arm in each.arms.values() if each.state == "training" else ():
                        if deployment := models[arm.model] if arm.model else self._host.live:
                            deployment.placement(PageRequest(rules=arm.rules))
                    ready.append(each)
            except LikemindError as error:
                if each.state != "training" or isinstance(error, StoreUnavailable):
                    raise
                experiments.fail(store.database, each, str(error))
        return ready, models

    async def write(self) -> None:
        """Log this worker's lists, and attribute the events that can be."""
        end = time.monotonic() + _WRITE_SECONDS
        while await asyncio.to_thread(self.log.write) and time.monotonic() < end:
            await asyncio.sleep(0.005)  # so that posted events get the store's lock in between

    async def switch(self) -> None:
        """Follow a change, and give the other workers time to."""
        await self.follow()
        await self.write()
        end = time.monotonic() + _SWITCH_SECONDS
        while not await asyncio.to_thread(self.log.is_in_step) and time.monotonic() < end:
            await asyncio.sleep(0.1)

    async def start(self) -> None:
        """Before the first list. The lock of a worker that was killed is free."""
        self._alive.acquire()
        with suppress(LikemindError):  # the chores try again, and report it
            for path in self._host.releases.folder.glob("worker-*"):
                with suppress(Timeout), FileLock(path, blocking=False):
                    self.log.forget([path.name.removeprefix("worker-")])
                    with suppress(OSError):  # Windows keeps a file that is locked
                        path.unlink()
            await self.follow()
            await self.write()

    async def stop(self, in_store: Callable[[Callable[[], None]], Awaitable[None]]) -> None:
        def finish() -> None:
            while self.log.write() and self.log.waiting:
                pass
            self.log.forget([self.log.id])

        with suppress(StoreUnavailable):
            await in_store(finish)
        self._alive.release()


def _hashed(test: Experiment, key: str) -> str:
    return list(test.arms)[hashed(test.name, key, test.shares)]


def _as_asked_of(arm: Arm, asked: PageRequest, deployment: Deployment | None) -> PageRequest:
    placement, known = asked.placement, deployment.definitions if deployment else {}
    if placement is None and arm.model and deployment and not asked.similar:
        placement = deployment.model.placement().name  # so that only the model differs
    if arm.placement in (*NAMES, *known):  # one that was deleted must not fail the page
        placement = arm.placement
    if arm.holdout:  # only these two list what the model scores
        base = known[asked.name].base if asked.name in known else None
        placement = placement if (base or asked.name) in ("for-you", "rerank") else "for-you"
    if placement == asked.placement and not arm.rules:
        return asked
    return replace(asked, placement=placement, rules=(*arm.rules, *asked.rules))


def _under_rules(entries: list[Entry], deployment: Deployment, asked: PageRequest) -> list[Entry]:
    """Two lists that each keep a cap or a pin may not once they are merged."""
    ruled = deployment.placement(asked)
    if not ruled.rules or asked.shown or ruled.base.name == "rerank":
        return entries
    cart = (asked.history or ()) if ruled.base.needs_anchors else ()
    page = list(map(deployment.catalogue.code, cart if asked.item is None else [asked.item]))
    when = time.time() if asked.time is None else asked.time
    effects = replace(ruled.compiler.effects(ruled.rules, when, page), lift=None)
    by_code = {each[0]: each for each in entries[:MOST_PLACES] if 0 <= each[0] < effects.size}
    if not effects.rearranges or not by_code:
        return entries
    codes, usable = np.array([list(by_code)], np.int32), np.zeros(effects.size, np.bool_)
    usable[codes] = True
    scores = -np.arange(codes.size, dtype=np.float32)[None]
    listing = ruled.reordered(
        effects, Listing(codes, scores, np.zeros_like(codes, np.uint8)), usable
    )
    return [by_code[code] for code in listing.items[0].tolist() if code >= 0]
