"""The rules, the groups and users' profiles, as tables and as a page."""

from functools import partial
from typing import Any

import polars as pl

from likemind.data.dataset import Dataset
from likemind.neighbours.groups import Groups
from likemind.profiles.extractor import Interests, ProfileExtractor
from likemind.profiles.rules import plain_number
from likemind.report.page import render
from likemind.report.plots import Chart, Estimate, bar_plot
from likemind.report.tables import Table

MOST_USERS, LATEST_INTERACTIONS = 5000, 10
_MEANING = (
    "rules expect them to go on to choose it much more often than users in general do or, with a "
    "file of labels, to be labelled so"
)
QUALITY_NOTE = (
    "Group counts the users whom upe2 puts there: each joins only their likeliest interests. "
    "Precision, recall and accuracy are measured on the held-out labelled users. Base rate is the "
    "precision of calling everyone interested, and Majority the accuracy of the commoner answer."
)


def group_table(extractor: ProfileExtractor, found: Interests, groups: Groups) -> pl.DataFrame:
    qualities = [rule_set.quality for rule_set in extractor.rule_sets]
    return pl.DataFrame(
        {
            "Category": extractor.categories,
            "Interested": found.interested.sum(axis=0),
            "Group": groups.members[:, :-1].sum(axis=0),
            "Rules": [len(rule_set.rules.rules) for rule_set in extractor.rule_sets],
            "Held out": [each.held_out for each in qualities],
            "Precision": [each.precision for each in qualities],
            "Recall": [each.recall for each in qualities],
            "Base rate": [each.base_rate for each in qualities],
            "Accuracy": [each.accuracy for each in qualities],
            "Majority": [each.majority_accuracy for each in qualities],
        }
    )


def headline(data: Dataset, found: Interests) -> str:
    counts = found.interested[data.has_history[:-1]].sum(axis=1)
    return (
        f"Of {len(counts):,} users, {(counts == 1).sum():,} have one category of interest, "
        f"{(counts > 1).sum():,} have several and {(counts == 0).sum():,} have none."
    )


def profiles_page(
    data: Dataset, extractor: ProfileExtractor, found: Interests, table: pl.DataFrame, named: Any
) -> str:
    """The page can look up the `named` users, and the first `MOST_USERS`."""
    first = data.users.ids.head(MOST_USERS).cast(pl.String)
    users = list(dict.fromkeys([*map(str, named), *first]))
    sizes = table.select("Category", "Interested").sort("Interested", descending=True)
    bars = [Estimate(*row) for row in sizes.iter_rows()]
    draw = partial(bar_plot, bars, "Interested users", "{:,.0f}")
    return render(
        "profiles.html",
        name=data.name,
        headline=headline(data, found),
        notes=extractor.notes,
        meaning=_MEANING,
        figure=Chart("sizes", "Users with each interest", draw) if bars else None,
        table=Table.of("groups", "", table, [QUALITY_NOTE]),
        rule_sets=extractor.rule_sets,
        profiles=profiles_in_words(data, extractor, users),
        total_users=len(data.users),
    )


def profiles_in_words(
    data: Dataset, extractor: ProfileExtractor, users: Any
) -> list[tuple[str, list[tuple[str, list[str]]]]]:
    """Each user's id, and the lines under each heading of their profile."""
    titles, shown = dict(zip(data.items.ids, data.items.titles, strict=True)), []
    for profile in extractor.profiles(data, users, LATEST_INTERACTIONS):
        sections = {
            "Interests": [
                f"{each.category} ({each.probability:.0%}), by {each.rule}"
                for each in profile.interests
            ],
            "Attributes": [f"{name}: {_value(each)}" for name, each in profile.attributes.items()],
            "Latest interactions": [
                _event(each, titles[each["item"]]) for each in profile.interactions
            ],
        }
        shown.append(
            (str(profile.user), [(name, lines or ["none"]) for name, lines in sections.items()])
        )
    return shown


def _value(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return plain_number(value) if isinstance(value, float) else str(value)


def _event(interaction: dict[str, Any], title: str) -> str:
    details = [interaction.get("event"), interaction.get("time", "")[:10]]
    if "rating" in interaction:
        details[0] = f"rated {interaction['rating']:g}"
    return f"{title} ({', '.join(filter(None, details))})" if any(details) else title
