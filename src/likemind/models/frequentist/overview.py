"""A fitted mixture for people to read: its clusters, its table and the effect of context."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from likemind._core.arrays import Codes
from likemind.data.dataset import Dataset
from likemind.models.frequentist.mixture import Mixture
from likemind.neighbours.clustering.clusters import Description, Side, describe

_LONGEST_NAME = 24


def _labels(mixture: Mixture, data: Dataset, side: Side) -> tuple[Codes, int]:
    """Each one's main cluster, or -1 without a history, and the number of clusters."""
    memberships = (mixture.groups if side == "users" else mixture.categories)[:-1]
    active = data.has_history[:-1] if side == "users" else data.popularity > 0
    return np.where(active, memberships.argmax(axis=1), -1).astype(np.int32), memberships.shape[1]


def descriptions(mixture: Mixture, data: Dataset, side: Side) -> list[Description]:
    return describe(data, side, *_labels(mixture, data, side))


def items_like(category: Description) -> str:
    examples = " and ".join(category.favourites[:2])
    return f"items like {examples}" if examples else "items of this kind"


def summarise(mixture: Mixture, data: Dataset) -> dict[str, Any]:
    """Plain values. The cells show what each group's members did, not the model's own table,
    whose cells stand for pure types that nobody quite is.
    """
    rated = mixture.levels is not None
    users, height = _labels(mixture, data, "users")
    items, width = _labels(mixture, data, "items")
    groups = describe(data, "users", users, height)
    categories = describe(data, "items", items, width)
    pairs = data.ratings if rated else data.history.ones()
    places = users.repeat(pairs.lengths()) * width + items[pairs.indices]
    counts = np.bincount(places, minlength=height * width).reshape(height, width)
    sums = np.bincount(places, pairs.data, height * width).reshape(height, width)
    sizes = np.outer([each.size for each in groups], [each.size for each in categories])
    divisors = counts if rated else sizes
    named_groups, rows = _axis(groups, sums.sum(axis=1) / divisors.sum(axis=1).clip(1))
    named_categories, columns = _axis(categories, sums.sum(axis=0) / divisors.sum(axis=0).clip(1))
    cells = np.where(divisors > 0, sums / divisors.clip(1), np.array(None))
    return {
        "measure": "mean rating" if rated else "share of pairs chosen",
        "groups": named_groups,
        "categories": named_categories,
        "cells": cells[np.ix_(rows, columns)].tolist(),
        "counts": counts[np.ix_(rows, columns)].tolist(),
        "context": list(_context_effects(mixture, data)),
        "context_measure": "rating points above or below the same user and item without context"
        if rated
        else "share of choices that go to another category than without context",
    }


def _context_effects(mixture: Mixture, data: Dataset) -> Iterator[dict[str, Any]]:
    tables, expectation = mixture.tables, mixture.expectation_of(mixture.outcomes)
    weights = mixture.counts.sum(axis=-1)
    for situation, table in zip(tables.situations, tables.tables, strict=True):
        if data.rows.context is None or np.count_nonzero(situation >= 0) > 1:
            continue
        factor, value = int(situation.argmax()), int(situation.max())
        name, values = list(data.context.items())[factor]
        if mixture.levels is None:
            change = np.abs(table - tables.plain).sum(axis=-1) / 2
        else:
            change = (expectation(table) - expectation(tables.plain))[0]
        yield {
            "factor": name,
            "value": values[value],
            "rows": int(np.count_nonzero(data.rows.context[:, factor] == value)),
            "effect": float(np.average(change, weights=weights)),
        }


def _axis(
    described: list[Description], means: np.ndarray
) -> tuple[list[dict[str, Any]], list[int]]:
    """The clusters that have members, by falling mean, and their positions."""
    order = [int(each) for each in np.argsort(-means, kind="stable") if described[each].size]
    shown = enumerate((described[each] for each in order), 1)
    named = [{"name": _name(n, each), "size": each.size, "text": each.text} for n, each in shown]
    return named, order


def _name(number: int, description: Description) -> str:
    traits = [trait.replace(": about", "").rpartition(": ")[2] for trait in description.typical]
    name = f"{number} {', '.join(traits[:2] or description.favourites[:1])}".strip()
    if len(name) <= _LONGEST_NAME:
        return name
    return name[: _LONGEST_NAME - 1] + "\N{HORIZONTAL ELLIPSIS}"
