"""A fitted mixture for people to read: its clusters, its table and the effect of context."""

from typing import Any

import numpy as np

from likemind.clustering.description import Description, Side, describe
from likemind.data.dataset import Dataset
from likemind.models.frequencies.mixture import Mixture


def descriptions(mixture: Mixture, data: Dataset, side: Side) -> list[Description]:
    """Of each group or category, by those who have a history and belong to it most."""
    memberships = (mixture.groups if side == "users" else mixture.categories)[:-1]
    active = data.has_history[:-1] if side == "users" else data.popularity > 0
    labels = np.where(active, memberships.argmax(axis=1), -1).astype(np.int32)
    return describe(data, side, labels, memberships.shape[1])


def items_like(category: Description) -> str:
    examples = " and ".join(category.favourites[:2])
    return f"items like {examples}" if examples else "items of this kind"


def summarise(mixture: Mixture, data: Dataset) -> dict[str, Any]:
    """Plain values. Groups and categories come by their mean, without those that are no one's."""
    expectation, plain = mixture.weighing(mixture.outcomes), mixture.tables.plain
    cells = expectation(plain)[0]
    rated = mixture.levels is not None
    counts = mixture.counts.sum(axis=-1) if rated else mixture.counts[:, 0]
    groups, rows = _axis("Group", descriptions(mixture, data, "users"), cells.mean(axis=1))
    categories, columns = _axis(
        "Category", descriptions(mixture, data, "items"), cells.mean(axis=0)
    )
    effects = []
    for situation, table in zip(mixture.tables.situations, mixture.tables.tables, strict=True):
        if data.rows.context is None or np.count_nonzero(situation >= 0) > 1:
            continue
        factor, value = int(situation.argmax()), int(situation.max())
        name, values = list(data.context.items())[factor]
        if rated:
            effect = np.average(expectation(table)[0] - cells, weights=counts)
        else:
            effect = np.average(np.abs(table - plain).sum(axis=(1, 2)) / 2, weights=counts.sum(1))
        seen = int(np.count_nonzero(data.rows.context[:, factor] == value))
        effects.append(
            {"factor": name, "value": values[value], "rows": seen, "effect": float(effect)}
        )
    return {
        "measure": "mean rating" if rated else "share of pairs chosen",
        "groups": groups,
        "categories": categories,
        "cells": cells[np.ix_(rows, columns)].tolist(),
        "counts": counts[np.ix_(rows, columns)].round().astype(int).tolist(),
        "context": effects,
        "context_measure": "rating points above or below the same user and item without context"
        if rated
        else "share of choices that go to another category than without context",
    }


def _axis(
    kind: str, described: list[Description], means: np.ndarray
) -> tuple[list[dict[str, Any]], list[int]]:
    order = [int(each) for each in np.argsort(-means, kind="stable") if described[each].size]
    return [
        {"name": f"{kind} {number}", "size": described[each].size, "text": described[each].text}
        for number, each in enumerate(order, 1)
    ], order
