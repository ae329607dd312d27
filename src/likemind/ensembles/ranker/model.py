"""The `ranker` model: learning from replays, answering, and explaining."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from likemind._core.arrays import Codes, Floats
from likemind._core.errors import LikemindError
from likemind._core.progress import steps
from likemind._core.settings import setting
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.data.implicit import SECONDS_PER_DAY
from likemind.ensembles.ranker.features import POOL, Candidates, Feature, FirstStage
from likemind.ensembles.ranker.reasons import reason
from likemind.ensembles.ranker.replays import (
    MOST_LISTS,
    Replays,
    affordable_periods,
    examples_of,
    is_by_step,
)
from likemind.ensembles.ranker.statistics import ItemStatistics, slot_seconds
from likemind.ensembles.ranker.trees import Examples, Trees
from likemind.ensembles.validation import Fits
from likemind.evaluation.splits import Split
from likemind.evaluation.temporal import Rolling, Time
from likemind.experiments.self_validation import SelfValidating, ValidationSettings
from likemind.kernels.lists.scores import Scores
from likemind.models import registry
from likemind.models.base import Model
from likemind.models.needs import Need
from likemind.models.selection import DataSize
from likemind.pipeline.queries import Queries
from likemind.pipeline.results import Contribution
from likemind.pipeline.scorer import Retrieval, Stages, Tags

_FEWEST_LISTS = 50  # that have a hit among their candidates
_MOST_TREES, _HITS_PER_TREE = 150, 40
_LISTS_FOR_SHARES = 50
_HALF_LIVES_IN_SPAN = 12  # chosen on the validation periods of a shop
_LARGEST_EASE = 5000  # users or items, whichever are fewer
_BATCH, _WIDEST_TABLE = 128, 256


class RankerSettings(ValidationSettings):
    models: tuple[str, ...] | None = setting(
        None,
        "The members, as in ease+(item-knn:k=20). By default, a few that suit the data.",
        min_length=1,
    )
    trees: int | None = setting(
        None, f"The number of trees. By default {_MOST_TREES}, or fewer on little data.", ge=0
    )
    lists: int = setting(
        MOST_LISTS, "About the most lists to replay. Fewer are quicker to learn from.", ge=100
    )


@dataclass(frozen=True, eq=False)
class SecondStage:
    """What was learned from the replays. It can rank for any fit of the same members."""

    trees: Trees
    features: list[Feature]
    shares: dict[str, float]  # by group of features: how far it moves scores within a list
    lists: int


@dataclass(frozen=True, eq=False)
class Training:
    """The making of rankers for one set of members and replays."""

    models: list[Model]
    replays: Replays
    fits: Fits
    settings: RankerSettings

    @property
    def repeats(self) -> bool:
        return self.replays.folds[0].relevance.repeats

    @cached_property
    def slot(self) -> float:
        return slot_seconds(self.replays.folds[0].train)

    def first_stage(self, data: Dataset) -> FirstStage:
        how = self.slot, self.repeats, self.replays.by_step
        return first_stage(self.models, data, self.fits, *how)

    @cached_property
    def features(self) -> list[Feature]:
        return self.first_stage(self.replays.folds[0].train).feature_names()

    @cached_property
    def examples(self) -> list[Examples]:
        """By fold."""
        folds, seed = self.replays.folds, self.settings.seed
        self.fits.spread(self.models, [fold.train for fold in folds])
        lists = sum(len(fold.list_test.queries) for fold in folds), self.settings.lists
        return [
            examples_of(self.first_stage(fold.train), fold, self.features, *lists, seed + place)
            for place in steps("Replaying the past", len(folds))
            for fold in [folds[place]]
        ]

    def second_stage(self, on_trial: bool = False) -> SecondStage | None:
        """None with too few hits to learn from. One `on_trial` does without the latest period."""
        examples, features = Examples.joined(self.examples[on_trial:]), self.features
        if (lists := len(examples.sizes)) < _FEWEST_LISTS:
            return None
        count = self.settings.trees
        if count is None:
            count = min(int(np.count_nonzero(examples.gains)) // _HITS_PER_TREE, _MOST_TREES)
            count //= 3 if on_trial else 1  # the first third brings most of the gain
        trees = Trees.fit(examples, count, self.settings.seed)
        sample = examples.thinned(_LISTS_FOR_SHARES / lists)
        shares = {} if on_trial else _shares(trees, features, sample)
        return SecondStage(trees, features, shares, lists)

    def ranker(self, data: Dataset, stage: SecondStage | None) -> "Ranker":
        """A fitted ranker, whose members have learned from `data`."""
        ranker = Ranker(repeats=self.repeats)
        ranker._data = data
        ranker._assemble(self.first_stage(data), stage)
        return ranker


def first_stage(
    models: list[Model], data: Dataset, fits: Fits, slot: float, repeats: bool, by_step: bool
) -> FirstStage:
    fits.spread(models, [data])
    statistics = fits.shared((slot, data), lambda: ItemStatistics(data, slot))
    return FirstStage([fits.fitted(model, data) for model in models], statistics, repeats, by_step)


def default_members(data: Dataset, split: Split | None) -> list[Model]:
    """Quick ones, since each is fitted for every replay. The trees make up for their tuning."""
    is_small = DataSize.of(data).dense * 1e6 <= _LARGEST_EASE
    specs = ["ease" if is_small else "rp3beta", "ials"]
    if isinstance(split, Time | Rolling) and (span := data.end_time - data.start_time):
        specs[1] += f":half_life={span / SECONDS_PER_DAY / _HALF_LIVES_IN_SPAN:.2g}"
    if is_by_step(split, data):  # there, factors added nothing on large catalogues
        specs = ["next-item", "next-item:decay=8", *specs[: 1 + is_small]]
    return list(map(registry.model, specs))


class Ranker(SelfValidating):
    """Boosted trees that order other models' candidates, learned by replaying the past.

    s(u, i) = w . f(u, i) + the sum over trees of their value for f(u, i)

    f holds the members' scores, ranks and shares of their best; u's own use of i and its repeat
    cycle; i's popularity, trend and age; its likeness to u's last items; u's activity; and the
    context. w and the trees minimise the softmax loss of held-out choices among 100 candidates,
    with members that were fitted without them. The members are then fitted again on all the rows.

    Example:
        >>> model = lm.Ranker(models=("item-knn",), trees=5).fit(lm.load("demo:rows=5000"))
        >>> len(model.recommend(["u1"], n=3))
        3
    """

    name = "ranker"
    settings: RankerSettings
    members: list[Model]
    second_stage: SecondStage | None  # with too little to learn from, the first member answers
    slot: float
    for_repeats: bool
    by_step: bool

    def __init__(self, /, **settings: object) -> None:
        super().__init__(**settings)
        self._named()  # a misspelt member is refused at once

    def _named(self) -> list[Model]:
        return list({m.spec: m for m in map(registry.model, self.settings.models or ())}.values())

    def unmet_needs(self, data: Dataset) -> list[Need]:
        return list(dict.fromkeys(need for m in self._named() for need in m.unmet_needs(data)))

    def learn(self, data: Dataset) -> None:
        try:
            inside, protocol = self.validation_protocol(data)
            models = self._named() or default_members(data, protocol.split)
            periods = affordable_periods(models, data)
            replays = Replays.of(inside, protocol, periods, most_lists=self.settings.lists)
        except LikemindError:
            if self.settings.split:
                raise
            first = (self._named() or default_members(data, None))[0].fit(data)
            statistics = ItemStatistics(data, slot_seconds(data))
            self._assemble(
                FirstStage([first], statistics, bool(self.settings.repeats), False), None
            )
            return
        training = Training(models, replays, Fits(), self.settings)
        stage = training.second_stage()
        slot, repeats, by_step = training.slot, training.repeats, replays.by_step
        del training, replays  # the folds are as large as the data
        self._assemble(first_stage(models, data, Fits(), slot, repeats, by_step), stage)

    def _assemble(self, first: FirstStage, second: SecondStage | None) -> None:
        self.members, self.second_stage = list(first.members), second
        self.slot, self.for_repeats = first.statistics.slot, first.repeats
        self.by_step, vars(self)["_first_stage"] = first.by_step, first

    @cached_property
    def _first_stage(self) -> FirstStage:
        statistics = ItemStatistics(self.data, self.slot)
        return FirstStage(self.members, statistics, self.for_repeats, self.by_step)

    def _prepare(self) -> None:
        super()._prepare()
        _ = self._warm

    @cached_property
    def _warm(self) -> bool:
        """One list builds the indexes, which threads and requests would otherwise race to build."""
        if self.second_stage is not None:
            self.score(Queries(self.data, self.data.interest.user[:1]))
        return True

    @property
    def tags(self) -> Tags:
        if self.second_stage is None:
            return self.members[0].tags._replace(repeats=self.for_repeats)
        stages = Stages([self._first_stage], POOL, self._rank)
        return Tags(_BATCH, repeats=self.for_repeats, stages=stages, across_users=self.members[0])

    def _rank(self, found: Sequence[Retrieval], items: Codes | None) -> Floats:
        candidates, stage = found[0].scores, self.second_stage
        assert isinstance(candidates, Candidates)
        assert stage is not None
        if items is None:
            items = np.indices(candidates.shape, np.int32)[1]
        scores = np.empty(items.shape, np.float32)
        for first in range(0, items.shape[1], _WIDEST_TABLE):
            block = slice(first, first + _WIDEST_TABLE)
            table = candidates.features(items[:, block], stage.features)
            scores[:, block] = stage.trees.predict(table.reshape(len(table), -1)).reshape(
                table.shape[1:]
            )
        scores[candidates.queries.history.lengths() == 0] = -np.inf
        return scores

    def score(self, queries: Queries) -> Scores:
        """The candidates alone. The pipeline ranks through `tags.stages`, which honours filters."""
        if self.second_stage is None:
            return self.members[0].score(queries)
        candidates = self._first_stage.score(queries)
        items = np.sort(candidates.pool(), axis=1)
        scores, real = self._rank([Retrieval(queries, candidates)], items), items >= 0
        rows = np.nonzero(real)[0].astype(np.int32)
        return Sparse.from_sorted(rows, items[real], scores[real], candidates.shape)

    def contributions(self, query: Queries, item: int) -> list[Contribution]:
        if (stage := self.second_stage) is None:
            return self.members[0].contributions(query, item)
        candidates = self._first_stage.score(query)
        values = candidates.features(np.array([[item]], np.int32), stage.features)[:, 0].T
        parts = _by_group(stage.trees.contributions(values), stage.features)
        return [
            Contribution(reason(candidates, group, item, float(part[0])), float(part[0]))
            for group, part in parts.items()
            if part[0]
        ]

    def related(self, item: int) -> Floats | None:
        rows = (member.related(item) for member in self.members)
        return next((row for row in rows if row is not None), None)

    @property
    def notes(self) -> Sequence[str]:
        specs = ", ".join(member.spec for member in self.members)
        if (stage := self.second_stage) is None:
            return [f"Lists come from {self.members[0].spec} alone: too few rows to replay."]
        return [
            f"{len(stage.trees.nodes.left)} trees rank the candidates of {specs}. They learned "
            f"from {len(stage.features)} features of {stage.lists:,} replayed lists."
        ]

    def overview(self) -> dict[str, Any]:
        if self.second_stage is None:
            return {"notes": self.notes}
        shares = sorted(self.second_stage.shares.items(), key=lambda each: -each[1])
        return {"notes": self.notes, "signals": [{"name": n, "share": s} for n, s in shares]}


def _by_group(parts: np.ndarray, features: list[Feature]) -> dict[str, np.ndarray]:
    groups = np.array([group for group, _ in features])
    return {str(group): parts[:, groups == group].sum(axis=1) for group in dict.fromkeys(groups)}


def _shares(trees: Trees, features: list[Feature], sample: Examples) -> dict[str, float]:
    """Each group's mean distance from its own mean in the list, as a share of all groups'."""
    lists, sizes = np.arange(len(sample.sizes)).repeat(sample.sizes), {}
    for group, part in _by_group(trees.contributions(sample.features), features).items():
        sizes[group] = np.abs(part - (np.bincount(lists, part) / sample.sizes)[lists]).mean()
    return {group: float(size / (sum(sizes.values()) or 1)) for group, size in sizes.items()}
