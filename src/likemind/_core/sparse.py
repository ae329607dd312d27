"""Sparse rows, in a form that kernels take as one argument."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Doubles, Floats, Indices
from likemind._core.compiler import kernel
from likemind._core.pool import map_chunks, thread_count

MOST_ENTRIES = 2**32 - 1
_ENTRIES_WORTH_A_THREAD = 1 << 22
_ENTRIES_PER_BLOCK = 1 << 18


class Sparse(NamedTuple):
    """A CSR matrix: row r holds the entries from `indptr[r]` up to `indptr[r + 1]`.

    A stored zero is a value like any other. Only absent entries are missing.
    """

    indptr: Indices
    indices: Indices
    data: Floats
    width: int

    @staticmethod
    def from_sorted(
        rows: Codes, columns: Codes, values: Floats, shape: tuple[int, int]
    ) -> "Sparse":
        """From entries that are in row order."""
        return Sparse(row_starts(rows, shape[0]), columns.view(np.uint32), values, shape[1])

    @staticmethod
    def from_scipy(matrix: Any) -> "Sparse":
        rows = matrix.tocsr().sorted_indices()
        starts, columns = rows.indptr.astype(np.uint32), rows.indices.astype(np.uint32)
        return Sparse(starts, columns, rows.data.astype(np.float32), int(rows.shape[1]))

    @staticmethod
    def empty(height: int, width: int) -> "Sparse":
        starts = np.zeros(height + 1, np.uint32)
        return Sparse(starts, np.empty(0, np.uint32), np.empty(0, np.float32), width)

    @staticmethod
    def stack(blocks: Sequence["Sparse"]) -> "Sparse":
        starts = np.cumsum(np.concatenate([[0], *(block.lengths() for block in blocks)]))
        if starts[-1] > MOST_ENTRIES:
            raise OverflowError(f"A sparse matrix holds at most {MOST_ENTRIES:,} entries.")
        parts: list[Any] = [[block.indices for block in blocks], [block.data for block in blocks]]
        # Touching fresh memory is most of the cost, and two threads can share it.
        size = 1 if starts[-1] > _ENTRIES_WORTH_A_THREAD else 2
        joined = map_chunks(lambda start, stop: [*map(np.concatenate, parts[start:stop])], 2, size)
        columns, values = chain(*joined)
        return Sparse(starts.astype(np.uint32), columns, values, blocks[0].width)

    @property
    def height(self) -> int:
        return len(self.indptr) - 1

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    def lengths(self) -> Codes:
        return (self.indptr[1:] - self.indptr[:-1]).view(np.int32)

    def row(self, row: int) -> tuple[Indices, Floats]:
        entries = slice(self.indptr[row], self.indptr[row + 1])
        return self.indices[entries], self.data[entries]

    def entry_rows(self) -> Codes:
        """The row of each entry."""
        return np.repeat(np.arange(self.height, dtype=np.int32), self.lengths())

    def with_values(self, values: Any) -> "Sparse":
        return self._replace(data=np.asarray(values, np.float32))

    def ones(self) -> "Sparse":
        return self.with_values(np.ones(len(self.data), np.float32))

    def shifted(self, by_row: Floats | None = None, by_column: Floats | None = None) -> "Sparse":
        """Each entry less its row's and its column's offset."""
        by_row = np.zeros(self.height, np.float32) if by_row is None else by_row
        by_column = np.zeros(self.width, np.float32) if by_column is None else by_column
        return self._replace(data=_shifted(self, by_row, by_column))

    def row_sums(self) -> Doubles:
        return _row_sums(self)

    def column_counts(self) -> Indices:
        """The number of entries in each column."""
        counts = np.zeros(self.width, np.uint32)
        _count_columns(self.indices, counts)
        return counts

    def row_means(self, empty: float = 0.0) -> Floats:
        lengths = self.lengths()
        means = self.row_sums() / np.maximum(lengths, 1)
        return np.where(lengths > 0, means, empty).astype(np.float32)

    def block(self, start: int, stop: int) -> "Sparse":
        """A run of rows, which shares their entries."""
        first, last = self.indptr[start], self.indptr[stop]
        starts = self.indptr[start : stop + 1] - first
        return Sparse(starts, self.indices[first:last], self.data[first:last], self.width)

    def take(self, rows: Codes) -> "Sparse":
        """The given rows, with an empty one for each -1."""
        return Sparse(*_take(self, rows), self.width)

    def transposed(self) -> "Sparse":
        """By a counting sort, in which each thread takes a block of rows."""
        entries = len(self.indices)
        blocks = min(thread_count(), entries // max(_ENTRIES_PER_BLOCK, self.width) + 1)
        shares = np.linspace(0, entries, blocks + 1).astype(np.uint32)
        edges = np.searchsorted(self.indptr, shares).tolist()
        cursors = np.zeros((blocks, self.width), np.uint32)
        # NumPy asks for huge pages, unlike Numba, and scattered writes are much faster in those.
        arrays = np.empty(entries, np.uint32), np.empty(entries, np.float32)
        out = Sparse(np.empty(self.width + 1, np.uint32), *arrays, self.height)

        def count(block: int, after: int) -> None:
            _count_columns(self.block(edges[block], edges[after]).indices, cursors[block])

        def scatter(block: int, after: int) -> None:
            _scatter_entries(self, edges[block], edges[after], cursors[block], out)

        map_chunks(count, blocks, 1)
        _counts_to_cursors(cursors, out.indptr)
        map_chunks(scatter, blocks, 1)
        return out

    def to_scipy(self) -> Any:
        from scipy.sparse import csr_array

        parts = self.data, self.indices.view(np.int32), self.indptr
        return csr_array(parts, shape=self.shape)


def row_starts(sorted_rows: Codes, height: int) -> Indices:
    return np.searchsorted(sorted_rows, np.arange(height + 1, dtype=np.int32)).astype(np.uint32)


@kernel
def _shifted(matrix: Sparse, by_row: Floats, by_column: Floats) -> Floats:
    starts, columns, values, _ = matrix
    shifted = np.empty(len(values), np.float32)
    for row in range(len(starts) - 1):
        offset = by_row[row]
        for entry in range(starts[row], starts[row + 1]):
            shifted[entry] = values[entry] - offset - by_column[columns[entry]]
    return shifted


@kernel
def _row_sums(matrix: Sparse) -> Doubles:
    starts, _, values, _ = matrix
    sums = np.empty(len(starts) - 1, np.float64)
    for row in range(len(sums)):
        total = 0.0
        for entry in range(starts[row], starts[row + 1]):
            total += values[entry]
        sums[row] = total
    return sums


@kernel
def _take(matrix: Sparse, rows: Codes) -> tuple[Indices, Indices, Floats]:
    starts, columns, values, _ = matrix
    new_starts = np.zeros(len(rows) + 1, np.uint32)
    for place in range(len(rows)):
        row = rows[place]
        new_starts[place + 1] = new_starts[place]
        if row >= 0:
            new_starts[place + 1] += starts[row + 1] - starts[row]
    new_columns = np.empty(new_starts[-1], np.uint32)
    new_values = np.empty(new_starts[-1], np.float32)
    for place in range(len(rows)):
        source, target = starts[rows[place]], new_starts[place]
        for step in range(np.uint64(new_starts[place + 1] - target)):
            new_columns[target + step] = columns[source + step]
            new_values[target + step] = values[source + step]
    return new_starts, new_columns, new_values


@kernel
def _count_columns(columns: Indices, counts: Indices) -> None:
    for entry in range(len(columns)):
        counts[columns[entry]] += 1


@kernel
def _counts_to_cursors(counts: Indices, starts: Indices) -> None:
    """Turn each block's count of a column into the place where it writes its first entry."""
    total = np.uint32(0)
    for column in range(counts.shape[1]):
        starts[column] = total
        for block in range(len(counts)):
            counts[block, column], total = total, np.uint32(total + counts[block, column])
    starts[-1] = total


@kernel
def _scatter_entries(matrix: Sparse, first: int, last: int, cursors: Indices, out: Sparse) -> None:
    starts, columns, values, _ = matrix
    _, new_columns, new_values, _ = out
    for row in range(first, last):
        for entry in range(starts[row], starts[row + 1]):
            place = cursors[columns[entry]]
            cursors[columns[entry]] = place + 1
            new_columns[place], new_values[place] = row, values[entry]
