"""Item embeddings around an encoder. Training and answering run the same forward pass."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from likemind._core.arrays import Codes, Floats, Positions

_INITIAL_SPREAD = 0.05
_PLACES_PER_PASS = 4096  # so that the activations stay in the CPU's cache


@contextmanager
def serial_torch() -> Iterator[None]:
    """Hold PyTorch to one thread. Its own pool is many times slower once a core is shared."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class Windows(NamedTuple):
    """Runs of `items`, oldest first: each has `lengths` items from `starts` on."""

    items: Codes
    starts: Positions
    lengths: Positions

    def take(self, chosen: Positions) -> "Windows":
        return Windows(self.items, self.starts[chosen], self.lengths[chosen])

    def padded(self, shift: int = 0) -> Tensor:
        """Windows x places. The padding comes last, where a causal encoder cannot see it."""
        places = np.minimum(np.arange(self.lengths.max()), self.lengths[:, None] - 1)
        return torch.from_numpy(self.items[self.starts[:, None] + places + shift].astype(np.int64))

    def batches(self, size: int, ties: Floats | float = 0.0) -> list[Positions]:
        """Groups of about `size` places. Lengths in one are alike, so little of it is padding."""
        order = np.argsort(self.lengths + ties, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(self.lengths[order].cumsum() // size)) + 1)


class Network(nn.Module):
    """An item's score is the dot product of its embedding and the encoder's latest state."""

    def __init__(self, items: int, factors: int, encoder: nn.Module) -> None:
        super().__init__()
        self.embeddings, self.encoder = nn.Embedding(items, factors), encoder
        nn.init.normal_(self.embeddings.weight, std=_INITIAL_SPREAD)
        for name, module in list(encoder.named_modules()):
            if name and type(module) is nn.Dropout:
                encoder.set_submodule(name, SeededDropout(module.p))

    @torch.no_grad()
    @serial_torch()
    def latest_states(self, windows: Windows) -> Floats:
        """The state after each window's last item, or NaN for an empty window."""
        weights = self.embeddings.weight
        states = np.full((len(windows.starts), weights.shape[1]), np.nan, np.float32)
        for batch in windows.batches(_PLACES_PER_PASS):
            if len(batch := batch[windows.lengths[batch] > 0]):
                part = windows.take(batch)
                encoded = self.encoder(self.embeddings(part.padded().to(weights.device)))
                states[batch] = encoded.cpu().numpy()[np.arange(len(batch)), part.lengths - 1]
        return states


class SeededDropout(nn.Dropout):
    """Draws from its own thread's `source.random`, so that threads cannot change a result.

    A byte decides each activation. PyTorch's own draws took a quarter of a step on the CPU.
    """

    source = threading.local()

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or input.device.type != "cpu":
            return super().forward(input)
        words = self.source.random.bit_generator.random_raw(input.numel() // 8 + 1)
        dropped = min(round(256 * self.p), 255)
        kept = (words.view(np.uint8)[: input.numel()] >= dropped).view(np.uint8)
        return input * (
            torch.from_numpy(kept).view(input.shape).to(input.dtype) / (1 - dropped / 256)
        )
