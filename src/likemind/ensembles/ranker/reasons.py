"""A group of features in words, for explanations."""

import numpy as np

from likemind.data.implicit import SECONDS_PER_DAY
from likemind.ensembles.ranker import features
from likemind.ensembles.ranker.kernels import PAIR_COLUMNS
from likemind.models.base import Model
from likemind.models.repeat.statistics import Clock
from likemind.pipeline.queries import Queries


def main_reason(member: Model, query: Queries, item: int) -> str:
    """The largest part of a member's score, with the member's name."""
    parts = member.contributions(query, item)
    strongest = max(parts, key=lambda part: part.contribution, default=None)
    return f"{strongest.reason} ({member.name})" if strongest else f"the score from {member.name}"


def reason(candidates: features.Candidates, group: str, item: int, amount: float) -> str:
    """Why `group` adds `amount` to the item's score in a batch of one query."""
    stage, data = candidates.stage, candidates.stage.data
    for member in stage.members:
        if member.spec == group:
            if amount < 0:
                return f"other items suit the history better ({member.name})"
            return main_reason(member, candidates.queries, item)
    match group:
        case features.SEQUENCES:
            last = data.items.titles[int(candidates.last_items[0, 0])]
            return f"what others chose after {last}, in similar histories"
        case features.LIKENESS:
            own = candidates.queries.sequences.items[::-1]
            own = own[own != item]
            cosines = next(iter(stage.contents.values())).between(own, np.array([item], np.int32))
            if amount < 0 or not (cosines > 0).any():
                return "how its description compares with the history's"
            return f"it is like {data.items.titles[int(own[cosines.argmax()])]}"
        case features.OWN:
            return _own_use(candidates, item)
        case features.SALES:
            share = stage.statistics.sales(np.array([[item]], np.int32), candidates.queries.time)
            times = float(np.exp(share["share of the last 21 days"][0, 0]))
            return f"its recent sales, {times:.1f} times those of the average item"
        case features.ITEM:
            return f"the item itself, chosen by {data.popularity[item]:,.0f} users"
        case features.USER:
            return "how much and how lately the user was active"
    return "how well it suits the context"


def _own_use(candidates: features.Candidates, item: int) -> str:
    entries = np.flatnonzero(candidates.queries.history.indices == item)
    if not len(entries):
        return "the user has not had it before"
    if candidates.stage.data.rows.time is None:
        return "the user has had it before"
    pair = dict(zip(PAIR_COLUMNS, candidates.pairs[entries[0]].tolist(), strict=True))
    slot = candidates.stage.statistics.slot
    in_words, visits = Clock(slot, SECONDS_PER_DAY / slot).in_words, int(pair["visits"])
    ago = in_words(pair["days since last"] + float(candidates.slots_away[0, 0]))
    if visits == 1:
        return f"the user had it once, {ago} ago"
    gap = in_words((pair["days since first"] - pair["days since last"]) / (visits - 1))
    return f"the user had it on {visits:,} visits, about {gap} apart, last {ago} ago"
