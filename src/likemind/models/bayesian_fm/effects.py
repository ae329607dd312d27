"""Random effects: offsets that a group of ratings shares, such as one user's on one day."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from likemind._core.arrays import Codes, Floats
from likemind._core.keys import pair_keys
from likemind._core.sparse import Sparse
from likemind.data.interactions import Interactions
from likemind.models.bayesian_fm.fields import draw_precisions, new_seed
from likemind.models.bayesian_fm.kernels import draw_offsets, normals
from likemind.models.factorization.biased_kernels import add_rows

Keys = NDArray[np.int64]

_WINDOW_SECONDS = (86_400, 600, 60, 1)
_LOW_HALF = (1 << 32) - 1
_FIRST_PRECISION, _LEAST_SCALE = 30.0, 1e-6
# A grouping is skipped unless it splits, and merges, this share of the ratings.
_LEAST_SHARE = 0.02


def context_levels(rows: Interactions, factor: int) -> Codes:
    """From 1 up, with 0 where the context is not given."""
    return np.zeros(len(rows), np.int32) if rows.context is None else rows.context[:, factor] + 1


@dataclass(frozen=True)
class Grouping:
    """What a random effect groups by: user or item x context, user x time, or user x item."""

    owner: str = "user"
    context: int | None = None
    seconds: int | None = None

    @property
    def varies_by_item(self) -> bool:
        return self.owner == "item" or (self.context is None and self.seconds is None)

    def keys(self, rows: Interactions) -> Keys:
        """Each row's cell as a 64-bit key. An item is the low half, so the keys sort as CSR."""
        if self.context is not None:
            levels = context_levels(rows, self.context).astype(np.int64)
        elif self.seconds is None:
            levels = rows.item.astype(np.int64)
        elif rows.time is None:
            levels = np.zeros(len(rows), np.int64)
        else:
            levels = np.floor(rows.time / self.seconds).astype(np.int64) % _LOW_HALF + 1
        if self.owner == "item":
            return pair_keys(levels, rows.item)
        return pair_keys(rows.user, levels)

    def describe(self, factors: list[str]) -> str:
        if self.context is not None:
            return f"this {self.owner} with this {factors[self.context]}"
        if self.seconds is None:
            return "the user's earlier ratings of this item"
        return "how the user rates at this time"


@dataclass(frozen=True, eq=False)
class RandomEffect:
    """The posterior of a grouping's offsets. A cell without ratings has the offset 0."""

    grouping: Grouping
    keys: Keys  # sorted
    offsets: Floats
    errors: Floats  # the variance that is left in each offset
    variance: float  # of an offset without ratings

    def at(self, rows: Interactions) -> tuple[Floats, Floats]:
        """Each row's offset, and that offset's variance."""
        wanted = self.grouping.keys(rows)
        places = np.searchsorted(self.keys[:-1], wanted)
        found = self.keys[places] == wanted
        errors = np.where(found, self.errors[places], np.float32(self.variance))
        return self.offsets[places] * found, errors

    def add_to(self, table: Floats, queries: Interactions, scale: float) -> None:
        """Add the offsets to a table of queries x items. `queries` has one row each, of item 0."""
        runs = (self.grouping.keys(queries) >> 32).astype(np.int32)
        add_rows(self._runs, np.where(runs < self._runs.height, runs, -1), scale, table)

    @cached_property
    def _runs(self) -> Sparse:
        runs, items = (self.keys >> 32).astype(np.int32), self.keys.astype(np.int32)
        return Sparse.from_sorted(runs, items, self.offsets, (runs[-1] + 1, int(items.max()) + 1))


class EffectSampler:
    def __init__(self, grouping: Grouping, rows: Interactions) -> None:
        self.grouping = grouping
        self.keys, cells = np.unique(grouping.keys(rows), return_inverse=True)
        self._cells = cells.astype(np.uint32)
        self._offsets = np.zeros(len(self.keys), np.float32)
        self._precision, self._scale = _FIRST_PRECISION, 1.0
        self._sums, self._variance_sum, self._kept = np.zeros_like(self._offsets), 0.0, 0

    def draw(self, random: np.random.Generator, weights: Floats, residuals: Floats) -> None:
        offsets = self._offsets
        noise = normals(new_seed(random), len(offsets) + 1)
        scale = draw_offsets(
            self._cells, weights, self._precision, self._scale, noise, offsets, residuals
        )
        self._scale = scale or _LEAST_SCALE
        squares = float(offsets @ offsets) / self._scale**2
        self._precision = float(draw_precisions(random, squares, len(offsets)))

    def keep(self) -> None:
        self._sums += self._offsets
        self._variance_sum += self._scale**2 / self._precision
        self._kept += 1

    def posterior(self, weights: Floats) -> RandomEffect:
        keys, offsets = self.keys, self._sums / self._kept
        variance = self._variance_sum / self._kept
        errors = 1 / (1 / variance + np.bincount(self._cells, weights))
        if self.grouping != Grouping():
            # Asked without the time or the context, an owner gets the mean over its ratings.
            mask = _LOW_HALF if self.grouping.owner == "item" else ~_LOW_HALF
            plain, owners = np.unique(keys & mask, return_inverse=True)
            counts = np.bincount(self._cells)
            usual = np.bincount(owners, counts * offsets) / np.bincount(owners, counts)
            # The first of equal keys is kept, which is the one that ratings gave.
            keys, sources = np.unique(np.append(keys, plain), return_index=True)
            offsets = np.append(offsets, usual)[sources]
            errors = np.append(errors, np.full(len(plain), variance))[sources]
        return RandomEffect(
            self.grouping, keys, offsets.astype(np.float32), errors.astype(np.float32), variance
        )


def effect_samplers(rows: Interactions) -> Iterator[EffectSampler]:
    """A sampler for each grouping that is identifiable from these sorted rows."""
    enough = _LEAST_SHARE * len(rows)
    if len(rows) - (len(rows.pair_starts) - 1) > enough:
        yield EffectSampler(Grouping(), rows)
    for factor in range(0 if rows.context is None else rows.context.shape[1]):
        for owner in ("user", "item"):
            yield EffectSampler(Grouping(owner, context=factor), rows)
    coarser = int(np.count_nonzero(np.diff(rows.user))) + 1
    for seconds in () if rows.time is None else _WINDOW_SECONDS:
        sampler = EffectSampler(Grouping(seconds=seconds), rows)
        if (cells := len(sampler.keys)) > len(rows) - enough:
            return
        if cells > (1 + _LEAST_SHARE) * coarser:
            coarser = cells
            yield sampler
