"""What a split is, and those that ignore time."""

from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from likemind._core.arrays import Codes, Mask, Positions
from likemind._core.errors import LikemindError, unknown_name
from likemind._core.keys import pair_keys
from likemind._core.settings import Settings, setting
from likemind._core.specs import format_spec
from likemind.data.dataset import Dataset

GIVEN_TEST_ROWS = "the test rows that were given"
_UNITS = {"pair": "user-item pairs", "row": "rows"}


class SplitMasks(NamedTuple):
    """Masks over a dataset's rows. The rows in none are for training."""

    test: Mask
    fold_in: Mask | None = None  # history that a model gets only when it is asked
    unused: Mask | None = None  # such as the rows after a test period

    @property
    def train(self) -> Mask:
        used: Mask = np.logical_or.reduce([mask for mask in self if mask is not None])
        return ~used


class Split(Settings):
    """A way to divide a dataset's rows into training and test rows."""

    name: ClassVar[str]

    @property
    def spec(self) -> str:
        return format_spec(self.name, self.given())

    def count(self, data: Dataset) -> int:
        """The number of folds."""
        return 1

    def divide(self, data: Dataset, fold: int) -> SplitMasks:
        """`fold` counts from 0."""
        raise NotImplementedError

    def describe(self, data: Dataset) -> str:
        raise NotImplementedError

    def keeps_pairs_whole(self, data: Dataset) -> bool:
        """If so, no test row can repeat a training row."""
        return False

    def inner(self) -> "Split":
        """A split of the same kind with one fold, for use inside a training set."""
        return self

    def reseeded(self, seed: int) -> Self:
        """Another draw, or this split again if nothing in it is random."""
        return self


class _RandomSplit(Split):
    by: Literal["pair", "row"] = setting("pair", "Whether a pair's rows stay together (pair).")
    seed: int = setting(0, "Picks the random draw.", ge=0)

    def keeps_pairs_whole(self, data: Dataset) -> bool:
        return self.by == "pair"

    def reseeded(self, seed: int) -> Self:
        return self.model_copy(update={"seed": seed})

    def _owners(self, data: Dataset) -> Codes:
        """The user of each unit, which is a pair or a row."""
        return data.rows.user[data.rows.pair_starts[:-1]] if self.by == "pair" else data.rows.user

    def _shuffled(self, count: int) -> Positions:
        return np.random.default_rng(self.seed).permutation(count)

    def _share_of_each_user(self, data: Dataset, share: float) -> Mask:
        """A random share of each user's units, which always leaves the user one."""
        owners = self._owners(data)
        places, counts = places_within_user(owners, self._shuffled(len(owners)))
        withheld: Mask = places < np.minimum(np.floor(counts * share + 0.5), counts - 1)
        return withheld

    def _rows(self, data: Dataset, units: Mask) -> Mask:
        return units if len(units) == len(data) else units.repeat(np.diff(data.rows.pair_starts))


class KFold(_RandomSplit):
    """Cross-validation: each row is tested once."""

    name = "kfold"
    folds: int = setting(5, "The number of folds.", ge=2, le=1000)

    def count(self, data: Dataset) -> int:
        if (units := len(self._owners(data))) < self.folds:
            raise LikemindError(
                f"{units} {_UNITS[self.by]} are too few for {self.folds} folds. "
                "Ask for fewer with --split kfold:folds=N, or give test rows with --test FILE."
            )
        return self.folds

    def divide(self, data: Dataset, fold: int) -> SplitMasks:
        folds = self._shuffled(len(self._owners(data))) % self.folds
        return SplitMasks(self._rows(data, folds == fold))

    def describe(self, data: Dataset) -> str:
        return f"{self.folds}-fold cross-validation over {_UNITS[self.by]}, at random"

    def inner(self) -> Split:
        return Holdout(by=self.by, seed=self.seed)


class Holdout(_RandomSplit):
    """One random share of the data is tested."""

    name = "holdout"
    test: float = setting(0.2, "The share that is tested.", gt=0, lt=1)
    per_user: bool = setting(False, "Whether that share is taken from each user.")

    def divide(self, data: Dataset, fold: int) -> SplitMasks:
        if self.per_user:
            return SplitMasks(self._rows(data, self._share_of_each_user(data, self.test)))
        count = len(self._owners(data))
        return SplitMasks(
            self._rows(data, self._shuffled(count) < max(round(count * self.test), 1))
        )

    def describe(self, data: Dataset) -> str:
        whose = "each user's" if self.per_user else "the"
        return f"a random {percent(self.test)} of {whose} {_UNITS[self.by]} held out"


