"""A stack of models (Wolpert 1992; Breiman 1996), weighted on held-out training rows.

r(u, i) = c + the sum over models m of a(m) * r_m(u, i), by least squares with no a below 0
s(u, i) = d * log(1 + users of i) + the sum over m of b(m) * z_m(u, i)

z_m is m's score, rescaled for each user so that their top 20 items average 1 and the 50th is 0.
b and d come from a softmax regression of the held-out choices, with no b below 0. If one model
alone does as well on the held-out rows, it gets all the weight. The members that count are then
fitted again on all the rows.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from likemind.data.dataset import Dataset
from likemind.ensembles.stacking import (
    ListEvidence,
    RatingEvidence,
    Weights,
    learn_weights,
    log_popularity,
    standard_scores,
)
from likemind.evaluation.fold import Fold
from likemind.experiments.self_validation import SelfValidating, ValidationSettings
from likemind.experiments.tuning import variant
from likemind.kernels.arrays import Floats
from likemind.kernels.sparse import Sparse
from likemind.models import registry
from likemind.models.answers import Part
from likemind.models.engine import score_table
from likemind.models.model import Model
from likemind.models.needs import RATINGS, Need
from likemind.models.queries import Pairs, Queries
from likemind.support.progress import Progress
from likemind.support.settings import setting

Lineup = dict[str, list[Model]]  # the members for "rating" and for "list"


class Stack(SelfValidating):
    """Subclasses choose the members."""

    members: list[Model]
    rating_weights: Floats
    rating_intercept: float
    list_weights: Floats
    popularity_weight: float
    for_repeats: bool
    findings: list[str]

    def lineup(self, data: Dataset, folds: Sequence[Fold]) -> Lineup:
        """Untrained models. Without folds, the first of each kind is used alone."""
        raise NotImplementedError

    def unmet_needs(self, data: Dataset) -> list[Need]:
        return [RATINGS] if self.settings.goal == "ratings" and not data.has_ratings else []

    def learn(self, data: Dataset) -> None:
        folds, self.findings = self.validation_folds(data), []
        self.for_repeats = folds[0].judging.repeats if folds else bool(self.settings.repeats)
        chosen: dict[str, dict[str, float]] = {"rating": {}, "list": {}}
        extras = dict.fromkeys(chosen, 0.0)
        untrained: dict[str, Model] = {}
        for kind, models in self.lineup(data, folds).items():
            weights = self._weigh(kind, models, folds)
            extras[kind] = weights.extra
            for model, weight in zip(models, weights.members, strict=True):
                if weight > 0:
                    chosen[kind][model.spec], untrained[model.spec] = float(weight), model
        del folds
        self.rating_weights, self.list_weights = (
            np.array([chosen[kind].get(spec, 0) for spec in untrained], np.float32)
            for kind in chosen
        )
        self.rating_intercept, self.popularity_weight = extras.values()
        self.members = _fitted(list(untrained.values()), data)

    def _weigh(self, kind: str, models: list[Model], folds: Sequence[Fold]) -> Weights:
        folds = usable_folds(kind, folds)
        if not folds or len(models) == 1:
            why = "" if folds else ": too few rows could be held out to compare models"
            self.findings.append(f"{kind.title()}s come from {models[0].spec} alone{why}.")
            return Weights(np.eye(len(models), dtype=np.float32)[0], 0.0, np.nan)
        evidence: Any = RatingEvidence if kind == "rating" else ListEvidence
        parts = [evidence.gather(self.fitted_on(fold, models), fold) for fold in folds]
        joined = evidence(*map(np.concatenate, zip(*parts, strict=True)))
        weights, alone = learn_weights(joined, len(models))
        self.findings.append(_in_words(kind, models, weights, alone))
        return weights

    def fitted_on(self, fold: Fold, models: Sequence[Model]) -> list[Model]:
        return _fitted(models, fold.train)

    def _counted(self, weights: Floats) -> list[tuple[Model, np.float32]]:
        return [
            (model, weight) for model, weight in zip(self.members, weights, strict=True) if weight
        ]

    def rate(self, queries: Queries, pairs: Pairs) -> Floats:
        ratings = np.full(len(pairs), self.rating_intercept, np.float32)
        answered = np.zeros(len(pairs), np.bool_)
        for member, weight in self._counted(self.rating_weights):
            estimates = member.estimates(queries, pairs)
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

    def score(self, queries: Queries) -> Floats | Sparse:
        if self._only_ranker is not None:
            return self._only_ranker.score(queries)
        if not self.list_weights.any():
            return super().score(queries)
        total = np.tile(self._popularity_scores, (len(queries), 1))
        for member, weight in self._counted(self.list_weights):
            total += weight * standard_scores(member, queries, self.for_repeats)[0]
        return total

    def contributions(self, query: Queries, item: int) -> list[Part]:
        if self._only_ranker is not None:
            return self._only_ranker.contributions(query, item)
        parts = []
        for member, weight in self._counted(self.list_weights):
            amount = weight * standard_scores(member, query, self.for_repeats)[0][0, item]
            parts.append(Part(_main_reason(member, query, item), float(amount)))
        if self.popularity_weight:
            parts.append(Part("an allowance for popularity", float(self._popularity_scores[item])))
        return parts

    def related(self, item: int) -> Floats | None:
        weights = self.list_weights if self.list_weights.any() else self.rating_weights
        rows = (self.members[place].related(item) for place in np.argsort(-weights, kind="stable"))
        return next((row for row in rows if row is not None), None)

    @property
    def predicts_ratings(self) -> bool:
        return self.settings.goal != "lists"

    @property
    def recommends_repeats(self) -> bool:
        return self.for_repeats

    @property
    def notes(self) -> Sequence[str]:
        return self.findings

    def overview(self) -> dict[str, Any]:
        return {"notes": self.findings}


class BlendSettings(ValidationSettings):
    models: tuple[str, ...] = setting(
        ("ease", "ials", "item-knn", "user-knn"),
        "The specs to blend, as in ease+(item-knn:k=20).",
        min_length=1,
    )


class Blend(Stack):
    """Any models, weighted by how well they predict held-out training data."""

    name = "blend"
    settings: BlendSettings

    def __init__(self, /, **settings: object) -> None:
        super().__init__(**settings)
        self._models()  # a misspelt member is refused at once

    def _models(self) -> list[Model]:
        return [registry.model(spec) for spec in dict.fromkeys(self.settings.models)]

    def unmet_needs(self, data: Dataset) -> list[Need]:
        needs = (need for model in self._models() for need in model.unmet_needs(data))
        return super().unmet_needs(data) or list(dict.fromkeys(needs))

    @property
    def predicts_ratings(self) -> bool:
        return super().predicts_ratings and any(model.predicts_ratings for model in self._models())

    def lineup(self, data: Dataset, folds: Sequence[Fold]) -> Lineup:
        lineup = {"rating": [each for each in self._models() if each.predicts_ratings]}
        lineup["list"] = self._models()
        wanted = [kind for kind in self.goals(data) if lineup[kind]]
        return {kind: lineup[kind] for kind in wanted or ["list"]}


def usable_folds(kind: str, folds: Sequence[Fold]) -> list[Fold]:
    if kind == "list":
        return [fold for fold in folds if len(fold.list_test.queries)]
    return [fold for fold in folds if fold.train.has_ratings and len(fold.rating_test.ratings)]


def _fitted(models: Sequence[Model], data: Dataset) -> list[Model]:
    fitted = []
    with Progress("Fitting members", len(models)) as progress:
        for model in models:
            progress.advance(0, f"Fitting {model.name}")
            fitted.append(variant(model).fit(data))
            progress.advance()
    return fitted


def _main_reason(member: Model, query: Queries, item: int) -> str:
    if not score_table(member, query)[0, item] > -np.inf:
        return f"{member.name}: no opinion"
    parts = member.contributions(query, item)
    strongest = max(parts, key=lambda part: part.contribution, default=None)
    return f"{strongest.reason} ({member.name})" if strongest else f"the score from {member.name}"


def _in_words(kind: str, models: Sequence[Model], weights: Weights, alone: Weights) -> str:
    metric, best = (
        "RMSE" if kind == "rating" else "nDCG@10",
        models[int(alone.members.argmax())].spec,
    )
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
