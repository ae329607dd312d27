"""SASRec's encoder: blocks of causal self-attention."""

from typing import cast

import torch
from torch import Tensor, nn


class Transformer(nn.Module):
    """From embeddings to states, both sequences x places x factors. No place sees a later one."""

    def __init__(self, factors: int, blocks: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.blocks = nn.ModuleList(_Block(factors, heads, dropout) for _ in range(blocks))
        self.first = nn.Sequential(nn.LayerNorm(factors), nn.Dropout(dropout))
        self.last = nn.LayerNorm(factors)

    def forward(self, embeddings: Tensor) -> Tensor:
        places = torch.arange(embeddings.shape[1], device=embeddings.device)
        steps_back = places[:, None] - places
        # ALiBi (Press et al. 2022): each head discounts distance at its own rate, from 1/2 to 1/32.
        slopes = torch.logspace(-1, -5, self.heads, base=2, device=embeddings.device)
        bias = (-slopes[:, None, None] * steps_back).masked_fill(steps_back < 0, -torch.inf)
        states: Tensor = self.first(embeddings)
        for block in self.blocks:
            states = block(states, bias[None])
        return cast(Tensor, self.last(states))


class _Block(nn.Module):
    def __init__(self, factors: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(factors), nn.Linear(factors, 3 * factors))
        self.merge = nn.Sequential(nn.Linear(factors, factors), nn.Dropout(dropout))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(factors),
            nn.Linear(factors, 2 * factors),
            nn.ReLU(),
            nn.Linear(2 * factors, factors),
            nn.Dropout(dropout),
        )

    def forward(self, states: Tensor, bias: Tensor) -> Tensor:
        by_head = self.project(states).unflatten(2, (3, self.heads, -1))
        query, key, value = by_head.permute(2, 0, 3, 1, 4)
        # Written out, since the fused kernel's backward pass is six times slower in CPU bfloat16.
        logits = (query * query.shape[-1] ** -0.5) @ key.mT
        attended = (logits + bias.to(logits.dtype)).softmax(-1) @ value
        states = states + self.merge(attended.transpose(1, 2).flatten(2))
        return cast(Tensor, states + self.feed_forward(states))
