"""Making the next release. The caller holds the model folder's lock."""

import shutil
import time
from dataclasses import replace
from pathlib import Path

import polars as pl

from likemind._core.files import atomic_write
from likemind.models import registry
from likemind.models.base import Model
from likemind.models.saving import load_model
from likemind.service.catalogue import MOST_NEW_ITEMS
from likemind.service.config import Config
from likemind.service.releases import Attempt, Outcome, Record, Release, Releases, stamp_of
from likemind.store.snapshot import Snapshot
from likemind.store.store import EventStore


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
    from likemind.service.checking import Verdict, check, measure

    started, record = time.monotonic(), releases.read()
    snapshot, live = store.snapshot(), record.live
    if record.given is not None:
        snapshot = snapshot.on_top_of(Snapshot.of(_open(releases, record.given).data))
    model = registry.model(spec_to_train(config, record))
    outcome: Outcome
    if live is None:
        outcome, verdict = "released", Verdict(True, "The first model.")
    else:
        current = _open(releases, live)
        snapshot = _less_new_items(snapshot, current)
        if live.position == snapshot.position and not live.is_given:
            outcome, verdict = "measured", measure(model.spec, snapshot)
            live.quality = live.quality or verdict.quality
        else:
            verdict = check(model.spec, snapshot, current, live.since)
            outcome = "released" if verdict.passed else "refused"
    position, quality = snapshot.position, verdict.quality
    if outcome == "released":
        model.fit(snapshot.dataset()).save(path := releases.new_file())
        record.live = Release(
            file=path.name, spec=model.spec, position=position, since=position, quality=quality
        )
    seconds = time.monotonic() - started
    attempt = Attempt(
        outcome=outcome, reason=verdict.reason, position=position, seconds=seconds, quality=quality
    )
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
