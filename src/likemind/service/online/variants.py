"""Training the models of variants. They are kept beside the releases, under the same lock."""

from collections.abc import Sequence

import polars as pl

from likemind import zoo
from likemind._core.errors import LikemindError
from likemind.service.checking import check
from likemind.service.messages import as_datetime
from likemind.service.online.experiments import FILES, Experiment, in_service
from likemind.service.releases import Record, Release, Releases, VariantModel
from likemind.service.training import copied, less_new_items, save_prepared
from likemind.store.snapshot import Snapshot
from likemind.store.store import EventStore


def stale_models(record: Record, experiments: Sequence[Experiment]) -> set[str]:
    """Those that are missing, or older than the service's last retrain."""
    last, stale = record.last_finished, set()
    for experiment in experiments:
        for key in experiment.models:
            known = record.variants.get(key)
            # A failure is tried again for a new experiment, which also starts on fresh models.
            is_fresh = known and known.time >= as_datetime(experiment.created)
            if not known or not is_fresh or (last and known.time < last.time):
                stale.add(key)
    return stale


def train_variants(store: EventStore, releases: Releases) -> None:
    """Fit every stale one on the same events, and release them together."""
    record, experiments, trained = releases.read(), in_service(store.database), {}
    stored, version = store.snapshot(), record.variant_version
    snapshot = stored
    if record.given:
        snapshot = stored.on_top_of(Snapshot.of(releases.load(record.given).data))
    if record.live:
        snapshot = less_new_items(snapshot, releases.load(record.live))
    tested = {key for each in experiments if each.state != "promoted" for key in each.models}
    for key in sorted(stale_models(record, experiments)):
        old = record.variants[key].release if key in record.variants else None
        try:
            if old is None and key.startswith("file "):
                source = releases.folder.parent / FILES / key.split()[-1]
                new: Release | None = copied(source, releases, stored)
            else:
                new = _fitted(key, old, releases, snapshot, record.pinned, key not in tested)
        except (LikemindError, OSError) as error:
            trained[key] = VariantModel(release=old, error=str(error))
            continue
        if new is not None:
            new.version = version = version + 1
        trained[key] = VariantModel(release=new or old)
    wanted = {key for each in experiments for key in each.models}
    kept = {key: each for key, each in record.variants.items() if key in wanted}
    releases.finish(None, variants=kept | trained, variant_version=version)


def failed(
    record: Record, experiments: Sequence[Experiment], error: str
) -> dict[str, VariantModel]:
    """The record's variants, after a training process that ended without an outcome."""
    variants = dict(record.variants)
    for key in stale_models(record, experiments):
        variants[key] = VariantModel(release=variants.get(key, VariantModel()).release, error=error)
    return variants


def _fitted(
    key: str,
    old: Release | None,
    releases: Releases,
    snapshot: Snapshot,
    is_pinned: bool,
    is_promoted: bool,
) -> Release | None:
    """None if the old one stays, which it never does while it holds a deleted user."""
    spec = old.spec if old else key.removeprefix("spec ")
    if old is not None:
        current = releases.load(old)
        if key.startswith("file "):
            snapshot = snapshot.on_top_of(Snapshot.of(current.data))
        erased = snapshot.erased.among(current.data.users.ids.cast(pl.String))
        if not erased and (
            is_pinned
            or old.since == snapshot.position
            or (is_promoted and check(spec, snapshot, current, old.since).outcome == "refused")
        ):
            return None
    model = zoo.model(spec).fit(snapshot.dataset())
    save_prepared(model, path := releases.new_file())
    now = snapshot.position
    return Release(file=path.name, spec=model.spec, position=now, since=now)
