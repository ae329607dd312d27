"""Names for the kinds of array that pass between the layers."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Mask = NDArray[np.bool_]
Positions = NDArray[np.intp]
# Users, items and other labels as numbers from 0, with -1 for "unknown".
Codes = NDArray[np.int32]
# Unsigned, so that Numba leaves out its check for a negative index.
Indices = NDArray[np.uint32]
