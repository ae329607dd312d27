"""Random numbers as a hash of their position, so that no thread or batch changes them."""

import numpy as np

from likemind._core.arrays import Codes, Floats
from likemind._core.compiler import inline, kernel


@inline
def mix(state: np.uint64 | int, step: np.uint64 | int) -> np.uint64:
    """64 random bits: draw number `step` of the SplitMix64 stream that starts at `state`."""
    bits = np.uint64(state) + (np.uint64(step) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def uniform(bits: np.uint64) -> np.float32:
    """From 0 up to, but not including, 1."""
    return np.float32(np.int32(bits >> np.uint64(40))) * np.float32(2.0**-24)


@kernel
def uniform_table(seed: int, rows: Codes, width: int) -> Floats:
    table = np.empty((len(rows), width), np.float32)
    for place in range(len(rows)):
        stream = mix(mix(seed, 0), rows[place])
        for column in range(width):
            table[place, column] = uniform(mix(stream, column))
    return table


@kernel
def uniform_pairs(seed: int, rows: Codes, columns: Codes) -> Floats:
    """Single cells of `uniform_table`."""
    draws = np.empty(len(rows), np.float32)
    for place in range(len(rows)):
        draws[place] = uniform(mix(mix(mix(seed, 0), rows[place]), columns[place]))
    return draws
