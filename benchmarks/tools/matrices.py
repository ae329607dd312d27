"""The id handling that matrix-based peers leave to their users."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix


class Coded:
    def __init__(self, train, dtype=np.float32):
        rows, self.users = pd.factorize(train["user"].to_numpy())
        columns, self.items = pd.factorize(train["item"].to_numpy())
        self.matrix = csr_matrix((np.ones(len(train), dtype), (rows, columns)))

    def lists(self, top):
        """Rows of user, item and rank, from a users x 10 table of item codes."""
        rows, places = np.nonzero(top >= 0)
        return np.column_stack([self.users[rows], self.items[top[rows, places]], places + 1])
