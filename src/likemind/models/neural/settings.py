"""The settings that all neural sequence models share."""

from typing import Literal

from likemind._core.settings import Range, Settings, setting


class NeuralSettings(Settings):
    factors: int = setting(64, "The length of an item's embedding.", ge=2, le=1024)
    max_length: int = setting(50, "How many of the latest items it reads.", ge=1, le=2048)
    negatives: int | None = setting(
        None,
        "Sampled items that stand in for the catalogue in the softmax. By default a quarter of the "
        "items, from 64 to 4,096.",
        ge=1,
        le=65_536,
    )
    batch_size: int = setting(4096, "The most targets in one step.", ge=1, le=1 << 20)
    learning_rate: float = setting(
        0.005, "AdamW's step size.", gt=0, le=1, search=Range(0.002, 0.012, log=True)
    )
    weight_decay: float = setting(0.05, "AdamW's decay of all weights.", ge=0, le=10)
    epochs: int = setting(100, "The most passes over the sequences.", ge=1)
    patience: int = setting(5, "Stop after so many epochs without a gain on validation.", ge=1)
    device: Literal["auto", "cpu", "cuda", "mps"] = setting(
        "auto", "Where it trains: auto takes a GPU if there is one. It answers on the CPU."
    )
    seed: int = setting(0, "Seeds the random numbers.", ge=0, lt=2**63)
