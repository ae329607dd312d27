"""Ordered lists of rules: learning them with PART, applying them and putting them into words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Doubles
from likemind._core.progress import Progress
from likemind.profiles.partial_trees import Conditions, apply_rules, next_rule
from likemind.profiles.split_selection import EPSILON, NUMERIC, Examples, Subset

Label = str | bool | int | float
_MANY_VALUES_PER_ROW = 0.3
_WORDS = {"<=": "is at most", ">": "is above", "=": "is"}


def plain_number(value: float) -> str:
    """Without an exponent, a negative zero or rounding noise."""
    return np.format_float_positional(value + 0.0, precision=15, fractional=False, trim="-")


@dataclass(frozen=True)
class Column:
    name: str
    values: tuple[str, ...] | None = None  # None for a numeric column


@dataclass(frozen=True)
class Condition:
    column: str
    op: Literal["<=", ">", "="]
    value: float | str
    missing_share: float  # how far a row that lacks the value meets the condition

    def describe(self, row: Mapping[str, float] | None = None) -> str:
        """In words, with the value of `row` beside the threshold."""
        value = self.value if isinstance(self.value, str) else plain_number(self.value)
        own = f" (theirs: {plain_number(row[self.column])})" if row else ""
        return f"{self.column} {_WORDS[self.op]} {value}{own}"

    __str__ = describe


@dataclass(frozen=True)
class Rule:
    conditions: tuple[Condition, ...]
    label: Label
    class_weights: tuple[float, ...]  # of the training rows that it covered

    @property
    def covered(self) -> float:
        return sum(self.class_weights)

    @property
    def wrong(self) -> float:
        return self.covered - max(self.class_weights)

    @property
    def premise(self) -> str:
        return self.describe()

    def describe(self, row: Mapping[str, float] | None = None, *, met: bool = True) -> str:
        """What holds for a row that meets the rule, or for one that does not."""
        # A later bound on a column makes an earlier one redundant.
        tightest = list({(each.column, each.op): each for each in self.conditions}.values())
        if not met and len(tightest) == 1 and tightest[0].op != "=":
            return replace(tightest[0], op=">" if tightest[0].op == "<=" else "<=").describe(row)
        premise = " and ".join(each.describe(row) for each in tightest)
        return premise if met else f"not ({premise})"

    def __str__(self) -> str:
        opening = f"If {self.premise}" if self.conditions else "Otherwise"
        covered, wrong = (f"{round(each, 2):,.15g}" for each in (self.covered, self.wrong))
        return f"{opening}: {self.label} ({covered} covered, {wrong} wrong)"


class Predictions(NamedTuple):
    probabilities: Doubles  # rows x classes
    classes: Codes
    rules: Codes  # the one that fired; with missing values, the one that counted most


@dataclass(frozen=True)
class RuleList:
    """A row gets the class of the first rule that it meets."""

    columns: tuple[Column, ...]
    classes: tuple[Label, ...]
    rules: tuple[Rule, ...]

    def apply(self, values: Doubles) -> Predictions:
        """`values` is columns x rows, with a nominal value's position, and NaN where missing."""
        return Predictions(*apply_rules(values, *self._coded))

    @cached_property
    def _coded(self) -> tuple[Codes, Conditions, Codes, Doubles]:
        places = {column.name: place for place, column in enumerate(self.columns)}
        codes = [{value: code for code, value in enumerate(c.values or ())} for c in self.columns]
        every = [condition for rule in self.rules for condition in rule.conditions]
        branches = [
            codes[places[each.column]][str(each.value)] if each.op == "=" else each.op == ">"
            for each in every
        ]
        conditions = Conditions(
            np.array([places[each.column] for each in every], np.int32),
            np.array([0.0 if each.op == "=" else each.value for each in every], np.float64),
            np.array(branches, np.int32),
            np.array([each.missing_share for each in every], np.float64),
        )
        starts = np.cumsum([0, *(len(rule.conditions) for rule in self.rules)], dtype=np.int32)
        weights = np.array([rule.class_weights for rule in self.rules], np.float64)
        leaves = weights.reshape(-1, len(self.classes)) / weights.sum(axis=1, keepdims=True)
        return _value_counts(self.columns), conditions, starts, leaves

    def __str__(self) -> str:
        return "\n".join(f"{number}. {rule}" for number, rule in enumerate(self.rules, 1))


def learn_rules(
    columns: Sequence[Column],
    values: Doubles,
    classes: Sequence[Label],
    labels: Codes,
    min_leaf: float,
    confidence: float,
) -> RuleList:
    """`values` is as for `RuleList.apply`, and `labels` holds each row's position in `classes`."""
    values, count = np.ascontiguousarray(values), len(labels)
    value_counts = _value_counts(columns)
    few_valued = _MANY_VALUES_PER_ROW * count - value_counts > EPSILON
    wholes = np.arange(count + 1.0)
    order = np.argsort(values, axis=1)
    examples = Examples(
        values,
        np.take_along_axis(values, order, axis=1),
        value_counts,
        few_valued if few_valued.any() else ~few_valued,
        labels.astype(np.uint32),
        len(classes),
        float(min_leaf),
        len(classes) == 2 and not np.isnan(values).any(),
        wholes * np.log2(np.maximum(wholes, 1)),
    )
    numeric_order = order[value_counts == NUMERIC].astype(np.uint32)
    remaining = Subset(np.arange(count, dtype=np.uint32), np.ones(count), numeric_order)
    z, rules = -NormalDist().inv_cdf(confidence), []
    # A rule takes time in proportion to the rows that remain.
    with Progress("Learning rules", count**2) as progress:
        while before := len(remaining.rows):
            conditions, weights, remaining = next_rule(examples, remaining, float(confidence), z)
            label = classes[int(np.argmax(weights.max() - weights <= EPSILON))]
            rules.append(Rule(_named(conditions, columns), label, tuple(weights.tolist())))
            progress.advance(before**2 - len(remaining.rows) ** 2)
    return RuleList(tuple(columns), tuple(classes), tuple(rules))


def _value_counts(columns: Sequence[Column]) -> Codes:
    counts = [NUMERIC if column.values is None else len(column.values) for column in columns]
    return np.array(counts, np.int32)


def _named(conditions: Conditions, columns: Sequence[Column]) -> tuple[Condition, ...]:
    named = []
    for place, threshold, branch, share in zip(
        *(each.tolist() for each in conditions), strict=True
    ):
        name, values = columns[place].name, columns[place].values
        if values is None:
            named.append(Condition(name, ">" if branch else "<=", threshold + 0.0, share))
        else:
            named.append(Condition(name, "=", values[branch], share))
    return tuple(named)
