"""What runs when no model is named: all that the data can feed in good time, on enough of it."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from likemind.data.dataset import Dataset
from likemind.evaluation.metrics import Metric
from likemind.models import registry
from likemind.models.selection import MOST_TEST_USERS as MOST_TEST_USERS
from likemind.models.selection import DataSize, Selection

MOST_ROWS = 10_000_000
TOO_SLOW = "Slow on data of this size, and so run only when named (-m)."
# What one model may cost over all folds, in seconds of one core. Large data earns more.
_ALLOWANCE, _ALLOWANCE_PER_MILLION_ROWS = 60, 2


def _selections() -> dict[str, Selection]:
    """Of the models that declare one, plug-ins too. A subclass does not inherit its parent's."""
    found = {}
    for name in registry.model_names():
        try:
            found[name] = vars(registry.model_class(name)).get("selection")
        except Exception as error:  # a plug-in that nobody asked for must not stop the run
            warnings.warn(f"The plug-in {name!r} cannot be loaded: {error}", stacklevel=2)
    return {name: selection for name, selection in found.items() if selection}


def default_lineup(
    data: Dataset, metrics: Sequence[Metric], folds: int, repeats: bool = True
) -> tuple[list[str], dict[str, str]]:
    """The names of the models to run beside the baselines, and why each other one is left out."""
    size = DataSize.of(data)
    allowance = max(_ALLOWANCE, _ALLOWANCE_PER_MILLION_ROWS * size.rows)
    chosen, left_out = [], {}
    for name, selection in _selections().items():
        if selection.baseline:
            continue
        model = registry.model(name)
        if not model.predicts_ratings and not any(metric.k for metric in metrics):
            left_out[name] = "No metric of lists was asked for."
        elif needs := model.unmet_needs(data):
            left_out[name] = f"The data has no {needs[0].name}."
        elif selection.repeats_only and not repeats:
            left_out[name] = "Repeats are not judged (--repeats)."
        elif selection.seconds(size) * folds > allowance:
            left_out[name] = TOO_SLOW
        else:
            chosen.append(name)
    return chosen, left_out


def auto_candidates(task: str, data: Dataset, half_life: float | None = None) -> list[str]:
    """The specs that `auto` may try: the baseline, the models from the cheapest, their variants."""
    size = DataSize.of(data)
    suited = {
        name: selection
        for name, selection in _selections().items()
        if task in selection.tasks and (task == "list" or registry.model(name).predicts_ratings)
    }
    names = sorted(suited, key=lambda name: (not suited[name].baseline, suited[name].seconds(size)))
    variants = [f"{name}:{each}" for name in names for each in suited[name].variants(data)]
    recent = [name for name in names if half_life and task == "list" and suited[name].recency]
    return names + variants + [f"{name}:half_life={half_life:.3g}" for name in recent]


def sample_of_users(data: Dataset, rows: int, seed: int) -> Dataset:
    """Random users with all that they did, which makes about `rows` rows, or else all the data."""
    sizes = np.diff(data.user_starts)
    active = np.flatnonzero(sizes)
    count = max(round(len(active) * rows / len(data)), 1)
    if count >= len(active):
        return data
    chosen = np.zeros(len(sizes), np.bool_)
    chosen[np.random.default_rng(seed).permutation(active)[:count]] = True
    # A table of users would otherwise keep the others in.
    users = replace(data.users, listed=data.users.listed & chosen)
    return Dataset.of(data, users=users).take(chosen.repeat(sizes))
