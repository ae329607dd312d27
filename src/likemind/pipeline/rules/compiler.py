"""Rules as arrays over the items, worked out once for each version of the attributes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import chain
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from likemind._core.arrays import Codes, Doubles, Mask
from likemind._core.errors import LikemindError, unknown_name
from likemind._core.forks import require_polars
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.data.entities import Entities
from likemind.data.ids import Coded, id_text
from likemind.pipeline.rules.kernels import Groups
from likemind.pipeline.rules.syntax import Comparison, Condition, Rule

_ID = "item"  # the name under which rules see the ids
_CACHE_BYTES = 32 << 20  # of each column's masks, and of the combined effects
_Page = tuple[tuple[str, tuple[str, ...]], ...]  # attributes of the page's product, with values


class Members(NamedTuple):
    """Pairs of an item and a group. An item with several tags is in several groups."""

    items: Codes
    groups: Codes
    width: int  # the number of groups


@dataclass(frozen=True, eq=False)
class Effects:
    """What some rules do to each item."""

    size: int
    allowed: Mask | None = None
    lift: Doubles | None = None  # the log of the factor by which an item's rank is divided
    grouped: tuple[tuple[Rule, Members], ...] = ()
    pins: tuple[tuple[int, int], ...] = ()  # a place from 0, and an item
    _tables: list[Groups] = field(default_factory=list)  # shared while `grouped` is the same

    @property
    def rearranges(self) -> bool:
        return self.lift is not None or bool(self.grouped or self.pins)

    @cached_property
    def spread(self) -> float:
        """The largest factor by which boosts change two items' ranks against each other."""
        return 1.0 if self.lift is None else math.exp(min(float(np.ptp(self.lift)), 50))

    @property
    def groups(self) -> Groups:
        """The groups of all caps and diversity rules, numbered in one series."""
        if not self._tables:
            self._tables.append(self._group_table())
        return self._tables[0]

    def _group_table(self) -> Groups:
        counts = np.array([members.width for _, members in self.grouped], np.int64)
        items, groups = [np.empty(0, np.int32)], [np.empty(0, np.int32)]
        for (_, members), first in zip(self.grouped, np.cumsum(counts) - counts, strict=True):
            items.append(members.items)
            groups.append(members.groups + np.int32(first))
        rows, columns = np.concatenate(items), np.concatenate(groups)
        order, shape = np.argsort(rows, kind="stable"), (self.size, int(counts.sum()))
        table = Sparse.from_sorted(rows[order], columns[order], np.ones(len(rows), "f4"), shape)
        caps = np.repeat([rule.action == "cap" for rule, _ in self.grouped], counts)
        numbers = np.repeat([float(rule.number) for rule, _ in self.grouped], counts)
        windows = np.repeat([rule.window for rule, _ in self.grouped], counts).astype(np.int32)
        return Groups(
            table, np.where(caps, numbers, np.inf), np.where(caps, 0, np.log(numbers)), windows
        )


