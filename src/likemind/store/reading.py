"""A store as data for models."""

from likemind.data.dataset import Dataset
from likemind.store.snapshot import Snapshot
from likemind.store.store import EventStore


def read_snapshot(url: str) -> Snapshot:
    with EventStore(url, create=False) as store:
        return store.snapshot()


def read_dataset(url: str) -> Dataset:
    """Its name is the URL without the password."""
    with EventStore(url, create=False) as store:
        return Dataset.of(store.snapshot().dataset(), name=store.database.name)
