"""Whether a retrained model is fit to replace the live one."""

from dataclasses import replace
from typing import NamedTuple

import polars as pl

from likemind import zoo
from likemind.data.bots import find_bots
from likemind.data.dataset import Dataset
from likemind.evaluation.evaluate import evaluate
from likemind.evaluation.fold import Fold
from likemind.evaluation.metrics import parse_metric
from likemind.evaluation.protocol import choose_protocol
from likemind.evaluation.significance import Pooled, paired_test, pool
from likemind.models.base import Model
from likemind.service.releases import Outcome, Quality
from likemind.store.snapshot import Snapshot

_METRIC = "ndcg@10"
_MOST_HELD_OUT = 0.1  # of all events
_FEWEST_USERS, _MOST_USERS = 10, 5000
_ONE_STANDARD_ERROR = 0.32  # as a two-sided p-value
_TOO_FEW = f"Fewer than {_FEWEST_USERS} users have a relevant item among the"


class Verdict(NamedTuple):
    outcome: Outcome
    reason: str
    quality: Quality | None = None


def measure(spec: str, snapshot: Snapshot, current: Model) -> Verdict:
    """Fit `spec` without the latest events, and judge it on them."""
    if (held_out := _hold_out(snapshot, 0, current)) is None:
        return Verdict("measured", f"{_TOO_FEW} latest events, so there is no figure.")
    quality = _quality(spec, held_out[0])[1]
    return Verdict("measured", f"nDCG@10 is {quality.new:.4f} on the latest events.", quality)


def check(spec: str, snapshot: Snapshot, current: Model, since: int) -> Verdict:
    """Fit `spec` without the latest events past `since`, and compare it with `current` on them."""
    if (held_out := _hold_out(snapshot, since, current)) is None:
        # The same settings on more data are trusted. Other settings must prove themselves.
        if current.spec != spec:
            return Verdict("refused", f"{_TOO_FEW} new events, so other settings are not trusted.")
        reason = f"{_TOO_FEW} new events. Released unchecked, as the settings are unchanged."
        return Verdict("released", reason, measure(spec, snapshot, current).quality)
    fold, earlier = held_out  # the live model gets `earlier` as histories, as when it serves
    old = _measured(current, replace(fold, train=current.data, fold_in=earlier), fit=False)
    new, quality = _quality(spec, fold)
    quality.current, gap = old.value, paired_test(new, old)
    figures = f"nDCG@10 {new.value:.4f} against {old.value:.4f}, over {quality.users:,} users."
    if gap.value < 0 and gap.p_value < _ONE_STANDARD_ERROR:
        return Verdict("refused", f"Worse: {figures}", quality)
    words = "No worse" if gap.value >= 0 else "Within one standard error"
    return Verdict("released", f"{words}: {figures}", quality)


def _hold_out(snapshot: Snapshot, since: int, current: Model) -> tuple[Fold, Dataset | None] | None:
    """A fold that tests the latest events past `since`, and the rest past it; None if too small."""
    data = snapshot.dataset()
    bots = data.users.ids.gather(find_bots(data)).cast(pl.String)
    events = snapshot.events.filter(~pl.col("user").is_in(bots.implode()))
    # Imported rows without times came in the order of their users, so those are shuffled.
    unseen = events.filter(pl.col("position") > since).sort("time", pl.col("position").hash())
    plain = replace(snapshot, options=snapshot.options | {"implicit": None})

    def part(rows: pl.DataFrame) -> Dataset:
        return Dataset.of(
            recent, rows=recent.recode(replace(plain, events=rows).dataset()).sorted()
        )

    # If a few busy users fill the usual share, more is held out: at most all that is new.
    usual = max(min(len(unseen) // 2, int(len(events) * _MOST_HELD_OUT)), 1)
    most = len(unseen) if len(unseen) < len(events) else len(unseen) // 2
    for size in dict.fromkeys([usual, min(2 * usual, most), min(4 * usual, most), most]):
        shown, latest = unseen.head(len(unseen) - size), unseen.tail(size)
        if latest["user"].n_unique() < _FEWEST_USERS:
            continue
        earlier = snapshot.events.join(latest, "position", "anti", maintain_order="left")
        recent = replace(plain, events=unseen).dataset()
        train, test = replace(snapshot, events=earlier).dataset(), part(latest)
        # What counts as liked comes from the live model's scale, which no new rating can stretch.
        liked = choose_protocol(current.data, test=test, repeats=False).relevance.threshold
        protocol = choose_protocol(train, test=test, threshold=liked, test_users=_MOST_USERS)
        if (fold := Fold(train, test, protocol.relevance)).listed_users >= _FEWEST_USERS:
            return fold, part(shown) if len(shown) else None
    return None


def _quality(spec: str, fold: Fold) -> tuple[Pooled, Quality]:
    new, popular = (_measured(zoo.model(each), fold, fit=True) for each in (spec, "popular"))
    return new, Quality(users=fold.listed_users, new=new.value, current=None, popular=popular.value)


def _measured(model: Model, fold: Fold, fit: bool) -> Pooled:
    found = evaluate(model, fold, [_METRIC], fit).measurements.values()
    return pool(parse_metric(_METRIC), [(fold.users, each) for each in found], len(fold.test.users))
