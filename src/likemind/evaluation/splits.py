"""The six ways to divide a dataset's rows into training and test rows."""

from datetime import UTC, datetime
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import field_validator, model_validator

from likemind._core.arrays import Codes, Doubles, Mask, Positions
from likemind._core.errors import LikemindError, unknown_name
from likemind._core.keys import pair_keys
from likemind._core.settings import Settings, setting
from likemind._core.specs import format_spec, parse_spec
from likemind.data.dataset import Dataset
from likemind.data.implicit import SECONDS_PER_DAY
from likemind.models.needs import TIME

GIVEN_TEST_ROWS = "the test rows that were given"
_BY = "Whether all rows of a user-item pair stay together (pair) or not (row)."
_SEED = "Picks the random draw."
_UNITS = {"pair": "user-item pairs", "row": "rows"}


class SplitMasks(NamedTuple):
    """Masks over a dataset's rows. The rows in neither are for training."""

    test: Mask
    shown: Mask | None = None  # the histories of held-out users

    @property
    def train(self) -> Mask:
        return ~self.test if self.shown is None else ~(self.test | self.shown)


class Split(Settings):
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

    def validation(self) -> "Split":
        """A split of the same kind with one fold, for use inside a training set."""
        return self

    def reseeded(self, seed: int) -> Self:
        """Another draw, or this split again if nothing in it is random."""
        return self.model_copy(update={"seed": seed}) if "seed" in type(self).model_fields else self


class _RandomSplit(Split):
    by: Literal["pair", "row"] = setting("pair", _BY)
    seed: int = setting(0, _SEED, ge=0)

    def keeps_pairs_whole(self, data: Dataset) -> bool:
        return self.by == "pair"

    def _owners(self, data: Dataset) -> Codes:
        """The user of each unit, which is a pair or a row."""
        return data.rows.user[data.rows.pair_starts[:-1]] if self.by == "pair" else data.rows.user

    def _shuffled(self, count: int) -> Positions:
        return np.random.default_rng(self.seed).permutation(count)

    def _share_of_each_user(self, data: Dataset, share: float) -> Mask:
        """A random share of each user's units, which always leaves the user one."""
        owners = self._owners(data)
        places, counts = _places_within_user(owners, self._shuffled(len(owners)))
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

    def validation(self) -> Split:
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
        return f"a random {_percent(self.test)} of {whose} {_UNITS[self.by]} held out"


