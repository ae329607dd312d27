"""What `blend` and `auto` share: weighing members, and answering as their sum."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Floats
from likemind._core.progress import steps
from likemind.data.dataset import Dataset
from likemind.ensembles.ranker.reasons import main_reason
from likemind.ensembles.scaling import DEPTH, blended, standard_scores
from likemind.ensembles.validation import Fits, Validation
from likemind.ensembles.weighing import (
    ListValidation,
    RatingValidation,
    Weights,
    joined,
    learn_weights,
    log_popularity,
)
from likemind.experiments.lineup import sample_of_users
from likemind.experiments.self_validation import SelfValidating
from likemind.kernels.lists.scores import Scores
from likemind.models import registry
from likemind.models.base import Model
from likemind.models.needs import RATINGS, Need
from likemind.models.state import SavedModel
from likemind.pipeline import Pipeline
from likemind.pipeline.queries import Pairs, Queries
from likemind.pipeline.results import Contribution
from likemind.pipeline.retrieval import retrievals
from likemind.pipeline.scorer import Retrieval, Stages, Tags, batch_size

MOST_ROWS_TO_CHOOSE_ON = 3_000_000


class Mix(NamedTuple):
    weights: dict[str, float]  # by spec
    extra: float  # as in `Weights`

    def in_order(self, specs: list[str]) -> Floats:
        return np.array([self.weights.get(spec, 0) for spec in specs], np.float32)


class Stack(SelfValidating):
    """Subclasses choose the members."""

    members: list[Model]
    rating_weights: Floats
    rating_intercept: float
    list_weights: Floats
    popularity_weight: float
    for_repeats: bool
    findings: list[str]
    scores_every_item: bool  # and not only the members' candidates, as first-release files do

    state_version = 2

    @classmethod
    def migrate(cls, saved: SavedModel) -> None:
        saved.state["scores_every_item"] = True

    def unmet_needs(self, data: Dataset) -> list[Need]:
        return [RATINGS] if self.settings.goal == "ratings" and not data.has_ratings else []

    def _validation_of(self, data: Dataset) -> tuple[Dataset, Validation]:
        """The rows to choose on, and their folds."""
        sample = sample_of_users(data, MOST_ROWS_TO_CHOOSE_ON, self.settings.seed)
        return sample, Validation(self.validation_folds(sample), is_sample=sample is not data)

    def _begin(self, validation: Validation) -> None:
        self.findings, self.scores_every_item = [], False
        self.for_repeats = validation.repeats if validation.folds else bool(self.settings.repeats)
        if validation.is_sample:
            self.findings.append(
                f"Models were compared on a random sample of the users, with about "
                f"{MOST_ROWS_TO_CHOOSE_ON:,} rows. The chosen ones then learned from all rows."
            )

    def _adopt(self, mixes: dict[str, Mix], fits: Fits) -> None:
        """Take these weights for "rating" and "list", and fit the members that count."""
        ratings, lists = (mixes.get(kind, Mix({}, 0.0)) for kind in ("rating", "list"))
        specs = list(ratings.weights | lists.weights)
        self.rating_weights, self.rating_intercept = ratings.in_order(specs), ratings.extra
        self.list_weights, self.popularity_weight = lists.in_order(specs), lists.extra
        self.members = [
            fits.fitted(registry.model(specs[place]), self.data)
            for place in steps("Fitting members", len(specs))
        ]

    def _weigh(self, kind: str, models: list[Model], validation: Validation) -> Mix:
        """Without folds, the first model is used alone."""
        folds = validation.usable(kind)
        if not folds or len(models) == 1:
            why = "" if folds else ": too few rows could be held out to compare models"
            self.findings.append(f"{kind.title()}s come from {models[0].spec} alone{why}.")
            return Mix({models[0].spec: 1.0}, 0.0)
        gather: Any = RatingValidation.gather if kind == "rating" else ListValidation.gather
        parts = [gather([validation.fitted(each, fold) for each in models], fold) for fold in folds]
        weights, alone = learn_weights(joined(parts), len(models))
        self.findings.append(_in_words(kind, models, weights, alone))
        weighted = zip(models, weights.members.tolist(), strict=True)
        return Mix({model.spec: weight for model, weight in weighted if weight}, weights.extra)

    def _counted(self, weights: Floats) -> list[tuple[Model, np.float32]]:
        weighted = zip(self.members, weights, strict=True)
        return [(model, weight) for model, weight in weighted if weight]

    def rate(self, queries: Queries, pairs: Pairs) -> Floats:
        ratings = np.full(len(pairs), self.rating_intercept, np.float32)
        answered = np.zeros(len(pairs), np.bool_)
        for member, weight in self._counted(self.rating_weights):
            estimates = Pipeline(member).ratings(queries, pairs)
            ratings += weight * estimates.ratings
            answered |= estimates.from_model
        return np.where(answered, ratings, np.float32(np.nan))

    @cached_property
    def _popularity_scores(self) -> Floats:
        return log_popularity(self.data) * np.float32(self.popularity_weight)

    @cached_property
    def _only_ranker(self) -> Model | None:
        rankers = self._counted(self.list_weights)
        return rankers[0][0] if len(rankers) == 1 and not self.popularity_weight else None

    def score(self, queries: Queries) -> Scores:
        if self._only_ranker is not None:
            return self._only_ranker.score(queries)
        if not self.list_weights.any():
            return super().score(queries)
        return self._rank(retrievals(self._rankers, queries), None)

    @property
    def _rankers(self) -> list[Model]:
        return [member for member, _ in self._counted(self.list_weights)]

    def _rank(self, found: Sequence[Retrieval], items: Codes | None) -> Floats:
        weights = self.list_weights[self.list_weights != 0]
        total, scored = blended(found, weights, items, self.for_repeats)
        total += self._popularity_scores if items is None else self._popularity_scores[items]
        total[~scored] = -np.inf
        return total

    @property
    def tags(self) -> Tags:
        tags = Tags(repeats=self.for_repeats)
        if (only := self._only_ranker) is not None:
            tags = tags._replace(batch_size=batch_size(only), stages=only.tags.stages)
            return tags._replace(across_users=only)
        if self.scores_every_item or not self._rankers:
            return tags
        # The same candidates as those on which the weights were learned.
        stages = Stages(self._rankers, DEPTH, self._rank, with_popular=True)
        tags = tags._replace(across_users=self.members[int(self.list_weights.argmax())])
        return tags._replace(batch_size=min(map(batch_size, self._rankers)), stages=stages)

    def contributions(self, query: Queries, item: int) -> list[Contribution]:
        if self._only_ranker is not None:
            return self._only_ranker.contributions(query, item)
        parts, items = [], np.array([[item]], np.int32)
        for member, weight in self._counted(self.list_weights):
            (found,) = retrievals([member], query)
            share = weight * standard_scores(found, items, self.for_repeats)[0, 0]
            scored = found.at(items)[0, 0] > -np.inf
            reason = main_reason(member, query, item) if scored else f"{member.name}: no opinion"
            parts.append(Contribution(reason, float(share)))
        if self.popularity_weight:
            parts.append(
                Contribution("an allowance for popularity", float(self._popularity_scores[item]))
            )
        return parts

    def related(self, item: int) -> Floats | None:
        weights = self.list_weights if self.list_weights.any() else self.rating_weights
        rows = (self.members[place].related(item) for place in np.argsort(-weights, kind="stable"))
        return next((row for row in rows if row is not None), None)

    @property
    def predicts_ratings(self) -> bool:
        return self.settings.goal != "lists"

    @property
    def notes(self) -> Sequence[str]:
        return self.findings

    def overview(self) -> dict[str, Any]:
        return {"notes": self.findings}


def _in_words(kind: str, models: Sequence[Model], weights: Weights, alone: Weights) -> str:
    metric = "RMSE" if kind == "rating" else "nDCG@10"
    best = models[int(alone.members.argmax())].spec
    if weights is alone:
        return (
            f"{kind.title()}s come from {best} alone, at {metric} {abs(alone.loss):.4f} on "
            "held-out rows. No blend did better."
        )
    shares = weights.members / weights.members.sum()
    order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
    mix = ", ".join(f"{shares[place]:.0%} {models[place].spec}" for place in order)
    return (
        f"{kind.title()}s blend {mix}. On the held-out rows that set these weights, {metric} is "
        f"{abs(weights.loss):.4f}, against {abs(alone.loss):.4f} for the best member, {best}."
    )
