"""`likemind.load`: a dataset from wherever it is kept."""

from typing import Any

from likemind.data.dataset import Dataset
from likemind.support.files import PathLike


def load(source: PathLike, **options: Any) -> Dataset:
    """Read a file, a folder, a public set's name, "demo" or an event store's URL."""
    raise NotImplementedError
