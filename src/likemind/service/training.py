"""Making the next release. The caller holds the model folder's lock."""

import shutil
import time
from collections.abc import Container
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import polars as pl
from filelock import Timeout

from likemind import zoo
from likemind._core.errors import LikemindError
from likemind._core.files import atomic_write
from likemind.models.base import Model
from likemind.pipeline.catalogue import MOST_NEW_ITEMS
from likemind.service.checking import Verdict, check, measure
from likemind.service.config import Config
from likemind.service.online.experiments import in_service
from likemind.service.releases import Attempt, Record, Release, Releases, digest_of, stamp_of
from likemind.store.feed import Feed
from likemind.store.snapshot import Snapshot
from likemind.store.store import EventStore
from likemind.zoo import load_model


def adopt(source: Path, store: EventStore, releases: Releases) -> None:
    """Release a model file."""
    stamp, record = stamp_of(source), releases.read()
    latest = [each for each in record.releases.values() if each.is_given][-1:]
    known = [each.digest for each in (record.given, *latest) if each and each.digest]
    if record.live and digest_of(source) in known:
        return releases.finish(None, stamp=stamp)
    new = copied(source, releases, store.snapshot())
    attempt = Attempt(outcome="released", reason=f"Read from {source.name}.", position=new.since)
    return releases.finish(attempt, new, stamp=stamp)


def copied(source: Path, releases: Releases, snapshot: Snapshot) -> Release:
    """A copy in the model folder. Writing over a file that workers map would crash them."""
    copy = releases.new_file()
    load_model(source, memory_map=True)  # so that an error names the file that the user knows
    with source.open("rb") as original, atomic_write(copy) as file:
        shutil.copyfileobj(original, file)
    model = load_model(copy, memory_map=True)
    seen, now = snapshot.covered_by(model.data), snapshot.position
    new = Release(file=copy.name, spec=model.spec, position=seen, since=now, is_given=True)
    new.digest = digest_of(copy)
    return new


def retrain(config: Config, store: EventStore, releases: Releases) -> None:
    """Fit on everything, if a fit on all but the latest events does no worse than the live one."""
    started = time.monotonic()
    _purge(store, releases)
    serving = {key for each in in_service(store.database) for key in each.models}
    _drop_variants(store, releases, spared=serving)  # those are trained again after this
    for path in releases.folder.parent.glob("*/releases.json"):
        # Runs with another model file or spec have left their models in other subfolders.
        if (other := Releases(path.parent)).folder != releases.folder:
            with suppress(Timeout, LikemindError), other.lock.acquire(blocking=False):
                if other.read().store == store.identity:
                    _purge(store, other)
                    _drop_variants(store, other)
    record, snapshot, new = releases.read(), store.snapshot(), None
    live, given, now = record.live, record.given, snapshot.position
    if given is not None:
        snapshot = snapshot.on_top_of(Snapshot.of(releases.load(given).data))
    model = zoo.model(spec_to_train(config, record))
    if live is None:
        verdict = Verdict("released", "The first model.")
    elif record.pinned:
        verdict = Verdict("held", f"Nothing was trained: version {live.version} is pinned.")
    else:
        snapshot = less_new_items(snapshot, current := releases.load(live))
        if live.position == now and not live.is_given:
            verdict = measure(model.spec, snapshot, current)
            with releases.editing() as edited:
                edited.releases[live.version].quality = live.quality or verdict.quality
        else:
            verdict = check(model.spec, snapshot, current, live.since)
            if not live.quality and (found := verdict.quality) and found.current is not None:
                own = found.model_copy(update={"new": found.current, "current": None})
                with releases.editing() as edited:
                    edited.releases[live.version].quality = own
    if verdict.outcome == "released":
        save_prepared(model.fit(snapshot.dataset()), path := releases.new_file())
        new = Release(file=path.name, spec=model.spec, position=now, since=now)
        new.quality, new.base = verdict.quality, given.version if given else None
        new.previous = live.version if live else None
    seconds = time.monotonic() - started
    releases.finish(Attempt(**verdict._asdict(), position=now, seconds=seconds), new)


def _purge(store: EventStore, releases: Releases) -> None:
    """Refit each kept model that holds a deleted user, on its own rows less that user's."""
    for version, release in releases.read().releases.items():
        with Feed(store) as feed:
            erased = feed.erased(0 if release.is_given else release.position)
        if not erased or not (releases.folder / release.file).exists():
            continue
        model, path = releases.load(release), releases.new_file()
        if gone := list(erased.among(model.data.users.ids.cast(pl.String))):
            own = Snapshot.of(model.data)
            events = own.events.filter(~pl.col("user").is_in(gone))
            own = replace(own, events=events, users=own.users.filter(~pl.col("id").is_in(gone)))
            with suppress(LikemindError):  # one that cannot be fitted on the rest is dropped
                save_prepared(zoo.model(model.spec).fit(own.dataset()), path)
            with releases.editing() as record:
                record.releases[version].file = path.name
                if not path.exists():
                    del record.releases[version]
            releases.sweep()


def _drop_variants(store: EventStore, releases: Releases, spared: Container[str] = ()) -> None:
    """Those that may hold a deleted user. Their service trains them again if it needs them."""
    with Feed(store) as feed, releases.editing() as record:
        for key, each in list(record.variants.items()):
            own = None if key in spared else each.release
            if own and feed.erased(0 if own.is_given else own.position):
                del record.variants[key]
    releases.sweep()


def save_prepared(model: Model, path: Path) -> None:
    """With what its placements learn, so that no worker has to."""
    model.placement().prepare()
    model.save(path)


def spec_to_train(config: Config, record: Record) -> str:
    return config.spec or (record.given.spec if record.given else "auto")


def less_new_items(snapshot: Snapshot, current: Model) -> Snapshot:
    """Until its first event, a new item is better served by its attributes than by the model."""
    known = pl.concat([snapshot.events["item"].unique(), current.data.items.ids.cast(pl.String)])
    new = snapshot.items.filter(~pl.col("id").is_in(known.implode())).tail(MOST_NEW_ITEMS)
    return replace(snapshot, items=snapshot.items.join(new, "id", "anti", maintain_order="left"))
