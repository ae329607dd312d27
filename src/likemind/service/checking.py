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
from likemind.models.base import Model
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


def measure(spec: str, snapshot: Snapshot) -> Verdict:
    """Fit `spec` without the latest events, and judge it on them."""
    if (held_out := _hold_out(snapshot, 0)) is None:
        return Verdict(True, "Too few events to measure it on.")
    quality = _quality(spec, held_out[0])[1]
    return Verdict(True, f"nDCG@10 is {quality.new:.4f} on the latest events.", quality)


def check(spec: str, snapshot: Snapshot, current: Model, since: int) -> Verdict:
    """Fit `spec` without the latest events past `since`, and compare it with `current` on them.

    The current model gets the events between the two as histories, as it does when it serves.
    """
    if (held_out := _hold_out(snapshot, since)) is None:
        return _uncompared(spec, snapshot, current)
    fold, shown = held_out
    old = _measured(current, Fold(current.data, fold.test, fold.judging, shown), fit=False)
    if np.count_nonzero(old.weights) < _FEWEST_USERS:
        return _uncompared(spec, snapshot, current)
    new, quality = _quality(spec, fold)
    quality.current = old.value
    gap = paired_test(new, old)
    worse = gap.value < 0 and gap.p_value < _ONE_STANDARD_ERROR
    figures = f"nDCG@10 {new.value:.4f} against {old.value:.4f}, over {quality.users:,} users."
    return Verdict(not worse, f"{'Worse' if worse else 'No worse'}: {figures}", quality)


def _hold_out(snapshot: Snapshot, since: int) -> tuple[Fold, Dataset] | None:
    """A fold that tests the latest events past `since`, and the other events past it.

    None if it would test too few users.
    """
    # Imported rows without times came in the order of their users, so those are shuffled.
    unseen = snapshot.events.filter(pl.col("position") > since)
    unseen = unseen.sort("time", pl.col("position").hash())
    held_out = min(len(unseen) // 2, int(len(snapshot.events) * _MOST_HELD_OUT))
    shown, latest = unseen.head(len(unseen) - held_out), unseen.tail(held_out)
    if latest["user"].n_unique() < _FEWEST_USERS:
        return None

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
    return (fold, part(shown)) if _users_in(fold) >= _FEWEST_USERS else None


def _users_in(fold: Fold) -> int:
    return len(np.unique(fold.list_test.owners))


def _quality(spec: str, fold: Fold) -> tuple[Pooled, Quality]:
    new, popular = (_measured(registry.model(each), fold, fit=True) for each in (spec, "popular"))
    return new, Quality(users=_users_in(fold), new=new.value, current=None, popular=popular.value)


def _measured(model: Model, fold: Fold, fit: bool) -> Pooled:
    found = evaluate(model, fold, [_METRIC], fit).measurements.values()
    return pool(parse_metric(_METRIC), [(fold.users, each) for each in found], len(fold.test.users))


def _uncompared(spec: str, snapshot: Snapshot, current: Model) -> Verdict:
    """The same settings on more data are trusted. Other settings must prove themselves."""
    if current.spec != spec:
        return Verdict(False, "Too few new events to compare other settings with the current ones.")
    reason = "Too few new events to compare on. Its settings are unchanged."
    return Verdict(True, reason, measure(spec, snapshot).quality)
