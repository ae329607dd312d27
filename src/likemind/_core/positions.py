"""Positions in arrays: of chosen members, and of runs of entries."""

import numpy as np

from likemind._core.arrays import Codes, Positions


def places_among(members: np.ndarray, count: int) -> Codes:
    """For each of `count` codes, its position among `members`, or -1."""
    places = np.full(count, -1, np.int32)
    places[members] = np.arange(len(members))
    return places


def run_positions(firsts: np.ndarray, sizes: np.ndarray) -> Positions:
    """Every position of each run, one run after another."""
    shifts = np.repeat(firsts - (np.cumsum(sizes) - sizes), sizes)
    positions: Positions = np.arange(len(shifts)) + shifts
    return positions
