"""SASRec (Kang and McAuley 2018)."""

from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import model_validator

from likemind._core.settings import Range, setting
from likemind.models.neural.base import NeuralModel
from likemind.models.neural.settings import NeuralSettings

if TYPE_CHECKING:
    from torch import nn


class SASRecSettings(NeuralSettings):
    blocks: int = setting(2, "Blocks of self-attention.", ge=1, le=24)
    heads: int = setting(2, "Attention heads. They must divide the factors.", ge=1, le=64)
    dropout: float | None = setting(
        None,
        "The share of activations dropped in training. By default from 0.5, with up to 15 events "
        "for each item, down to 0.1 with 200.",
        ge=0,
        le=0.9,
        search=Range(0.0, 0.6),
    )

    @model_validator(mode="after")
    def _heads_divide_factors(self) -> Self:
        if self.factors % self.heads:
            raise ValueError(f"heads={self.heads} does not divide factors={self.factors}")
        return self


class SASRec(NeuralModel):
    """A transformer that reads the latest items in order and predicts the next.

    s(u, i) = f(e(h1), ..., e(hn)) . e(i)

    e gives an item's embedding, h1 to hn are the latest items of H(u), and f is causal
    self-attention (Kang and McAuley 2018). Two things differ from the paper, and both shorten
    training: the loss is a sampled softmax, and attention discounts distance in place of learning
    an embedding for each position. It needs the extra `neural`.

    Example:
        >>> len(lm.SASRec(epochs=1).fit(lm.load("demo:rows=2000")).recommend("u1", n=3))
        3
    """

    name = "sasrec"
    settings: SASRecSettings

    def encoder(self) -> "nn.Module":
        from likemind.models.neural.transformer import Transformer

        settings = self.settings
        if (dropout := settings.dropout) is None:
            # The rates that validated best on a sparse set and on a dense one.
            events = len(self.data) / max(int(np.count_nonzero(self.data.popularity)), 1)
            dropout = float(np.interp(np.log(events), np.log([15, 200]), [0.5, 0.1]))
        return Transformer(settings.factors, settings.blocks, settings.heads, dropout)
