"""Putting different models' scores on one scale."""

import numpy as np

from likemind.kernels.arrays import Floats
from likemind.kernels.compiler import kernel

FLOOR = -3.0


@kernel
def standardised(table: Floats, zeros: Floats, units: Floats) -> Floats:
    """(score - zero) / unit for each row, bent below 0 so that it nears FLOOR, as "none" does."""
    floor = np.float32(FLOOR)
    result = np.empty(table.shape, np.float32)
    for row in range(len(table)):
        zero, scale = zeros[row], np.float32(1) / units[row]
        for column in range(table.shape[1]):
            value = (table[row, column] - zero) * scale
            bent = value * floor / (floor + min(value, np.float32(0)))
            result[row, column] = bent if value > np.float32(-1e30) else floor
    return result
