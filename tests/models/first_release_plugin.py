"""A plug-in in the first release's style. It wrote saved/others/format-1/plugin.model."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import likemind as lm


class Scale(NamedTuple):
    factors: np.ndarray
    bounds: tuple[float, float]


@dataclass
class Layer:
    scale: Scale | None
    label: str


class Annotated(lm.Model):
    name = "annotated"
    weights: Any
    layers: dict[str, list[Layer]]
    titles: pl.Series
    inner: lm.Model

    def learn(self, data):
        history = data.history.to_scipy()
        self.weights = (history.T @ history).toarray()
        self.layers = {"top": [Layer(Scale(np.arange(3), (0.0, 1.0)), "a"), Layer(None, "b")]}
        self.titles = pl.Series("title", ["x", "y"])
        self.inner = lm.Popular().fit(data)

    def score(self, queries):
        return queries.history.to_scipy() @ self.weights
