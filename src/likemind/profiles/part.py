"""PART (Frank and Witten 1998) for any table, as a scikit-learn style classifier.

It grows part of a pruned decision tree, keeps the path to its heaviest leaf as a rule, removes
the rows that the rule covers, and repeats.
"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from pydantic import TypeAdapter
from sklearn.base import BaseEstimator, ClassifierMixin

from likemind._core.arrays import Doubles
from likemind._core.errors import LikemindError, unknown_name
from likemind._core.files import PathLike, write_text
from likemind._core.settings import Settings, setting
from likemind.profiles.rules import Column, Predictions, Rule, RuleList, learn_rules

FORMAT = 1
_KIND = "likemind rules"


class PARTSettings(Settings):
    min_leaf: float = setting(2, "The fewest rows that two branches of a test must have.", ge=1)
    confidence: float = setting(0.25, "Lower values prune more.", gt=0, le=0.5)


class PART(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """An ordered list of if-then rules, from numeric and nominal columns with missing values.

    A Polars Enum or a pandas Categorical declares the order of its values, which settles ties.
    Other text is in sorted order. Every `frame` is a Polars or pandas table, a dict of columns or
    a 2-D array.

    Args:
        min_leaf: The fewest rows that two branches of a test must have.
        confidence: Lower values prune more. At most 0.5.

    Example:
        >>> rules = lm.PART().fit({"books": [0, 1, 2, 7, 8, 9]}, ["no"] * 3 + ["yes"] * 3)
        >>> print(rules)
        1. If books is at most 2: no (3 covered, 0 wrong)
        2. Otherwise: yes (3 covered, 0 wrong)
    """

    def __init__(self, min_leaf: float = 2, confidence: float = 0.25) -> None:
        self.min_leaf, self.confidence = min_leaf, confidence
        self._rule_list: RuleList | None = None
        self._checked_settings()

    def fit(self, frame: Any, labels: Any) -> Self:
        """Learn the rules.

        Args:
            frame: The training rows.
            labels: The class of each row. A row whose label is null is skipped.

        Returns:
            This classifier.

        Example:
            >>> len(lm.PART().fit({"books": [0, 1, 8, 9]}, ["no", "no", "yes", "yes"]).rules_)
            2
        """
        settings = self._checked_settings()
        table, labels = _as_table(frame), _as_series(labels)
        if not table.width or len(table) != len(labels):
            raise LikemindError(
                f"PART needs columns, and a label for each row. There are {table.width:,} "
                f"columns, {len(table):,} rows and {len(labels):,} labels."
            )
        if labels.null_count() == len(labels):
            raise LikemindError("There are no labelled rows to learn from.")
        table, labels = table.filter(labels.is_not_null()), labels.drop_nulls()
        columns, classes = [_describe(column) for column in table], _declared(labels)
        codes = _positions(labels.cast(classes.dtype), classes).to_numpy().astype(np.int32)
        values = _values(table, columns)
        self._rule_list = learn_rules(columns, values, classes.to_list(), codes, **dict(settings))
        return self

    def predict(self, frame: Any) -> np.ndarray:
        """Classify rows. A nominal value that training did not declare counts as missing.

        Args:
            frame: Rows with the training columns.

        Returns:
            The likeliest class of each row.

        Example:
            >>> part = lm.PART().fit({"books": [0, 1, 8, 9]}, ["no", "no", "yes", "yes"])
            >>> part.predict({"books": [0, 7]}).tolist()
            ['no', 'yes']
        """
        return self.classes_[self._predictions(frame).classes]

    def predict_proba(self, frame: Any) -> Doubles:
        """Estimate class probabilities. A row that lacks a tested value meets a rule in part.

        Args:
            frame: Rows with the training columns.

        Returns:
            An array of rows x classes, in the order of `classes_`.

        Example:
            >>> part = lm.PART().fit({"books": [0, 1, 8, 9]}, ["no", "no", "yes", "yes"])
            >>> part.predict_proba({"books": [0, None]}).tolist()
            [[1.0, 0.0], [0.5, 0.5]]
        """
        return self._predictions(frame).probabilities

    def apply(self, frame: Any) -> np.ndarray:
        """Find the rule that classifies each row.

        Args:
            frame: Rows with the training columns.

        Returns:
            Positions in `rules_`. For a row with missing values, of the rule that counted most.

        Example:
            >>> part = lm.PART().fit({"books": [0, 1, 8, 9]}, ["no", "no", "yes", "yes"])
            >>> part.apply({"books": [0, 7]}).tolist()
            [0, 1]
        """
        return self._predictions(frame).rules

    def score(self, frame: Any, labels: Any) -> float:
        """Measure the accuracy.

        Args:
            frame: Rows with the training columns.
            labels: Their true classes. A row whose label is null is skipped.

        Returns:
            The share of the rows that `predict` gets right.

        Example:
            >>> part = lm.PART().fit({"books": [0, 1, 8, 9]}, ["no", "no", "yes", "yes"])
            >>> part.score({"books": [0, 7]}, ["no", "no"])
            0.5
        """
        labels = _as_series(labels)
        correct = self.predict(frame) == labels.to_numpy()
        return float(correct[labels.is_not_null().to_numpy()].mean())

    @property
    def rule_list(self) -> RuleList:
        """The rules, with the columns and classes that they refer to."""
        if self._rule_list is None:
            raise LikemindError("PART has not been fitted. Call fit(frame, labels) first.")
        return self._rule_list

    @property
    def rules_(self) -> tuple[Rule, ...]:
        """The rules in order. Each has `conditions`, a `label`, `covered` and `wrong`."""
        return self.rule_list.rules

    @property
    def classes_(self) -> np.ndarray:
        """The classes, in their declared order or else sorted."""
        return np.array(self.rule_list.classes)

    def __str__(self) -> str:
        return repr(self) if self._rule_list is None else str(self._rule_list)

    def to_dict(self) -> dict[str, Any]:
        """Export the fitted classifier.

        Returns:
            Its settings, columns, classes and rules, as values that JSON can hold.

        Example:
            >>> part = lm.PART().fit({"books": [0, 1, 8, 9]}, ["no", "no", "yes", "yes"])
            >>> first, *_ = part.to_dict()["rules"]
            >>> first["label"]
            'no'
        """
        settings = dict(self._checked_settings())
        return {"kind": _KIND, "format": FORMAT, "settings": settings, **asdict(self.rule_list)}

    def save(self, path: PathLike) -> None:
        """Write `to_dict` as JSON, which `load` reads.

        Args:
            path: The file to write. One that exists is replaced.
        """
        write_text(path, json.dumps(self.to_dict(), indent=1))

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Open a saved classifier.

        Args:
            path: A file that `save` wrote.

        Returns:
            The fitted classifier.

        Example:
            >>> part = lm.PART().fit({"books": [0, 1, 8, 9]}, ["no", "no", "yes", "yes"])
            >>> part.save("rules.json")
            >>> lm.PART.load("rules.json").rules_ == part.rules_
            True
        """
        try:
            saved = json.loads(Path(path).expanduser().read_bytes())
            if saved["kind"] != _KIND or saved["format"] > FORMAT:
                raise ValueError(f"this version reads {_KIND!r} up to format {FORMAT}")
            loaded = cls(**saved["settings"])
            loaded._rule_list = rules = TypeAdapter(RuleList).validate_python(saved)
            rules.apply(np.empty((len(rules.columns), 0)))
        except (OSError, LookupError, TypeError, ValueError) as error:
            raise LikemindError(f"Cannot read rules from {path}: {error}") from error
        return loaded

    def _checked_settings(self) -> PARTSettings:
        return PARTSettings.parse("PART", self.get_params())

    def _predictions(self, frame: Any) -> Predictions:
        return self.rule_list.apply(_values(_as_table(frame), list(self.rule_list.columns)))

    def __sklearn_is_fitted__(self) -> bool:
        return self._rule_list is not None


