"""A few users' histories beside their lists."""

from typing import Any, NamedTuple

from likemind.experiments.results import Results
from likemind.report.leaderboards import leaders

Rows = list[dict[str, Any]]

_FAMILIES_SHOWN = 2


class Sample(NamedTuple):
    activity: int
    history: Rows
    lists: dict[str, Rows]


def samples(results: Results) -> list[Sample]:
    """The lists of the two best families, and of the best baseline to compare them with."""
    ranking = next((ranking for ranking in results.rankings if ranking.kind == "list"), None)
    if ranking is None:
        return []
    models = [row["model"] for row in leaders(ranking, _FAMILIES_SHOWN)]
    histories = results.sample_histories.rows_by_key("user", named=True)
    lists = results.sample_lists.rows_by_key(["user", "model"], named=True)
    found = []
    for user in results.sample_lists["user"].unique(maintain_order=True):
        history = histories.get(user, [])
        shown = {model: lists[user, model] for model in models if (user, model) in lists}
        found.append(Sample(history[0]["activity"] if history else 0, history, shown))
    return found
