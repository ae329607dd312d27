"""The base class of neural sequence models."""

import threading
from collections.abc import Sequence
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from likemind._core.arrays import Floats
from likemind._core.errors import LikemindError
from likemind.data.dataset import Dataset
from likemind.kernels.lists.dots import BATCH_SIZE, Dots, ItemVectors
from likemind.models.base import Model
from likemind.models.needs import ORDER, Need
from likemind.models.neural.settings import NeuralSettings
from likemind.pipeline.queries import Queries
from likemind.pipeline.results import Contribution
from likemind.pipeline.scorer import Tags

if TYPE_CHECKING:
    from torch import nn

    from likemind.models.neural.network import Network

PYTORCH = Need(
    "PyTorch",
    lambda _: find_spec("torch") is not None,
    'Install likemind with its extra `neural`: in a clone, pip install ".[neural]".',
)
_ITEMS_EXPLAINED = 8
_seeding = threading.Lock()  # PyTorch's random numbers belong to the whole process


class NeuralModel(Model):
    """A PyTorch model of the next item. A subclass only writes `encoder`.

    This class supplies the item embeddings, batches, the sampled softmax, early stopping, the GPU,
    saving and serving.

    Example:
        >>> import torch
        >>> class Markov(lm.NeuralModel):
        ...     name = "neural-markov"
        ...     def encoder(self):
        ...         return torch.nn.Linear(self.settings.factors, self.settings.factors)
        >>> len(Markov(epochs=1).fit(lm.load("demo:rows=2000")).recommend("u1", n=3))
        3
    """

    needs = (ORDER, PYTORCH)
    settings: NeuralSettings
    best_epoch: int

    def encoder(self) -> "nn.Module":
        """Build the untrained encoder.

        Returns:
            A module from embeddings to states, both sequences x places x `settings.factors`. The
            state at a place predicts the next item, and must not depend on later places.
        """
        raise NotImplementedError

    def learn(self, data: Dataset) -> None:
        import torch

        from likemind.models.neural.network import serial_torch
        from likemind.models.neural.training import Trainer

        with _seeding, torch.random.fork_rng(), serial_torch():
            torch.manual_seed(self.settings.seed)
            trainer = Trainer(self._untrained(), data.sequences, self.settings)
            self._network, self.best_epoch = trainer.run(f"Training {self.name}")

    def score(self, queries: Queries) -> Dots:
        from likemind.models.neural.network import Windows

        sequences = queries.sequences
        ends = sequences.indptr[1:].astype(np.intp)
        # A network that had nothing to learn from reads nothing, and so has no opinion.
        longest = self.settings.max_length if self.best_epoch else 0
        lengths = np.minimum(ends - sequences.indptr[:-1], longest)
        states = self._network.latest_states(Windows(sequences.items, ends - lengths, lengths))
        return self._items.dots(states)

    def contributions(self, query: Queries, item: int) -> list[Contribution]:
        """How the score changes as each earlier item joins the later ones, from the last back."""
        from likemind.models.neural.network import Windows

        history = query.sequences.items[-self.settings.max_length :]
        lengths = np.unique(np.append(np.arange(1, _ITEMS_EXPLAINED), len(history)))
        lengths = lengths[lengths <= len(history)]
        states = self._network.latest_states(Windows(history, len(history) - lengths, lengths))
        gains = np.diff(states @ self._items.vectors[item], prepend=0).tolist()
        titles = self.data.items.titles.gather(history[-lengths])
        reasons = [f"{title} came before" for title in titles]
        if len(history) > _ITEMS_EXPLAINED:
            reasons[-1] = "the earlier history"
        return list(map(Contribution, reasons, gains))

    def related(self, item: int) -> Floats | None:
        return self._items.cosines(item) if self.best_epoch else None

    @property
    def notes(self) -> Sequence[str]:
        if not self.best_epoch:
            return [f"{self.name} learned nothing, since no user has a second event."]
        return [f"{self.name} keeps its weights from epoch {self.best_epoch}."]

    @property
    def tags(self) -> Tags:
        return Tags(batch_size=BATCH_SIZE)

    def get_state(self) -> dict[str, Any]:
        weights = {name: value.numpy() for name, value in self._network.state_dict().items()}
        return super().get_state() | {"weights": weights}

    def set_state(self, state: dict[str, Any]) -> None:
        if not PYTORCH.is_met(self.data):
            raise LikemindError(f"The saved {self.name} needs PyTorch. {PYTORCH.remedy}")
        import torch

        super().set_state(state)
        with _seeding, torch.random.fork_rng(devices=[]):
            self._network = self._untrained().eval()
        self._network.load_state_dict({k: torch.tensor(v) for k, v in state["weights"].items()})

    def _untrained(self) -> "Network":
        from likemind.models.neural.network import Network

        return Network(len(self.data.items), self.settings.factors, self.encoder())

    @cached_property
    def _items(self) -> ItemVectors:
        return ItemVectors(self._network.embeddings.weight.detach().numpy(), self.settings.factors)
