"""`likemind delete`."""

from likemind._core.errors import LikemindError
from likemind._core.words import counted
from likemind.cli.serve import DEFAULT_STORE, StoreAddress


def run(
    *, event: str | None = None, user: str | None = None, store: StoreAddress = DEFAULT_STORE
) -> None:
    """Delete an event or a user from an event store. No retry or import brings them back.

    Args:
        event: The event's id, which `likemind export --user USER` shows.
        user: The user whose events and attributes are deleted.
    """
    from likemind.store.store import EventStore

    if (event is None) == (user is None):
        raise LikemindError("Give either --event or --user.")
    with EventStore(store, create=False) as opened:
        count = opened.erase(str(user)) if event is None else opened.delete_event(event)
    if event is not None and not count:
        raise LikemindError(f"The store has no event with the id {event!r}.")
    print(f"Deleted {counted(count, 'event')}.")
