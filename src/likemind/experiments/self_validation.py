"""Models that hold out part of their training data, to make choices on it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from likemind._core.errors import LikemindError
from likemind._core.settings import Settings, setting
from likemind.data.dataset import Dataset
from likemind.evaluation.fold import Fold, Relevance
from likemind.evaluation.metrics import Metric, by_ranking, parse_metric
from likemind.evaluation.protocol import Protocol, choose_protocol, is_ordered_log, repeat_share
from likemind.models.base import Model

_ROWS_FOR_ONE_FOLD, _MOST_FOLDS = 60_000, 5
_MOST_JUDGED_USERS = 10_000


class ValidationSettings(Settings):
    goal: Literal["both", "ratings", "lists"] = setting("both", "What the model is for.")
    split: str | None = setting(
        None,
        "How training rows are held out. By default as the benchmark does, or else the latest "
        "rows of a log and random ones of other data.",
    )
    repeats: bool | None = setting(
        None, "Whether lists are for buying again. By default, if users often come back to items."
    )
    seed: int = setting(0, "Picks the held-out rows and the trials.", ge=0)


class SelfValidating(Model):
    settings: ValidationSettings

    def __init__(self, /, **settings: object) -> None:
        super().__init__(**settings)
        self._protocol: Protocol | None = None
        self._validation: Fold | None = None
        self._both_kinds = True
        self._metrics = [parse_metric("rmse"), parse_metric("ndcg@10")]

    def follow(
        self,
        protocol: Protocol,
        metrics: Sequence[Metric],
        validation: Fold | None = None,
        both_kinds: bool = False,
    ) -> None:
        """Validate as a benchmark will test, and on its `validation` fold if it has one.

        With `both_kinds`, the benchmark asks for lists with repeats and for lists without.
        """
        self._both_kinds = both_kinds
        self._protocol, self._metrics, self._validation = protocol, list(metrics), validation

    def goals(self, data: Dataset) -> dict[str, Metric]:
        """The metric to improve for "rating", for "list" or for each."""
        unwanted = {"ratings": "list", "lists": "rating"}.get(self.settings.goal)
        return {
            kind: metrics[0]
            for kind, metrics in by_ranking(self._metrics).items()
            if kind != unwanted and (kind == "list" or data.has_ratings)
        }

    def validation_protocol(self, data: Dataset) -> tuple[Dataset, Protocol]:
        """The data without given folds, and how to hold out rows inside it."""
        # Given folds are for testing, and say nothing of how the model will be used.
        if data.rows.fold is not None:
            data = Dataset.of(data, rows=replace(data.rows, fold=None))
        if self.settings.split:
            inner = choose_protocol(data, self.settings.split, seed=self.settings.seed)
        else:
            inner = (self._protocol or _usual_protocol(data)).inside(data)
            inner = replace(inner, split=inner.split and inner.split.reseeded(self.settings.seed))
        return data, Protocol(inner.split, self._relevance(inner))

    def given_validation(self, data: Dataset) -> Fold | None:
        """A benchmark's own validation rows, which are to choose on and never to learn from."""
        own = self._validation
        if own is None or own.train is not data or self.settings.split:
            return None
        return replace(own, relevance=self._relevance(Protocol(None, own.relevance)))

    def validation_folds(self, data: Dataset) -> list[Fold]:
        """Several for small data, so that choices do not follow noise. None for too few rows."""
        if own := self.given_validation(data):
            return [own]
        try:
            data, inner = self.validation_protocol(data)
            if self.settings.split:
                return list(inner.folds(data))
            assert inner.split is not None
            draws = min(max(_ROWS_FOR_ONE_FOLD // len(data), 1), _MOST_FOLDS)
            seed = self.settings.seed
            splits = dict.fromkeys(inner.split.reseeded(seed + draw) for draw in range(draws))
            return [Protocol(split, inner.relevance).fold(data) for split in splits]
        except LikemindError:
            if self.settings.split:
                raise
            return []

    def _relevance(self, protocol: Protocol) -> Relevance:
        """That of the benchmark, if there is one."""
        relevance, repeats = (self._protocol or protocol).relevance, self.settings.repeats
        return replace(
            relevance,
            repeats=relevance.repeats if repeats is None else repeats,
            test_users=min(relevance.test_users or _MOST_JUDGED_USERS, _MOST_JUDGED_USERS),
            seed=self.settings.seed,
        )


def _usual_protocol(data: Dataset) -> Protocol:
    rows = data.rows
    has_visits = data.event_types or rows.basket is not None or rows.session is not None
    is_log = has_visits or is_ordered_log(data) or repeat_share(data)
    return choose_protocol(data, None if is_log and len(data) > 1 else "holdout:by=row")