class Users(_RandomSplit):
    """Held-out users, with part of their history folded in and the rest tested."""

    name = "users"
    folds: int = setting(5, "The number of disjoint sets of test users.", ge=1, le=1000)
    users: float | None = setting(
        None, "The share of users in each set. By default 0.1, or 1 / folds if less.", gt=0, lt=1
    )
    test: float = setting(0.25, "The share of a test user's history that is withheld.", gt=0, le=1)
    strangers: bool = setting(
        True, "Whether the rest is folded in when asking (true), or trained on (false)."
    )

    @model_validator(mode="after")
    def _sets_are_disjoint(self) -> Self:
        if self._share * self.folds > 1 + 1e-9:
            raise ValueError(f"{self.folds} disjoint sets cannot each hold {self._share} of users")
        return self

    @property
    def _share(self) -> float:
        return self.users or min(0.1, 1 / self.folds)

    def count(self, data: Dataset) -> int:
        return self.folds

    def divide(self, data: Dataset, fold: int) -> SplitMasks:
        candidates = np.flatnonzero(np.diff(data.user_starts))
        size = max(len(candidates) * self._share, 1)
        chosen = self._shuffled(len(candidates))[round(fold * size) : round((fold + 1) * size)]
        held_out = np.zeros(len(data.users), np.bool_)
        held_out[candidates[chosen]] = True
        theirs = held_out[data.rows.user]
        if self.test == 1:
            return SplitMasks(theirs, np.zeros_like(theirs))
        withheld = self._rows(data, self._share_of_each_user(data, self.test))
        return SplitMasks(theirs & withheld, theirs & ~withheld if self.strangers else None)

    def describe(self, data: Dataset) -> str:
        sets = f"{self.folds} disjoint sets" if self.folds > 1 else "one set"
        rest = "folded in when asking" if self.strangers else "trained on"
        return (
            f"{sets} of {percent(self._share)} of the users, with {percent(self.test)} of each "
            f"one's {_UNITS[self.by]} withheld and the rest {rest}"
        )

    def inner(self) -> Split:
        return self.model_copy(update={"folds": 1, "users": 0.2})


class Given(Split):
    """The set's own folds, such as MovieLens's u1 to u5."""

    name = "given"
    fold: int | None = setting(None, "Only this fold, from 1. By default, all of them.", ge=1)

    def _numbers(self, data: Dataset) -> list[int]:
        if not has_given_folds(data):
            raise LikemindError(
                "The data has no folds of its own. Choose another split, such as kfold, "
                "or give the test rows with --test FILE."
            )
        numbers = [
            int(number) + 1
            for number in np.flatnonzero(np.bincount(np.asarray(data.rows.fold))[1:])
        ]
        if self.fold is not None and self.fold not in numbers:
            raise unknown_name("fold", self.fold, map(str, numbers))
        return numbers if self.fold is None else [self.fold]

    def count(self, data: Dataset) -> int:
        return len(self._numbers(data))

    def divide(self, data: Dataset, fold: int) -> SplitMasks:
        return SplitMasks(np.asarray(data.rows.fold) == self._numbers(data)[fold])

    def describe(self, data: Dataset) -> str:
        if self.fold is not None:
            return f"the set's own fold {self.fold}"
        count = self.count(data)
        return f"the set's own {count} folds" if count > 1 else GIVEN_TEST_ROWS


def has_given_folds(data: Dataset) -> bool:
    return data.rows.fold is not None and bool(data.rows.fold.any())


def places_within_user(owners: Codes, ranks: Positions) -> tuple[Positions, Positions]:
    """Each unit's place by rank among its user's, and their number. `owners` is sorted."""
    order = np.argsort(pair_keys(owners, ranks))
    counts = np.bincount(owners)
    places = np.empty(len(owners), np.intp)
    places[order] = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
    return places, counts[owners]


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"
