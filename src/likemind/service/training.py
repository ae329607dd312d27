"""Making the next release. The caller holds the model folder's lock."""

import shutil
import time
from dataclasses import replace
from pathlib import Path

import polars as pl

from likemind.models import registry
from likemind.models.model import Model
from likemind.models.saving import load_model
from likemind.service.catalogue import MOST_NEW_ITEMS
from likemind.service.config import Config
from likemind.service.releases import Attempt, Record, Release, Releases, stamp_of
from likemind.store.snapshot import Snapshot
from likemind.store.store import EventStore
from likemind.support.files import atomic_write


def adopt(source: Path, store: EventStore, releases: Releases) -> None:
    """Release a copy of a model file. Writing over a file that workers map would crash them."""
    stamp, copy = stamp_of(source), releases.new_file()
    load_model(source, memory_map=True)  # so that an error names the file that the user knows
    with source.open("rb") as original, atomic_write(copy) as file:
        shutil.copyfileobj(original, file)
    model, snapshot, record = load_model(copy, memory_map=True), store.snapshot(), releases.read()
    seen, position = snapshot.covered_by(model.data), snapshot.position
    record.live = record.given = Release(
        file=copy.name, spec=model.spec, position=seen, since=position, is_given=True
    )
    record.given_stamp = stamp
    reason = f"Read from {source.name}."
    releases.write(record, Attempt(outcome="released", reason=reason, position=position))


def retrain(config: Config, store: EventStore, releases: Releases) -> None:
    """Fit on everything, if a fit on all but the latest events does no worse than the live one."""
    from likemind.service.checking import Verdict, check

    started, record = time.monotonic(), releases.read()
    snapshot = store.snapshot()
    if record.given is not None:
        snapshot = snapshot.on_top_of(Snapshot.of(_open(releases, record.given).data))
    model = registry.model(spec_to_train(config, record))
    live, verdict = record.live, Verdict(True, "The first model.")
    only_measure = False
    if live is not None:
        current = _open(releases, live)
        snapshot = _less_new_items(snapshot, current)
        only_measure = live.position == snapshot.position and not live.is_given
        verdict = check(model.spec, snapshot, current, live.since)
        if verdict.passed and verdict.quality is None:
            alone = check(model.spec, snapshot, None, 0)
            verdict = alone if only_measure else verdict._replace(quality=alone.quality)
    attempt = Attempt(
        outcome="refused",
        reason=verdict.reason,
        position=snapshot.position,
        quality=verdict.quality,
    )
    if live is not None and only_measure:
        attempt.outcome, live.quality = "measured", verdict.quality
    elif verdict.passed:
        model.fit(snapshot.dataset()).save(path := releases.new_file())
        attempt.outcome = "released"
        record.live = Release(
            file=path.name,
            spec=model.spec,
            position=snapshot.position,
            since=snapshot.position,
            quality=verdict.quality,
        )
    attempt.seconds = time.monotonic() - started
    releases.write(record, attempt)


def spec_to_train(config: Config, record: Record) -> str:
    return config.spec or (record.given.spec if record.given else "auto")


def _open(releases: Releases, release: Release) -> Model:
    return load_model(releases.folder / release.file, memory_map=True)


def _less_new_items(snapshot: Snapshot, current: Model) -> Snapshot:
    """Until its first event, a new item is better served by its attributes than by the model."""
    known = pl.concat([snapshot.events["item"].unique(), current.data.items.ids.cast(pl.String)])
    new = snapshot.items.filter(~pl.col("id").is_in(known.implode())).tail(MOST_NEW_ITEMS)
    return replace(snapshot, items=snapshot.items.join(new, "id", "anti", maintain_order="left"))