class _Column:
    """One attribute, with the answers to the comparisons that were made with it."""

    def __init__(self, values: pl.Series) -> None:
        self.values = values
        self.matching = lru_cache(_CACHE_BYTES // max(len(values), 4096))(self._matching)
        self.texts_of = lru_cache(1024)(self._texts_of)
        self.is_text = values.dtype in (pl.String, pl.List(pl.String))

    def _matching(self, operator: str, wanted: tuple[str, ...]) -> Mask:
        column = self.values
        if operator == "!=":
            return ~self.matching("=", wanted)
        if not column.count():
            return np.zeros(len(column), np.bool_)
        if operator == "contains":
            texts = column.list.join("\n") if column.dtype == pl.List else column.cast(pl.String)
            found = texts.str.to_lowercase().str.contains_any([each.lower() for each in wanted])
            return found.fill_null(False).to_numpy()
        table = Entities(column, column.to_frame(), np.empty(0, np.bool_))
        if operator == "=":
            return table.matching({column.name: wanted})
        if column.dtype in (pl.List, pl.Boolean) or (
            column.dtype == pl.String and wanted[0].lstrip("-").replace(".", "", 1).isdigit()
        ):
            raise LikemindError(f"`{operator}` needs numbers, and {column.name!r} holds none.")
        inside = table.matching({column.name: {"max" if "<" in operator else "min": wanted[0]}})
        return inside if "=" in operator else inside & ~self.matching("=", wanted[:1])

    @cached_property
    def members(self) -> Members:
        frame = self.values.to_frame("value").with_row_index("item")
        if self.values.dtype == pl.List:
            frame = frame.explode("value").unique(maintain_order=True)
        frame = frame.drop_nulls()
        coded = Coded.of(frame["value"].cast(pl.String))
        return Members(frame["item"].to_numpy().astype(np.int32), coded.codes, len(coded.values))

    @cached_property
    def sample(self) -> "_Column":
        """One of its values, which is enough to tell whether a comparison can be made."""
        return _Column(self.values.drop_nulls().head(1))

    def holds_for(self, item: int, test: Comparison) -> bool:
        """Text is compared directly: hundreds of masks of a large catalogue overflow the cache."""
        _, operator, wanted, _ = test
        if self.is_text and operator in ("=", "!="):
            return any(text in wanted for text in self.texts_of(item)) == (operator == "=")
        try:
            return bool(self.matching(operator, wanted)[item])
        except LikemindError:
            return operator == "!="

    def _texts_of(self, item: int) -> tuple[str, ...]:
        value = self.values[item]
        values = value.to_list() if isinstance(value, pl.Series) else [value]
        return tuple(id_text(each) for each in values if each is not None)


class _Schedule(NamedTuple):
    """The rules that are valid at some time, and for how long around it no other is."""

    fixed: tuple[Rule, ...]
    relative: tuple[Rule, ...]  # those that depend on the page's product
    start: float
    end: float


class RuleSet:
    """Rules in the order given, sorted once by their dates and by what they depend on."""

    def __init__(self, rules: Sequence[Rule] = ()) -> None:
        self.rules = tuple(rules)
        self._latest = _Schedule((), (), 0, 0)

    def at(self, time: float) -> _Schedule:
        if not (latest := self._latest).start <= time < latest.end:
            valid = [rule for rule in self.rules if rule.start <= time < rule.end]
            changes = [each for rule in self.rules for each in (rule.start, rule.end)]
            latest = self._latest = _Schedule(
                tuple(rule for rule in valid if not _is_relative(rule)),
                tuple(filter(_is_relative, valid)),
                max((each for each in changes if each <= time), default=-math.inf),
                min((each for each in changes if each > time), default=math.inf),
            )
        return latest


def _is_relative(rule: Rule) -> bool:
    return bool(rule.trigger) or any(each.this for each in rule.condition)


class _Triggers:
    """Rules by a text that their `if` asks for, so that a page need not test hundreds."""

    def __init__(self, rules: tuple[Rule, ...], column: Callable[[str], _Column]) -> None:
        self._rules, self._column = rules, column
        self._by_text: dict[str, dict[str, list[int]]] = {}  # by attribute, then by value
        self._others: list[int] = []
        for number, rule in enumerate(rules):
            for name, operator, values, _ in rule.trigger:
                if operator == "=" and column(name).is_text:
                    for value in values:
                        self._by_text.setdefault(name, {}).setdefault(value, []).append(number)
                    break
            else:
                self._others.append(number)

    def met_by(self, items: Sequence[int]) -> list[Rule]:
        """In order, the rules whose `if` holds for any of the items, or that have none."""
        met = set()
        for item in items:
            found = [self._others]
            for name, numbers in self._by_text.items():
                found += [numbers.get(text, []) for text in self._column(name).texts_of(item)]
            for number in chain(*found):
                tests = self._rules[number].trigger
                if all(self._column(test.attribute).holds_for(item, test) for test in tests):
                    met.add(number)
        return [self._rules[number] for number in sorted(met)]


class Compiler:
    """For one version of the items' attributes. Threads may share it.

    A stored rule can outlive the attribute that it names, and must not stop every list. So only
    `check` raises, and elsewhere a comparison that cannot be made is one with a missing value.
    """

    def __init__(self, items: Entities, earlier: "Compiler | None" = None) -> None:
        require_polars("Applying rules")
        self._attributes, self._nothing = items.attributes, Effects(len(items))
        columns = {each.name: each for each in items.attributes if each.dtype != pl.Array}
        if items.title_column and "title" not in columns:
            columns["title"] = columns[items.title_column].alias("title")
        if items.category_column and "category" not in columns:
            columns["category"] = columns[items.category_column].alias("category")
        columns[_ID] = items.ids.cast(pl.String).alias(_ID)
        old = {} if earlier is None else earlier._columns
        # A change of one price leaves what was compiled for the other attributes.
        self._columns: dict[str, _Column] = {
            name: old[name]
            if name in old and old[name].values.equals(values, check_dtypes=True)
            else _Column(values)
            for name, values in columns.items()
        }
        self._missing = _Column(pl.Series("", dtype=pl.String).clear(len(items)))
        self._applied = lru_cache(max(_CACHE_BYTES // max(9 * len(items), 1 << 15), 32))(
            self._apply
        )
        self._triggers = lru_cache(256)(lambda rules: _Triggers(rules, self._column))

    @staticmethod
    def of(data: Dataset, items: Entities) -> "Compiler":
        """The one for a model's catalogue, which a change of stock does not replace."""
        known = _COMPILERS.get(data.items)
        if known is None or known._attributes is not items.attributes:
            known = _COMPILERS[data.items] = Compiler(items, known)
        return known

    def check(self, rule: Rule) -> None:
        """Refuse a rule that names an unknown attribute, or compares one with an unfit value."""
        tests = rule.condition + rule.trigger
        try:
            for name in (rule.per, *(name for t in tests for name in (t.attribute, t.this))):
                if name is not None and name not in self._columns:
                    raise unknown_name("attribute", name[:100], self._columns)
            for test in tests:
                if not test.this:
                    self._columns[test.attribute].sample.matching(test.operator, test.values)
        except LikemindError as error:
            raise rule.fault(error) from None

    def effects(self, sets: Sequence[RuleSet], time: float, anchors: Sequence[int]) -> Effects:
        """Of the rules that hold at that time, on the page of a product or a cart."""
        schedules, effects = [each.at(time) for each in sets], self._nothing
        for each in schedules:
            effects = self._applied(effects, each.fixed, ()) if each.fixed else effects
        if not (known := [item for item in anchors if item >= 0]):
            return effects
        relative = tuple(
            rule for each in schedules for rule in self._triggers(each.relative).met_by(known)
        )
        if not relative:
            return effects
        # By the product's values, and not by the product, so that pages share their effects.
        names = dict.fromkeys(test.this for rule in relative for test in rule.condition)
        page = tuple((name, self._column(name).texts_of(known[-1])) for name in names if name)
        return self._applied(effects, relative, page)

    def _apply(self, effects: Effects, rules: tuple[Rule, ...], page: _Page) -> Effects:
        allowed, lift, grouped, pins = effects.allowed, effects.lift, [], []
        for rule in rules:
            if rule.per is not None:
                grouped.append((rule, self._column(rule.per).members))
                continue
            condition = tuple(
                test._replace(values=dict(page)[test.this]) if test.this else test
                for test in rule.condition
            )
            if not all(each.values for each in condition):
                continue  # the page's product has no value to compare with
            mask = self._mask(condition)
            if rule.action in ("only", "exclude"):
                kept = mask if rule.action == "only" else ~mask
                allowed = kept if allowed is None else allowed & kept
            elif rule.action in ("boost", "bury"):
                if lift is None or lift is effects.lift:
                    lift = np.zeros(effects.size) if lift is None else lift.copy()
                lift[mask] += math.log(rule.number) * (1 if rule.action == "boost" else -1)
            elif rule.action == "pin":
                pins += [(int(rule.number) - 1, int(item)) for item in np.flatnonzero(mask)]
            else:
                items = np.flatnonzero(mask).astype(np.int32)
                grouped.append((rule, Members(items, np.zeros_like(items), 1)))
        if grouped:
            effects = replace(effects, grouped=(*effects.grouped, *grouped), _tables=[])
        pins = sorted([*effects.pins, *pins], key=lambda pin: pin[0])
        return replace(effects, allowed=allowed, lift=lift, pins=tuple(pins))

    def _mask(self, condition: Condition) -> Mask:
        mask = None
        for name, operator, values, _ in condition:
            try:
                found = self._column(name).matching(operator, values)
            except LikemindError:
                found = self._missing.matching(operator, values)
            mask = found if mask is None else mask & found
        assert mask is not None
        return mask

    def _column(self, name: str) -> _Column:
        return self._columns.get(name, self._missing)


_COMPILERS: "WeakKeyDictionary[Entities, Compiler]" = WeakKeyDictionary()