def _as_table(frame: Any) -> pl.DataFrame:
    if hasattr(frame, "iloc"):
        return pl.DataFrame([_as_series(frame[name]).rename(str(name)) for name in frame.columns])
    if isinstance(frame, np.ndarray) and frame.dtype == object:
        frame = frame.tolist()
    return pl.DataFrame(frame, orient="row" if isinstance(frame, np.ndarray | list) else None)


def _as_series(values: Any) -> pl.Series:
    """With nulls for whatever is missing, and a pandas Categorical of text as an Enum."""
    if isinstance(values, np.ndarray) and values.dtype == object:
        values = values.tolist()
    if not hasattr(values, "iloc"):
        series = values.to_series() if isinstance(values, pl.DataFrame) else pl.Series(values)
    elif isinstance(values.dtype, np.dtype) and values.dtype != object:
        series = pl.Series(values.to_numpy())
    else:
        series = pl.Series(values.astype(object).where(values.notna(), None).tolist(), strict=False)
        if hasattr(values, "cat") and series.dtype == pl.String:
            series = series.cast(pl.Enum(map(str, values.cat.categories)))
    return series.fill_nan(None) if series.dtype.is_float() else series


def _declared(series: pl.Series) -> pl.Series:
    if isinstance(series.dtype, pl.Enum):
        return series.dtype.categories
    keeps_type = series.dtype.is_numeric() or series.dtype == pl.Boolean
    return (series if keeps_type else series.cast(pl.String)).drop_nulls().unique().sort()


def _describe(series: pl.Series) -> Column:
    if series.dtype.is_numeric() or series.dtype == pl.Null:
        return Column(series.name)
    if series.dtype not in (pl.String, pl.Enum, pl.Categorical, pl.Boolean):
        raise LikemindError(
            f"The column {series.name!r} holds {series.dtype}. PART takes numbers, text and "
            "booleans."
        )
    return Column(series.name, tuple(_declared(series).cast(pl.String)))


def _positions(series: pl.Series, declared: pl.Series) -> pl.Series:
    places = pl.Series(np.arange(len(declared), dtype=np.float64))
    return series.replace_strict(declared, places, default=None, return_dtype=pl.Float64)


def _values(table: pl.DataFrame, columns: list[Column]) -> Doubles:
    values = np.empty((len(columns), len(table)))
    for line, column in zip(values, columns, strict=True):
        if column.name not in table.columns:
            raise unknown_name("column", column.name, table.columns)
        series = table[column.name]
        if column.values is not None:
            declared = pl.Series(column.values, dtype=pl.String)
            line[:] = _positions(series.cast(pl.String), declared).to_numpy()
            continue
        try:
            line[:] = series.cast(pl.Float64).to_numpy()
        except pl.exceptions.PolarsError:
            raise LikemindError(f"The column {column.name!r} should hold numbers.") from None
        if np.isinf(line).any():
            raise LikemindError(f"The column {column.name!r} holds an infinite number.")
    return values
