"""The splits that test what came later: a cut, successive periods, last items and sessions."""

from datetime import UTC, datetime
from typing import Literal, Self

import numpy as np
from pydantic import field_validator, model_validator

from likemind._core.arrays import Codes, Doubles, Indices, Mask, Positions
from likemind._core.errors import LikemindError
from likemind._core.keys import pair_keys
from likemind._core.settings import setting
from likemind.data.dataset import Dataset
from likemind.data.implicit import SECONDS_PER_DAY
from likemind.data.interactions import Interactions
from likemind.evaluation.splits import (
    Given,
    Split,
    SplitMasks,
    has_given_folds,
    percent,
    places_within_user,
)
from likemind.models.needs import TIME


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
                f"The cut {date_text(self.cut.timestamp())} leaves one side empty: "
                f"the data runs from {date_text(data.start_time)} to {date_text(data.end_time)}."
            )
        return self.cut.timestamp()

    def divide(self, data: Dataset, fold: int) -> SplitMasks:
        return SplitMasks(_times(data, self) >= self.moment(data))

    def describe(self, data: Dataset) -> str:
        return f"one cut in time, which tests every row from {date_text(self.moment(data))} on"

    def inner(self) -> Split:
        # A fixed share: the size of the test period must not reach the tuned settings.
        return self if self.cut is None else Time(test=0.1)


class Rolling(Split):
    """Successive test periods, each trained on all that came before it."""

    name = "rolling"
    periods: int = setting(4, "The number of periods.", ge=1, le=1000)
    days: float | None = setting(
        None, "The length of each. By default they share the latest 40% of the rows.", gt=0
    )

    def count(self, data: Dataset) -> int:
        return self.periods

    def starts(self, data: Dataset) -> Doubles:
        """The first moment of each period."""
        times, left = _times(data, self), np.arange(self.periods, 0, -1)
        if self.days is None:
            return np.quantile(times, 1 - 0.4 * left / self.periods, method="higher")
        return np.asarray(np.floor(data.end_time) + 1 - left * self.days * SECONDS_PER_DAY)

    def divide(self, data: Dataset, fold: int) -> SplitMasks:
        period = np.searchsorted(self.starts(data), _times(data, self), "right") - 1
        return SplitMasks(period == fold, unused=period > fold)

    def describe(self, data: Dataset) -> str:
        first = date_text(self.starts(data)[0])
        return f"{self.periods} successive periods from {first} on, each trained on its past"

    def inner(self) -> Split:
        return Time(test=0.1) if self.days is None else Rolling(periods=1, days=self.days)


class Last(Split):
    """Each user's last items, or next basket."""

    name = "last"
    n: int = setting(1, "How many are tested for each user, who always keeps one.", ge=1)
    by: Literal["pair", "row", "basket"] | None = setting(
        None,
        "The last new items with all their rows (pair), the last rows, or the last baskets "
        "(days, in data without baskets). By default baskets where the data has them, else "
        "pairs, or with `validation` rows.",
    )
    validation: bool = setting(
        False, "Whether the n before those are kept from training too, to validate on."
    )
    seed: int | None = setting(None, "Shuffles equal times, which are else in input order.", ge=0)

    def unit(self, data: Dataset) -> str:
        plain = "row" if self.validation else "pair"
        return self.by or (plain if data.rows.basket is None else "basket")

    def keeps_pairs_whole(self, data: Dataset) -> bool:
        return self.unit(data) == "pair"

    def divide(self, data: Dataset, fold: int) -> SplitMasks:
        rows, unit = data.rows, self.unit(data)
        ranks = np.empty(len(data), np.intp)
        ranks[self._order(data)] = np.arange(len(data))
        labels = ranks if unit == "row" else rows.item if unit == "pair" else occasions(data)
        keys, units = np.unique(pair_keys(rows.user, labels), return_inverse=True)
        steps = data.sequences.positions
        began = np.full(len(keys), len(data))
        np.minimum.at(began, units[steps], ranks[steps])
        # A unit without interest, such as an impression, is no step of the sequence.
        real = np.flatnonzero(began < len(data))
        owners = (keys[real] >> 32).astype(np.int32)
        places, counts = places_within_user(owners, len(data) - began[real])

        def with_what_follows(chosen: Mask) -> tuple[Mask, Mask]:
            first = np.full(len(data.users), len(data))
            np.minimum.at(first, owners[chosen], began[real[chosen]])
            theirs = np.isin(units, real[chosen], kind="table")
            return theirs, theirs | (ranks >= first[rows.user])

        test, future = with_what_follows(places < np.minimum(self.n, counts - 1))
        fold_in = with_what_follows(places < 2 * self.n)[1] & ~future if self.validation else None
        return SplitMasks(test, fold_in, future & ~test)

    def _order(self, data: Dataset) -> Positions | Indices:
        if self.seed is None and data.has_order:
            return data.rows.time_order
        shuffled = np.random.default_rng(self.seed).permutation(len(data))
        return np.lexsort((shuffled, _times(data, self), data.rows.user))

    def describe(self, data: Dataset) -> str:
        basket = "active day" if data.rows.basket is None else "basket"
        unit = {"pair": "new item", "row": "row", "basket": basket}[self.unit(data)]
        tested = unit if self.n == 1 else f"{self.n} {unit}s"
        before = f" and the {self.n} before kept for validation" if self.validation else ""
        return (
            f"each user's last {tested} held out{before}, while models train on other "
            "users' later rows"
        )

    def inner(self) -> Split:
        by = self.by or ("row" if self.validation else None)
        return Last(n=self.n, by=by, seed=self.seed) if self.validation else self


class Sessions(Split):
    """Unseen sessions, each step predicted from the steps before it."""

    name = "sessions"
    test: float = setting(0.1, "The share of sessions tested: the latest.", gt=0, lt=1)
    prefixes: bool | None = setting(
        None,
        "Whether every step is a case (true), or only the last. By default every step, but "
        "only the last where test rows are given.",
    )

    def divide(self, data: Dataset, fold: int) -> SplitMasks:
        rows = data.rows
        if has_given_folds(data):
            return Given().divide(data, 0)
        clock = rows.time if rows.time is not None else np.argsort(rows.arrival_order())
        keys, sessions = np.unique(session_keys(rows), return_inverse=True)
        began = np.full(len(keys), np.inf)
        np.minimum.at(began, sessions, clock)
        cut = np.sort(began)[-max(round(len(began) * self.test), 1)]
        test = began[sessions] >= cut
        return SplitMasks(test, unused=None if rows.time is None else ~test & (clock >= cut))

    def describe(self, data: Dataset) -> str:
        given = has_given_folds(data)
        which = (
            "the sessions given" if given else f"the latest {percent(self.test)} of the sessions"
        )
        steps = "each step" if self.every_step(given) else "the last step"
        return f"{steps} of {which}, predicted from the steps before it"

    def every_step(self, given: bool) -> bool:
        return not given if self.prefixes is None else self.prefixes

    def inner(self) -> Split:
        return Sessions(test=self.test)


def session_keys(rows: Interactions) -> np.ndarray:
    """One number for each session. A user's rows outside any session make one."""
    return rows.user if rows.session is None else pair_keys(rows.user, rows.session + 1)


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


def _times(data: Dataset, split: Split) -> Doubles:
    if data.rows.time is None:
        raise LikemindError(
            f"The split {split.name!r} needs time, and the data has none. {TIME.remedy}"
        )
    return data.rows.time


def date_text(seconds: float) -> str:
    return str(np.datetime64(int(seconds), "s")).replace("T", " ").removesuffix(" 00:00:00")
