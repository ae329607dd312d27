"""The usual ways to cut a dataset down before a comparison of top-N lists."""

from dataclasses import replace

import numpy as np

from likemind._core.arrays import Mask
from likemind._core.errors import LikemindError
from likemind._core.words import counted
from likemind.data.dataset import Dataset
from likemind.data.entities import Entities


def liked(data: Dataset, threshold: float) -> Dataset:
    """Ratings of `threshold` and up as events, without the others. Other events stay."""
    if data.rows.rating is None or not data.has_ratings:
        raise LikemindError("A rating threshold needs ratings, and the data has none.")
    low = data.rows.rating < np.float32(threshold)
    if low.all() or not np.isfinite(threshold):
        raise LikemindError(f"No rating reaches {threshold:g}: the highest is {data.scale[1]:g}.")
    kept = data.take(~low)
    note = (
        f"Ratings of {threshold:g} and up count as liked; "
        f"left out {counted(len(data) - len(kept), 'lower rating')}."
    )
    rows = replace(kept.rows, rating=None, inferred=None).sorted()
    notes = (*data.notes, note)
    return Dataset.of(kept, rows=rows, declared_scale=None, implicit=None, notes=notes)


def core(data: Dataset, k: int) -> Dataset:
    """The largest part in which each user has `k` items or more, and each item `k` users."""
    if k < 1:
        raise LikemindError(f"A core of {k} makes no sense. Give a number from 1 up.")
    user, item = data.history.entry_rows(), data.history.indices
    while True:
        users = np.bincount(user, minlength=len(data.users)) >= k
        items = np.bincount(item, minlength=len(data.items)) >= k
        if (enough := users[user] & items[item]).all():
            break
        user, item = user[enough], item[enough]
    if not len(user):
        raise LikemindError(f"Nothing is left in the {k}-core of the data. Try a smaller one.")
    inside = Dataset.of(data, users=_listing(data.users, users), items=_listing(data.items, items))
    kept = inside.take(users[data.rows.user] & items[data.rows.item])
    note = f"Kept the {k}-core; left out {counted(len(data) - len(kept), 'row')}."
    return Dataset.of(kept, notes=(*data.notes, note))


def _listing(entities: Entities, inside: Mask) -> Entities:
    """A catalogue must not bring back what the core leaves out."""
    return replace(entities, listed=entities.listed & inside)
