"""The Profile Extractor (Degemmis et al. 2004, section 3.2): a PART rule set for each category.

The rules learn from some labelled users, and then classify everyone by their behaviour.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from likemind._core.arrays import Codes, Doubles, Floats, Mask
from likemind._core.errors import LikemindError
from likemind._core.pool import map_chunks
from likemind._core.settings import Range, Settings, setting
from likemind._core.sparse import row_starts
from likemind._core.words import listed
from likemind.data.categories import item_categories
from likemind.data.dataset import Dataset
from likemind.data.histories import Histories
from likemind.data.ids import as_ids
from likemind.data.interactions import Interactions
from likemind.profiles.behaviour import Behaviour, categories_by_use
from likemind.profiles.documents import Interest, Profile, present, transactions
from likemind.profiles.labels import UNLABELLED, Examples, derived_examples, read_labels
from likemind.profiles.rules import Column, Rule, RuleList, learn_rules

CLASSES = "not interested", "interested"
_HELD_OUT_EVERY = 4
_USERS_PER_LEAF_ROW = 40
_FEATURES_PER_CHUNK = 1 << 18
_PROFILES_AT_ONCE = 1000


class ProfileSettings(Settings):
    labels: str | None = setting(
        None, "An expert's file of users' interests. By default, later behaviour gives the labels."
    )
    lift: float = setting(
        1.2,
        "Without a file, interest means odds of choosing a category this many times everyone's.",
        gt=0,
        search=Range(1.05, 3.0, log=True),
    )
    sample: int = setting(5000, "Without a file, the most users to learn rules from.", ge=1)
    min_leaf: int | None = setting(
        None, "PART's smallest leaf. By default 2.5% of the labelled users, and at least 2.", ge=1
    )
    confidence: float = setting(0.25, "PART's confidence: lower values prune more.", gt=0, le=0.5)
    most_categories: int = setting(
        100, "Without a file, only so many of the most chosen categories get rules.", ge=1
    )
    validated: bool = setting(
        True, "Whether rules must beat the majority answer on held-out users to assign interests."
    )
    seed: int = setting(0, "Chooses the sampled and the held-out users.", ge=0, lt=2**63)


class Quality(NamedTuple):
    """Of a rule set, on the labelled users that it did not learn from. None where undefined."""

    held_out: int
    precision: float | None
    recall: float | None
    accuracy: float | None
    majority_accuracy: float | None  # of always giving the commoner class
    base_rate: float | None  # the precision of calling everyone interested


@dataclass(frozen=True)
class RuleSet:
    category: str
    rules: RuleList
    quality: Quality
    trusted: bool = True  # if not, it assigns no interest

    def reason(self, rule: int, features: Doubles | None = None) -> str:
        """Why a user to whom this rule applies has their class, with their own `features`."""
        names = [column.name for column in self.rules.columns]
        own = None if features is None else dict(zip(names, features, strict=True))
        *passed, fired = self.rules.rules[: rule + 1]
        why = fired.describe(own) or " and ".join(each.describe(own, met=False) for each in passed)
        return f"rule {rule + 1}: {why or 'it holds for everyone'}"


class Interests(NamedTuple):
    """Users x categories."""

    interested: Mask
    probabilities: Floats
    rules: Codes  # the one that fired


@dataclass(frozen=True, eq=False)
class ProfileExtractor:
    behaviour: Behaviour
    rule_sets: tuple[RuleSet, ...]  # one for each of the categories
    notes: tuple[str, ...]

    @staticmethod
    def learn(
        data: Dataset, settings: ProfileSettings | None = None, labels: Any = None
    ) -> "ProfileExtractor":
        """`labels` is a table that stands in for the expert's file."""
        settings = settings or ProfileSettings()
        if data.items.category_column is None:
            raise LikemindError(
                "Profiles need item categories, and the data has none. Add a table of items with "
                "--items FILE, and name its column with --column category=NAME."
            )
        behaviour, examples, notes = _examples(
            data, settings, settings.labels if labels is None else labels
        )

        def learn_one(place: int, _: int) -> RuleSet:
            name = behaviour.categories[place]
            features, answers = examples.features[place], examples.labels[place]
            return _rule_set(name, behaviour.columns(name), features, answers, settings)

        count = len(behaviour.categories)
        rule_sets = map_chunks(learn_one, count, 1, "Learning rules") if count else []
        notes += _notes(rule_sets, examples)
        return ProfileExtractor(behaviour, tuple(rule_sets), tuple(notes))

    @property
    def categories(self) -> tuple[str, ...]:
        return self.behaviour.categories

    def for_items_of(self, data: Dataset) -> "ProfileExtractor":
        """The same rules, for data with other items."""
        of_items = item_categories(data.items, self.categories)
        return replace(self, behaviour=replace(self.behaviour, of_items=of_items))

    def classify(
        self, data: Dataset, rows: Interactions | None = None, count: int = 1
    ) -> Interests:
        """Every user of `data`, or else users 0 to `count - 1` from their rows of interest."""
        rows, count = (data.interest, len(data.users)) if rows is None else (rows, count)
        shape = count, len(self.rule_sets)
        found = Interests(
            np.zeros(shape, bool), np.zeros(shape, np.float32), np.zeros(shape, np.int32)
        )

        def fill(start: int, stop: int) -> None:
            block = rows.take(slice(*np.searchsorted(rows.user, np.array([start, stop], np.int32))))
            block = replace(block, user=block.user - np.int32(start))
            features = self.behaviour.features(data, block, stop - start)
            for place, rule_set in enumerate(self.rule_sets):
                if not rule_set.trusted:
                    continue
                predicted = rule_set.rules.apply(features[place])
                found.interested[start:stop, place] = predicted.classes
                found.probabilities[start:stop, place] = predicted.probabilities[:, 1]
                found.rules[start:stop, place] = predicted.rules
            # Rules describe behaviour, and say nothing of a user who has shown none.
            inactive = start + np.flatnonzero(np.bincount(block.user, minlength=stop - start) == 0)
            found.interested[inactive], found.probabilities[inactive] = False, 0

        per_user = max(shape[1], 1) * len(self.behaviour.columns(""))
        map_chunks(fill, count, max(_FEATURES_PER_CHUNK // per_user, 256), "Classifying users")
        return found

    def profiles(
        self, data: Dataset, users: Any = None, latest: int | None = None
    ) -> Iterator[Profile]:
        """Of the users with these ids, or of everyone. `latest` limits the interactions."""
        ids = data.users.ids if users is None else as_ids(users)
        codes = data.users.codes(ids)
        for unknown in ids.filter(codes < 0):
            raise LikemindError(f"The data has no user {unknown!r}.")
        for start in range(0, len(codes), _PROFILES_AT_ONCE):
            block = codes[start : start + _PROFILES_AT_ONCE]
            attributes = data.users.attributes.select(pl.all().gather(block))
            named = data.users.ids.gather(block).to_list()
            yield from self.describe(data, data.histories.take(block), named, attributes, latest)

    def describe(
        self,
        data: Dataset,
        histories: Histories,
        ids: list[Any],
        attributes: pl.DataFrame,
        latest: int | None = None,
    ) -> list[Profile]:
        """A profile for each of these histories."""
        found = self.classify(data, histories.interest, len(ids))
        features = self.behaviour.features(data, histories.interest, len(ids))
        rows = histories.rows if latest is None else _latest(histories, latest)
        shown = Dataset.of(data, rows=rows, event_types=histories.event_types)
        done = [present(row) for row in transactions(shown).drop("user").iter_rows(named=True)]
        starts = row_starts(rows.user, len(ids))
        described = attributes.to_dicts() or [{}] * len(ids)
        return [
            Profile(
                user,
                present(described[place]),
                tuple(done[starts[place] : starts[place + 1]]),
                self.interests_of(found, place, features[:, :, place]),
            )
            for place, user in enumerate(ids)
        ]

    def interests_of(
        self, found: Interests, row: int, features: Doubles | None = None
    ) -> tuple[Interest, ...]:
        """One user's categories of interest, the likeliest first. `features` are theirs."""
        return tuple(
            Interest(
                self.categories[place],
                round(float(found.probabilities[row, place]), 4),
                self.rule_sets[place].reason(
                    found.rules[row, place], None if features is None else features[place]
                ),
            )
            for place in np.argsort(-found.probabilities[row], kind="stable")
            if found.interested[row, place]
        )


def load_profile_kernels() -> None:
    """Load or compile the kernels of learning and classifying, so that no request waits."""
    items = pl.DataFrame({"item": [0, 1], "category": ["a", "b"]})
    rows = pl.DataFrame({"user": [0, 0, 1, 1], "item": [0, 1, 0, 1]})
    ProfileExtractor.learn(Dataset(rows, items=items))


def _latest(histories: Histories, count: int) -> Interactions:
    """Each user's last rows, the latest first."""
    recent = histories.last(count)
    ends = recent.indptr.astype(np.intp)
    mirrored = (ends[:-1] + ends[1:] - 1)[recent.rows.user] - np.arange(len(recent.rows))
    return recent.rows.take(recent.order[mirrored])


def _examples(
    data: Dataset, settings: ProfileSettings, labels: Any
) -> tuple[Behaviour, Examples, list[str]]:
    used = categories_by_use(data)
    if labels is None:
        behaviour = Behaviour.of(data, tuple(sorted(used[: settings.most_categories])))
        examples = derived_examples(data, behaviour, settings.sample, settings.lift, settings.seed)
        notes, why = [], f"outside the {settings.most_categories:,} most chosen"
    else:
        expert = read_labels(labels, data)
        behaviour = Behaviour.of(data, expert.categories)
        rows = data.histories.take(expert.users).interest
        features = behaviour.features(data, rows, len(expert.users))
        examples, notes, why = Examples(features, expert.labels), list(expert.notes), "unlabelled"
    if left_out := sorted(set(used) - set(behaviour.categories)):
        notes.append(f"No rules for the categories that are {why}: {listed(left_out)}.")
    return behaviour, examples, notes


def _rule_set(
    category: str,
    columns: list[Column],
    features: Doubles,
    labels: np.ndarray,
    settings: ProfileSettings,
) -> RuleSet:
    # Every fourth user of each class, so that a rare class stays among the training rows.
    shuffled = np.random.default_rng(settings.seed).permutation(len(labels))
    held_out = np.zeros(len(labels), np.bool_)
    for label in range(len(CLASSES)):
        held_out[shuffled[labels[shuffled] == label][_HELD_OUT_EVERY - 1 :: _HELD_OUT_EVERY]] = True
    training = (labels != UNLABELLED) & ~held_out
    if not training.any():
        rules = RuleList(tuple(columns), CLASSES, (Rule((), CLASSES[0], (1.0, 0.0)),))
        return RuleSet(category, rules, Quality(0, None, None, None, None, None))
    min_leaf = settings.min_leaf or max(int((labels != UNLABELLED).sum()) // _USERS_PER_LEAF_ROW, 2)
    rules = learn_rules(
        columns, features[:, training], CLASSES, labels[training], min_leaf, settings.confidence
    )
    truth = labels[held_out] == 1
    predicted = rules.apply(np.ascontiguousarray(features[:, held_out])).classes == 1
    majority = labels[training].mean() > 0.5
    hits = (truth[predicted], predicted[truth], predicted == truth, truth == majority, truth)
    shares = (float(each.mean()) if len(each) else None for each in hits)
    beats_majority = not len(truth) or (predicted == truth).sum() > (truth == majority).sum()
    trusted = bool(beats_majority or not settings.validated)
    return RuleSet(category, rules, Quality(len(truth), *shares), trusted)


def _notes(rule_sets: list[RuleSet], examples: Examples) -> list[str]:
    has_yes, has_no = ((examples.labels == label).any(axis=1) for label in (1, 0))
    trusted = np.array([each.trusted for each in rule_sets], np.bool_)
    cases = {
        "The rules for {} do not beat the majority answer on held-out users, so they assign no "
        "interest.": has_yes & ~trusted,
        "No labelled user is interested in {}, so the rules say that nobody is.": ~has_yes,
        "Every labelled user is interested in {}, so the rules say that everyone is.": (
            has_yes & ~has_no & trusted
        ),
    }
    names = [each.category for each in rule_sets]
    return [text.format(listed(compress(names, of))) for text, of in cases.items() if of.any()]
