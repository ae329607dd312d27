import pytest

from likemind.store.store import EventStore
from tests.databases import postgres, store_url  # noqa: F401


@pytest.fixture
def store(store_url):  # noqa: F811
    with EventStore(store_url) as opened:
        yield opened
