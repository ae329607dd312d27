"""`likemind restore`."""

from likemind._core.errors import LikemindError
from likemind._core.words import counted
from likemind.cli.output import printable
from likemind.cli.serve import DEFAULT_STORE, StoreAddress


def run(backup: str, /, *, store: StoreAddress = DEFAULT_STORE) -> None:
    """Replace an event store with its backup. An SQLite store's files move to a new folder.

    Args:
        backup: The backup's file or URL.
    """
    from likemind.store.opening import database_at
    from likemind.store.reading import read_snapshot
    from likemind.store.store import EventStore

    snapshot = read_snapshot(backup)
    if folder := database_at(store, create=True).set_aside():
        print(f"Moved the old store to {printable(folder)}.")
    with EventStore(store) as target:
        if target.position():
            raise LikemindError(f"{target.database.name} has data. Restore into an empty database.")
        print(f"Restored {counted(target.add(snapshot).events, 'event')}.")
