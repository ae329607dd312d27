"""Whether a retrained model is fit to replace the live one."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from likemind.data.dataset import Dataset
from likemind.evaluation.evaluate import evaluate
from likemind.evaluation.fold import Fold
from likemind.evaluation.metrics import parse_metric
from likemind.evaluation.protocol import choose_protocol
from likemind.evaluation.significance import Pooled, paired_test, pool
from likemind.models import registry
from likemind.models.model import Model
from likemind.service.releases import Quality
from likemind.store.snapshot import Snapshot

_METRIC = "ndcg@10"
_MOST_HELD_OUT = 0.1  # of all events
_FEWEST_USERS, _MOST_USERS = 10, 5000
_ONE_STANDARD_ERROR = 0.32  # as a two-sided p-value


class Verdict(NamedTuple):
    passed: bool
    reason: str
    quality: Quality | None = None


def check(spec: str, snapshot: Snapshot, current: Model | None, since: int) -> Verdict:
    """Fit `spec` without the latest events past `since`, and compare it with `current` on them.

    The current model gets the events between the two as histories, as it does when it serves.
    """
    # Imported rows without times came in the order of their users, so those are shuffled.
    unseen = snapshot.events.filter(pl.col("position") > since)
    unseen = unseen.sort("time", pl.col("position").hash())
    held_out = min(len(unseen) // 2, int(len(snapshot.events) * _MOST_HELD_OUT))
    shown, latest = unseen.head(len(unseen) - held_out), unseen.tail(held_out)
    if latest["user"].n_unique() < _FEWEST_USERS:
        return _uncompared(spec, current)

    earlier = snapshot.events.join(latest, "position", "anti", maintain_order="left")
    train = replace(snapshot, events=earlier).dataset()
    plain = replace(snapshot, options=snapshot.options | {"implicit": None})
    recent = replace(plain, events=unseen).dataset()

    def part(events: pl.DataFrame) -> Dataset:
        rows = recent.recode(replace(plain, events=events).dataset())
        return Dataset.of(recent, rows=rows.sorted())

    test = part(latest)
    judging = choose_protocol(train, test=test, test_users=_MOST_USERS).judging
    fold = Fold(train, test, judging)
    if (users := len(np.unique(fold.list_test.owners))) < _FEWEST_USERS:
        return _uncompared(spec, current)
    new, popular = (_measured(registry.model(each), fold, True) for each in (spec, "popular"))
    quality = Quality(users=users, new=new.value, current=None, popular=popular.value)
    if current is None:
        return Verdict(True, f"nDCG@10 is {new.value:.4f} on the latest events.", quality)

    old = _measured(current, Fold(current.data, test, judging, part(shown)), False)
    if np.count_nonzero(old.weights) < _FEWEST_USERS:
        return _uncompared(spec, current)
    quality.current = old.value
    gap = paired_test(new, old)
    worse = gap.value < 0 and gap.p_value < _ONE_STANDARD_ERROR
    figures = f"nDCG@10 {new.value:.4f} against {old.value:.4f}, over {users:,} users."
    return Verdict(not worse, f"{'Worse' if worse else 'No worse'}: {figures}", quality)


def _measured(model: Model, fold: Fold, fit: bool) -> Pooled:
    found = evaluate(model, fold, [_METRIC], fit).measurements.values()
    return pool(parse_metric(_METRIC), [(fold.users, each) for each in found], len(fold.test.users))


def _uncompared(spec: str, current: Model | None) -> Verdict:
    """The same settings on more data are trusted. Other settings must prove themselves."""
    if current is None or current.spec == spec:
        return Verdict(True, "Too few new events to compare on. Its settings are unchanged.")
    return Verdict(False, "Too few new events to compare other settings with the current ones.")
