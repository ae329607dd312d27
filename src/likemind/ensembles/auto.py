"""The model with no settings to choose.

1. It holds out part of the training data: the latest rows of a log, or else random ones.
2. It tries the models that the data can feed and that suit its size, for ratings and for lists.
3. It tunes the best two of each kind on the held-out rows, unless they learn their own settings.
4. It blends them as `blend` does, and for lists sets a `ranker` against that blend.
5. It fits the members that count again on all the rows.

Where a ranker can learn from the past, only its few members are tried for lists, and none is tuned.
On more than 3 million rows it compares models on a sample of the users, and by default tunes none.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from likemind._core.errors import LikemindError
from likemind._core.pool import thread_count
from likemind._core.progress import notice
from likemind._core.settings import setting
from likemind.data.dataset import Dataset
from likemind.data.implicit import SECONDS_PER_DAY
from likemind.ensembles.blend import Blend
from likemind.ensembles.ranker.model import Ranker, RankerSettings, Training, default_members
from likemind.ensembles.ranker.replays import Replays, affordable_periods, fold_judging
from likemind.ensembles.search import MOST_TRIALS, ModelSearch
from likemind.ensembles.stack import Mix, Stack
from likemind.ensembles.validation import Validation, value_on
from likemind.evaluation.evaluate import evaluate
from likemind.evaluation.fold import Fold
from likemind.evaluation.metrics import Metric
from likemind.experiments.lineup import TOO_SLOW, auto_candidates, default_lineup
from likemind.experiments.self_validation import ValidationSettings
from likemind.models import registry
from likemind.models.base import Model
from likemind.models.selection import DataSize
from likemind.pipeline.scorer import Tags

_HALF_LIVES_IN_SPAN = 6
_FEWEST_ROWS_FOR_RANKER, _SEARCHED_MEMBERS = 30_000, 3
_FEWEST_NEW_USERS = 100  # to judge a fallback by them alone
# A transformer has paid for its minutes only on long histories over few items.
_NEURAL_ROWS, _NEURAL_ROWS_PER_ITEM = 300_000, 50
_RANKER_SECONDS, _TUNING_IN_SEARCHES, _SECONDS_WORTH_TELLING = 15, 2, 8  # for the estimate


class AutoSettings(ValidationSettings):
    trials: int | None = setting(
        None,
        f"The budget: the settings tried for each tuned model. By default {MOST_TRIALS}, fewer on "
        "large data or beside a ranker, and none for lists where a ranker can learn from the past.",
        ge=0,
    )
    seconds: float | None = setting(
        None,
        "Stop trying models and settings after this long, and finish. The result then depends "
        "on the machine's speed.",
        gt=0,
    )
    ranker: bool | None = setting(
        None, f"Whether to try a ranker. By default, from {_FEWEST_ROWS_FOR_RANKER:,} rows."
    )
    neural: bool | None = setting(
        None,
        "Whether sasrec joins the ranker under the split last or sessions. By default, if PyTorch "
        "is installed and the data is large and dense.",
    )


class Auto(Stack):
    """Looks at the data, then picks, tunes, blends and ranks the models that suit it.

    Example:
        >>> model = lm.Auto(goal="lists", seconds=0.01).fit(lm.load("demo:rows=2000"))
        >>> len(model.recommend(["u1"], n=3))
        3
    """

    name = "auto"
    settings: AutoSettings
    fallback: Model | None = None  # recent popularity, where it beat that of all time
    discovery: Model | None = None  # for lists of new items, where its own may repeat

    def learn(self, data: Dataset) -> None:
        self._deadline = time.monotonic() + (self.settings.seconds or math.inf)
        sample, validation = self._validation_of(data)
        validation.drafts = True
        replays = self._replays(sample, validation)
        is_free = self._both_kinds and self.settings.repeats is None
        both = is_free and validation.repeats and "list" in self.goals(data)
        if self._protocol is None:
            self._announce(sample, replays, both)
        self.discovery = None
        self._choose(data, validation, replays)
        if both:
            other = Auto(**self.settings.given() | {"goal": "lists", "repeats": False})
            other._data, other._deadline, self.discovery = data, self._deadline, other
            other._protocol, other._metrics = self._protocol, self._metrics
            folds = [fold_judging(fold, False) for fold in validation.folds]
            other._choose(
                data, replace(validation, folds=folds), replays and replays.judging(False)
            )
            self.findings += [f"For new items only: {note}" for note in other.findings[1:]]

    def _choose(self, data: Dataset, validation: Validation, replays: Replays | None) -> None:
        self._begin(validation)
        self.findings.insert(0, _data_in_words(data, self.for_repeats))
        mixes, seed, self.fallback = {}, self.settings.seed, None
        for kind, goal in self.goals(data).items():
            own = replays if kind == "list" else None
            judged = replace(validation, folds=[own.judge]) if own and own.ahead else validation
            models = self._candidates(data, kind, judged, own)
            if folds := judged.usable(kind):
                # A ranker's time comes out of the tuning.
                most = MOST_TRIALS if own is None else 0 if own.ahead else MOST_TRIALS // 2
                budget = self._deadline, self.settings.trials, most, seed
                models = ModelSearch(judged, folds, goal, *budget, self.findings).run(models)
            mixes[kind] = self._weigh(kind, models, judged)
            if own and folds and time.monotonic() < self._deadline:
                members = self._ranker_members(own, models, mixes[kind])
                training = Training(members, own, validation.fits, RankerSettings(seed=seed))
                if self._ranker_wins(data, training, mixes[kind], goal, validation.is_sample):
                    mixes[kind] = Mix({Ranker.name: 1.0}, 0.0)
            if kind == "list" and folds:
                self.fallback = self._recent_popularity(data, folds[0], goal)
        self._adopt(mixes, validation.fits)
        validation.fits.pop((Ranker.name, data), None)

    def _replays(self, data: Dataset, validation: Validation) -> Replays | None:
        """What a ranker would learn from and be judged on, or None where none is to be tried."""
        wanted = self.settings.ranker
        wanted = len(data) >= _FEWEST_ROWS_FOR_RANKER if wanted is None else wanted
        if not wanted or "list" not in self.goals(data) or not validation.usable("list"):
            return None
        given = self.given_validation(data)
        try:
            inside, protocol = self.validation_protocol(data)
            periods = affordable_periods(default_members(data, protocol.split), data)
            first = None if given else validation.folds[-1 if protocol.count(inside) > 1 else 0]
            return Replays.of(inside, protocol, periods, first).with_judge(given)
        except LikemindError:
            return None

    def _candidates(
        self, data: Dataset, kind: str, validation: Validation, replays: Replays | None
    ) -> list[Model]:
        _, left_out = default_lineup(data, [self.goals(data)[kind]], 1, self.for_repeats)
        if validation.is_sample:
            left_out["user-knn"] = TOO_SLOW  # to serve, since each answer searches all users
        specs = auto_candidates(kind, data, _half_life(data, validation.folds))
        models = list(map(registry.model, specs))
        members = self._usual_members(replays) if replays and replays.ahead else []
        if members and not self.settings.trials:
            models = [model for model in models if _rivals_a_ranker(model)]
        if slow := {m.name: None for m in models if left_out.get(m.name) == TOO_SLOW}:
            self.findings.append(f"Left out as slow on this data: {', '.join(slow)}.")
        models = [*(model for model in models if model.name not in left_out), *members]
        return list({model.spec: model for model in models}.values())

    def _usual_members(self, replays: Replays) -> list[Model]:
        data, neural = replays.folds[0].train, self.settings.neural
        members, sasrec = default_members(data, replays.split), registry.model("sasrec")
        if neural is None:
            items = int(np.count_nonzero(data.popularity))
            pays = len(data) >= max(_NEURAL_ROWS, _NEURAL_ROWS_PER_ITEM * items)
            is_named = bool(self.settings.split or self._protocol)
            neural = bool(pays and is_named and not sasrec.unmet_needs(data))
        return [*members, sasrec] if neural and replays.by_step else members

    def _ranker_members(self, replays: Replays, fitted: list[Model], mix: Mix) -> list[Model]:
        """The usual ones where it looks ahead, and those that weigh most in the blend."""
        usual = {model.spec for model in self._usual_members(replays)} if replays.ahead else set()
        personal = [m for m in fitted if m.selection is None or not m.selection.baseline]
        personal.sort(key=lambda model: -mix.weights.get(model.spec, 0))
        best = [m.spec for m in personal if not replays.ahead or m.spec in mix.weights]
        chosen = usual.union(best[:_SEARCHED_MEMBERS]) - {"recurrent"}
        return [model for model in fitted if model.spec in chosen] or fitted[:1]

    def _ranker_wins(
        self, data: Dataset, training: Training, mix: Mix, goal: Metric, is_sample: bool
    ) -> bool:
        """If it does, the ranker of all the data is among the fits."""
        judge, by_period = training.replays.judge, training.replays.judges_by_period
        try:
            stage = training.second_stage(on_trial=by_period)
        except LikemindError as error:
            self.findings.append(f"Left out the ranker: {error}")
            return False
        if stage is None:
            self.findings.append("Left out the ranker: too few lists could be replayed.")
            return False
        ranked = value_on(training.ranker(judge.train, stage), judge, goal)
        validation = Validation([judge], is_sample, training.fits)
        if len(mix.weights) == 1 and not mix.extra:
            blended = validation.value(registry.model(*mix.weights), judge, goal)
        else:
            blend = Blend(repeats=self.for_repeats)
            blend._data = judge.train
            blend._begin(validation)
            blend._adopt({"list": mix}, training.fits)
            blended = value_on(blend, judge, goal)
        wins = ranked > blended if goal.higher_is_better else ranked < blended
        self.findings.append(
            f"On held-out lists that it did not learn from, a ranker reaches {goal.name} "
            f"{ranked:.4f}, against {blended:.4f}, and is {'kept' if wins else 'dropped'}."
        )
        if not wins:
            return False
        if is_sample:  # trees that learned a sample's counts and scores would misread all rows'
            specs = tuple(model.spec for model in training.models)
            ranker = Ranker(models=specs, repeats=self.for_repeats, split=self.settings.split)
            ranker._protocol = self._protocol
            ranker.fit(data)
        else:
            ranker = training.ranker(data, training.second_stage() if by_period else stage)
        training.fits[Ranker.name, data] = ranker
        self.findings += ranker.notes
        return True

    def _recent_popularity(self, data: Dataset, fold: Fold, goal: Metric) -> Model | None:
        """The best popularity for the new users of `fold`, unless it is that of all time."""
        if (longest := _half_life(data, [fold])) is None:
            return None
        new = fold.activity == 0
        judged = new if new[fold.list_test.owners].sum() >= _FEWEST_NEW_USERS else slice(None)

        def loss(spec: str) -> float:
            value, totals, _ = evaluate(registry.model(spec), fold, [goal]).measurements[goal.name]
            value = value if totals is None else float(totals[judged].sum())
            return -value if goal.higher_is_better else value

        recent = [f"popular:half_life={longest / 4**step:.3g}" for step in range(3)]
        if (best := min(["popular", *recent], key=loss)) == "popular":
            return None
        self.findings.append(f"New users get {best}, which beat popularity over all time.")
        return registry.model(best).fit(data)

    def _announce(self, data: Dataset, replays: Replays | None, both: bool) -> None:
        """Say how long it will take, from the models' own estimates of their cost."""
        size, seconds = DataSize.of(data), 0.0
        slow = default_lineup(data, list(self.goals(data).values()), 1)[1]
        for kind in self.goals(data):
            if kind == "list" and replays and replays.ahead:
                models, rounds = self._usual_members(replays), 1 + replays.training_sets
            else:
                models = [registry.model(spec) for spec in auto_candidates(kind, data)]
                models, rounds = [m for m in models if m.name not in slow], _TUNING_IN_SEARCHES
            seconds += rounds * sum(m.selection.seconds(size) for m in models if m.selection)
        if replays:
            seconds += _RANKER_SECONDS * (1 + both) * min(len(data) / 200_000, 1.5)
        seconds = min(seconds / thread_count() ** 0.5, self.settings.seconds or math.inf)
        if seconds >= _SECONDS_WORTH_TELLING:
            about = (
                f"{round(seconds, -1):.0f} seconds"
                if seconds < 90
                else f"{seconds / 60:.0f} minutes"
            )
            notice(f"Choosing a model takes roughly {about} on this data.")

    def for_lists(self, repeats: bool) -> Model:
        """The fitted model behind one kind of list, to explain or inspect it.

        Args:
            repeats: Whether the lists may hold the user's own items.

        Returns:
            This model, or the one that it chose apart for lists of new items.

        Example:
            >>> model = lm.Auto(goal="lists", seconds=0.01).fit(lm.load("demo:rows=2000"))
            >>> model.for_lists(repeats=False).tags.repeats
            False
        """
        return self if repeats or self.discovery is None else self.discovery

    @property
    def tags(self) -> Tags:
        fallback = None if self.fallback is None else self.fallback._common_ranking
        return super().tags._replace(fallback_ranking=fallback, other_lists=self.discovery)

    @property
    def _default_placement(self) -> tuple[str | None, bool | None]:
        is_first_release = self.scores_every_item
        return (None, None) if is_first_release else ("for-you", self.settings.repeats)

    def overview(self) -> dict[str, Any]:
        rankers = [member for member in self.members if isinstance(member, Ranker)]
        return (rankers[0].overview() if rankers else {}) | super().overview()


