"""The table in a context, which backs off to less context and at last to none.

Each value of a factor has a table, smoothed towards the one without context. Several factors
multiply their effects. A combination that is common also has a table of its own, smoothed towards
that product, which corrects for factors that go together.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from likemind._core.arrays import Codes, Floats, Positions
from likemind._core.positions import places_among
from likemind.models.frequentist.counting import normalised

# Rarer values and combinations back off.
_MOST_TABLES_PER_FACTOR, _FEWEST_ROWS_OF_A_COMBINATION = 256, 10

# From each row's position among some situations, or -1, and their prior tables: fitted tables.
Refit = Callable[[Codes, Floats], Floats]


@dataclass(frozen=True, eq=False)
class ContextTables:
    plain: Floats  # without context
    situations: Codes  # a value for each factor, or -1
    tables: Floats  # one for each situation

    @staticmethod
    def fit(plain: Floats, context: Codes | None, refit: Refit) -> "ContextTables":
        factors = 0 if context is None else context.shape[1]
        fitted = ContextTables(
            plain, np.empty((0, factors), np.int32), np.empty((0, *plain.shape), np.float32)
        )
        if context is None:
            return fitted
        for factor in range(factors):
            positions = context[:, factor] + 1
            situations = np.full((positions.max() + 1, factors), -1, np.int32)
            situations[:, factor] += np.arange(len(situations))
            fitted = fitted._with(situations, positions, 1, refit)
        return fitted._with(*distinct_situations(context), 2, refit) if factors > 1 else fitted

    def _with(
        self, situations: Codes, positions: Codes, fewest_factors: int, refit: Refit
    ) -> "ContextTables":
        """With tables for the commonest `situations`. `positions` has each row's among them."""
        counts = np.bincount(positions, minlength=len(situations))
        counts[(situations >= 0).sum(axis=1) < fewest_factors] = 0
        common = np.argsort(-counts, kind="stable")[:_MOST_TABLES_PER_FACTOR]
        fewest_rows = _FEWEST_ROWS_OF_A_COMBINATION if fewest_factors > 1 else 1
        common = common[counts[common] >= fewest_rows]
        if not len(common):
            return self
        places = places_among(common, len(situations))
        tables = refit(
            places[positions], np.stack([self.table(each) for each in situations[common]])
        )
        return ContextTables(
            self.plain,
            np.concatenate([self.situations, situations[common]]),
            np.concatenate([self.tables, tables]),
        )

    @cached_property
    def _by_values(self) -> dict[tuple[tuple[int, int], ...], Floats]:
        return dict(zip(map(_given, self.situations), self.tables, strict=True))

    def table(self, situation: Codes) -> Floats:
        given = _given(situation)
        if given in self._by_values:
            return self._by_values[given]
        table = self.plain
        for value in given:
            if (value,) in self._by_values:
                table = normalised(table * (self._by_values[value,] / self.plain))
        return table

    def each(self, context: Codes | None) -> Iterator[tuple[Floats, Positions | slice]]:
        """The table of each distinct situation, and the rows of `context` that are in it."""
        if context is None or not context.size:
            yield self.plain, slice(None)
        elif (context == context[0]).all():
            yield self.table(context[0]), slice(None)
        else:
            situations, positions = distinct_situations(context)
            rows = np.split(np.argsort(positions, kind="stable"), np.bincount(positions).cumsum())
            yield from zip(map(self.table, situations), rows, strict=False)


def distinct_situations(context: Codes) -> tuple[Codes, Codes]:
    """The distinct rows, and each row's position among them."""
    positions = np.zeros(len(context), np.int32)
    for values in context.T:
        keys = positions * np.int64(values.max() + 2) + values + 1
        if keys.max() < 4 * len(keys):  # counting is several times faster than sorting
            positions = (np.cumsum(np.bincount(keys) > 0, dtype=np.int32) - 1)[keys]
        else:
            positions = np.unique(keys, return_inverse=True)[1].astype(np.int32)
    examples = np.empty(positions.max() + 1, np.intp)
    examples[positions] = np.arange(len(positions))
    return context[examples], positions


def _given(situation: Codes) -> tuple[tuple[int, int], ...]:
    return tuple((factor, value) for factor, value in enumerate(situation.tolist()) if value >= 0)