class Users(_RandomSplit):
    """Held-out users, who show part of their history and are tested on the rest."""

    name = "users"
    folds: int = setting(5, "The number of disjoint sets of test users.", ge=1, le=1000)
    users: float | None = setting(
        None, "The share of users in each set. By default 0.1, or 1 / folds if less.", gt=0, lt=1
    )
    test: float = setting(0.25, "The share of a test user's history that is withheld.", gt=0, le=1)
    strangers: bool = setting(
        True, "Whether the rest is shown only when asking (true), or trained on (false)."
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
        rest = "shown only when asking" if self.strangers else "trained on"
        return (
            f"{sets} of {_percent(self._share)} of the users, with {_percent(self.test)} of each "
            f"one's {_UNITS[self.by]} withheld and the rest {rest}"
        )

    def validation(self) -> Split:
        return self.model_copy(update={"folds": 1, "users": 0.2})


class Time(Split):
    """One global cut: the past trains, and the future is tested."""

    name = "time"
    cut: datetime | None = setting(
        None, "The first moment tested: a date, a date and time (UTC), or seconds since 1970."
    )
    test: float = setting(0.2, "Without a cut, the share of rows that is tested.", gt=0, lt=1)

    @field_validator("cut")
    @classmethod
    def _in_utc(cls, cut: datetime | None) -> datetime | None:
        return cut.replace(tzinfo=UTC) if cut and cut.tzinfo is None else cut

    @model_validator(mode="after")
    def _one_way_to_cut(self) -> Self:
        if self.cut is not None and "test" in self.model_fields_set:
            raise ValueError("give either cut or test, not both")
        return self

    def moment(self, data: Dataset) -> float:
        times = _times(data, self)
        first, last = float(times.min()), float(times.max())
        if first == last:
            raise LikemindError("Every row has the same time, so no cut can divide them.")
        if self.cut is None:
            moment = float(np.quantile(times, 1 - self.test, method="higher"))
            return moment if moment > first else float(times[times > first].min())
        if not first < self.cut.timestamp() <= last:
            raise LikemindError(
                f"The cut {_date(self.cut.timestamp())} leaves one side empty: "
                f"the data runs from {_date(first)} to {_date(last)}."
            )
        return self.cut.timestamp()

    def divide(self, data: Dataset, fold: int) -> SplitMasks:
        return SplitMasks(_times(data, self) >= self.moment(data))

    def describe(self, data: Dataset) -> str:
        return f"one cut in time, which tests every row from {_date(self.moment(data))} on"

    def validation(self) -> Split:
        # A fixed share: the size of the test period must not reach the tuned settings.
        return self if self.cut is None else Time(test=0.1)


class Last(Split):
    """Each user's last items, or next basket."""

    name = "last"
    n: int = setting(1, "How many are tested for each user, who always keeps one.", ge=1)
    by: Literal["pair", "row", "basket"] | None = setting(
        None,
        "The last new items with all their rows (pair), the last rows, or the last baskets "
        "(days, in data without baskets). By default baskets where the data has them, else pairs.",
    )
    seed: int = setting(0, "Picks the order of equal times.", ge=0)

    def _unit(self, data: Dataset) -> str:
        return self.by or ("pair" if data.rows.basket is None else "basket")

    def keeps_pairs_whole(self, data: Dataset) -> bool:
        return self._unit(data) == "pair"

    def divide(self, data: Dataset, fold: int) -> SplitMasks:
        times, unit = _times(data, self), self._unit(data)
        if unit == "row":
            units = np.arange(len(data))
        else:
            labels = data.rows.item if unit == "pair" else occasions(data)
            keys = pair_keys(data.rows.user, labels)
            units = np.unique(keys, return_inverse=True)[1]
        count = int(units.max()) + 1
        owners, began = np.empty(count, np.int32), np.full(count, np.inf)
        owners[units] = data.rows.user
        np.minimum.at(began, units, times)
        newest_first = np.lexsort([np.random.default_rng(self.seed).permutation(count), -began])
        places, counts = _places_within_user(owners, np.argsort(newest_first))
        return SplitMasks((places < np.minimum(self.n, counts - 1))[units])

    def describe(self, data: Dataset) -> str:
        basket = "active day" if data.rows.basket is None else "basket"
        unit = {"pair": "new item", "row": "row", "basket": basket}[self._unit(data)]
        tested = unit if self.n == 1 else f"{self.n} {unit}s"
        return f"each user's last {tested} held out, while models train on other users' later rows"


class Given(Split):
    """The set's own folds, such as MovieLens's u1 to u5."""

    name = "given"
    fold: int | None = setting(None, "Only this fold, from 1. By default, all of them.", ge=1)

    def _numbers(self, data: Dataset) -> list[int]:
        if data.rows.fold is None or not data.rows.fold.any():
            raise LikemindError(
                "The data has no folds of its own. Choose another split, such as kfold, "
                "or give the test rows with --test FILE."
            )
        numbers = [int(number) + 1 for number in np.flatnonzero(np.bincount(data.rows.fold)[1:])]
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


SPLITS: dict[str, type[Split]] = {
    kind.name: kind for kind in (KFold, Holdout, Users, Time, Last, Given)
}


def parse_split(spec: str, seed: int = 0) -> Split:
    """The split for a spec such as `kfold:folds=5`. A seed in the spec outranks `seed`."""
    name, values = parse_spec(spec)
    if name not in SPLITS:
        raise unknown_name("split", name, SPLITS)
    seeded = {"seed": seed} if seed and "seed" in SPLITS[name].model_fields else {}
    return SPLITS[name].parse(name, seeded | values)


def occasions(data: Dataset) -> Codes:
    """A label from 0 for each row's shopping trip: its basket, else its day, else the row."""
    rows = data.rows
    if rows.time is None:
        trips = np.arange(len(rows), dtype=np.int32)
    else:
        days = rows.time // SECONDS_PER_DAY
        trips = (days - days.min()).astype(np.int32)
    if rows.basket is None:
        return trips
    return np.where(rows.basket >= 0, rows.basket, trips + rows.basket.max() + 1)


def _places_within_user(owners: Codes, ranks: Positions) -> tuple[Positions, Positions]:
    """Each unit's place by rank among its user's, and their number. `owners` is sorted."""
    order = np.argsort(pair_keys(owners, ranks))
    counts = np.bincount(owners)
    places = np.empty(len(owners), np.intp)
    places[order] = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
    return places, counts[owners]


def _times(data: Dataset, split: Split) -> Doubles:
    if data.rows.time is None:
        raise LikemindError(
            f"The split {split.name!r} needs time, and the data has none. {TIME.remedy}"
        )
    return data.rows.time


def _date(seconds: float) -> str:
    return str(np.datetime64(int(seconds), "s")).replace("T", " ").removesuffix(" 00:00:00")


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"