def _rivals_a_ranker(model: Model) -> bool:
    """Baselines, models of repeats and plug-ins. The others are weaker than its members."""
    selection, is_plug_in = model.selection, type(model) not in registry.FAMILIES
    return is_plug_in or bool(selection and (selection.baseline or selection.repeats_only))


def _half_life(data: Dataset, folds: Sequence[Fold]) -> float | None:
    """The one to try, in days, where validation looks ahead in time."""
    if data.rows.time is None or not folds or not _looks_ahead(folds[0]):
        return None
    return (data.end_time - data.start_time) / SECONDS_PER_DAY / _HALF_LIVES_IN_SPAN or None


def _looks_ahead(fold: Fold) -> bool:
    times = fold.test.rows.time
    return fold.timed or (times is not None and times.min() >= fold.train.end_time)


def _data_in_words(data: Dataset, repeats: bool) -> str:
    extras = {
        "time": data.rows.time is not None,
        "context": data.context,
        "user attributes": data.users.attributes.width,
        "item attributes": data.items.attributes.width,
    }
    present = ", ".join(name for name, has in extras.items() if has)
    lists = (
        "Users come back to items, so lists may repeat them"
        if repeats
        else "Lists are of new items"
    )
    return f"The data is {len(data):,} {data.kind}{present and f', with {present}'}. {lists}."
