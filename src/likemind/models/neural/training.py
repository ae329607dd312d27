"""Training a network to predict each next item, with a sampled softmax and early stopping."""

import copy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from likemind._core.arrays import Positions
from likemind._core.errors import LikemindError
from likemind._core.pool import map_chunks
from likemind._core.progress import Progress
from likemind.data.histories import Sequences
from likemind.models.neural.network import Network, SeededDropout, Windows, serial_torch
from likemind.models.neural.settings import NeuralSettings

_WARM_UP_STEPS = 30
_FEWEST_STEPS_PER_EPOCH = 48  # small data gets smaller batches
_AVERAGED_SHARE = 1 / 8  # the kept weights average about this last share of all steps
_SAMPLING_POWER = 0.75  # negatives are drawn by popularity to this power, as in word2vec
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.02, 5000
_PLACES_PER_SHARD = 2048  # of a batch, for one thread
_MOST_NEGATIVES = 4096
_CUT_OFF = 50  # deeper than a list, so that the figure varies less between epochs
_SCORES_AT_ONCE = 1 << 22


class Outcome(NamedTuple):
    network: Network
    epochs: int  # after which it was best on validation


class Trainer:
    """Some users' last items are held out. Training stops when their ranks stop improving."""

    def __init__(self, network: Network, sequences: Sequences, settings: NeuralSettings) -> None:
        self.settings, self.items = settings, sequences.items
        self.random = np.random.default_rng(settings.seed)
        if settings.device not in ("auto", "cpu", best := best_device()):
            raise LikemindError(f"PyTorch finds no {settings.device} device here. Use device=auto.")
        self.device = torch.device(best if settings.device == "auto" else settings.device)
        self.network = network.to(self.device).train()
        self.average = copy.deepcopy(self.network).eval()
        self.optimizer = torch.optim.AdamW(
            self.network.parameters(),
            betas=(0.9, 0.98),
            weight_decay=settings.weight_decay,
            fused=True,
        )
        self.steps = 0

        self.starts = sequences.indptr[:-1].astype(np.intp)
        # A user's every item but the first is a target.
        self.targets = np.maximum(np.diff(sequences.indptr.astype(np.intp)) - 1, 0)
        count = min(int(_HELD_OUT_SHARE * self.targets.sum()), _MOST_HELD_OUT)
        self.held_out = self.random.permutation(np.flatnonzero(self.targets))[:count]
        self.targets[self.held_out] -= 1
        size = min(settings.batch_size, int(self.targets.sum()) // _FEWEST_STEPS_PER_EPOCH)
        self.batch_size = max(size, settings.max_length)

        counts = np.bincount(self.items, minlength=network.embeddings.num_embeddings)
        self.negatives = settings.negatives or min(max(len(counts) // 4, 64), _MOST_NEGATIVES)
        chances = (counts + 1.0) ** _SAMPLING_POWER
        self.cumulative = chances.cumsum() / chances.sum()
        expected = self.negatives * chances / chances.sum()
        self.log_expected = torch.tensor(np.log(expected), dtype=torch.float32, device=self.device)

    def run(self, label: str) -> Outcome:
        settings, best, values = self.settings, Outcome(self.average, 0), []
        with Progress(label, settings.epochs) as progress:
            for epoch in range(1, settings.epochs + 1 if self.targets.any() else 0):
                windows = self._windows()
                ties = self.random.random(len(windows.starts), np.float32)
                batches = windows.batches(self.batch_size, ties)
                for place in self.random.permutation(len(batches)):
                    self._step(windows.take(batches[place]))
                    progress.advance(1 / len(batches))
                if not self.average.embeddings.weight.isfinite().all():
                    raise LikemindError(f"{label} diverged. Lower its learning_rate.")
                values.append(self._validation())
                if values[-1] == max(values):
                    best = Outcome(copy.deepcopy(self.average), epoch)
                if len(self.held_out) and len(values) - np.argmax(values) > settings.patience:
                    break
        return Outcome(best.network.cpu(), best.epochs)

    def _windows(self) -> Windows:
        """Inputs that predict every target once. Long histories are cut anew in each epoch."""
        length, targets = self.settings.max_length, self.targets
        shifts = np.where(targets > length, self.random.integers(length, size=len(targets)), 0)
        counts = -(-(targets + shifts) // length)
        users = np.arange(len(counts)).repeat(counts)
        cuts = (np.arange(len(users)) - (counts.cumsum() - counts)[users]) * length - shifts[users]
        firsts, ends = cuts.clip(min=0), np.minimum(cuts + length, targets[users])
        return Windows(self.items, self.starts[users] + firsts, ends - firsts)

    def _step(self, windows: Windows) -> None:
        self.steps += 1
        rate = self.settings.learning_rate * min(self.steps / _WARM_UP_STEPS, 1)
        self.optimizer.param_groups[0]["lr"] = rate
        weights = [each for each in self.network.parameters() if each.requires_grad]
        shards = -(-self.batch_size // _PLACES_PER_SHARD)
        shards = min(shards, len(windows.starts)) if self.device.type == "cpu" else 1

        def gradients(shard: int, _: int) -> tuple[Tensor, ...]:
            random = np.random.default_rng([self.settings.seed, self.steps, shard])
            SeededDropout.source.random = random
            part = windows.take(np.arange(shard, len(windows.starts), shards))
            with serial_torch():
                loss = self._loss(part, random) / self.batch_size
                return torch.autograd.grad(loss, weights, materialize_grads=True)

        for each, *parts in zip(weights, *map_chunks(gradients, shards, 1), strict=True):
            each.grad = sum(parts[1:], parts[0]).contiguous()
        self.optimizer.step()
        # Averaging gives what a falling learning rate would, wherever training stops.
        weight = 1 / (1 + _AVERAGED_SHARE * (self.steps - 1))
        pairs = zip(
            *(each.state_dict().values() for each in (self.average, self.network)), strict=True
        )
        for mean, latest in pairs:
            mean.copy_(mean.lerp(latest, weight) if mean.is_floating_point() else latest)

    def _loss(self, windows: Windows, random: np.random.Generator) -> Tensor:
        """The softmax of each target against negatives that all these windows share."""
        inputs, count = windows.padded(), self.negatives
        real = torch.from_numpy(
            np.flatnonzero(np.arange(inputs.shape[1]) < windows.lengths[:, None])
        )
        # Evenly spaced draws vary less than independent ones.
        draws = (np.arange(count) + random.random()) / count
        negatives = torch.from_numpy(np.searchsorted(self.cumulative[:-1], draws))
        # One look-up, since each makes a gradient as large as the catalogue.
        wanted = torch.cat([inputs.flatten(), windows.padded(1).flatten()[real], negatives])
        vectors = self.network.embeddings(wanted.to(self.device))
        is_short = has_bfloat16(self.device)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=is_short):
            vectors = vectors.bfloat16() if is_short else vectors
            given, targets, others = vectors.split([inputs.numel(), len(real), count])
            states = self.network.encoder(given.view(*inputs.shape, -1)).flatten(0, 1)
            states = states.index_select(0, real.to(self.device))
            # Less the log of how often each is drawn, their sum estimates the whole catalogue's.
            rivals = functional.linear(states, others, -self.log_expected[negatives])
            own = (states * targets).sum(1, keepdim=True).to(rivals.dtype)
        return -torch.cat([own, rivals], 1).log_softmax(1)[:, 0].float().sum()

    def _validation(self) -> float:
        """The held-out items' nDCG. Where one is new to its user, so are the items it must beat."""
        users, vectors = self.held_out, self.average.embeddings.weight.detach()
        ends: Positions = self.starts[users] + self.targets[users] + 1
        lengths = np.minimum(self.targets[users] + 1, self.settings.max_length)
        size, total = max(_SCORES_AT_ONCE // len(vectors), 1), 0.0
        for batch in (slice(start, start + size) for start in range(0, len(users), size)):
            windows = Windows(self.items, ends[batch] - lengths[batch], lengths[batch])
            states = torch.from_numpy(self.average.latest_states(windows))
            scores = (states.to(self.device) @ vectors.T).cpu().numpy()
            rows, wanted = np.arange(len(scores))[:, None], self.items[ends[batch], None]
            own, seen = scores[rows, wanted], windows.padded().numpy()
            is_new = (seen != wanted).all(1)
            scores[rows[is_new], seen[is_new]] = -np.inf
            ahead = np.count_nonzero(scores > own, axis=1)
            total += float((1 / np.log2(ahead[ahead < _CUT_OFF] + 2)).sum())
        return total


def best_device() -> str:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    return "cpu" if accelerator is None else accelerator.type


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 itself. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
