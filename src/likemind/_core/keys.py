"""Two columns of whole numbers as one, so that pairs can be sorted, counted and looked up."""

import numpy as np


def pair_keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Keys that order by `first` (`key >> 32`) and then by `second`. A second of -1 gives -1."""
    keys: np.ndarray = first.astype(np.int64) << 32 | second.astype(np.int64, copy=False)
    return keys
