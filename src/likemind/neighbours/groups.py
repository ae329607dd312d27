"""Neighbour search inside overlapping groups, which compares fewer pairs."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Mask
from likemind._core.cluster import spread_chunks
from likemind._core.pool import map_chunks
from likemind._core.sparse import Sparse
from likemind.neighbours.index import SimilarityIndex, Targets
from likemind.neighbours.measures import Measure
from likemind.neighbours.stored_kernels import union
from likemind.neighbours.top_k_kernels import strongest

_TASKS, _FEWEST_TASK_PAIRS, _FEWEST_ROWS_PER_GROUP, _MOST_TASK_ROWS = 32, 1 << 17, 32, 2048


class Groups(NamedTuple):
    """Users x groups."""

    members: Mask  # where each can be found as a neighbour
    searched: Mask  # where each looks for neighbours

    @staticmethod
    def of_everyone(count: int) -> "Groups":
        return Groups(np.ones((count, 1), np.bool_), np.ones((count, 1), np.bool_))

    def pairs(self, active: Mask) -> int:
        """The ordered pairs of active users that are compared, once for each group they share."""
        members, searched = self.members[active], self.searched[active]
        return int(members.sum(axis=0) @ searched.sum(axis=0) - (members & searched).sum())


@dataclass(frozen=True, eq=False)
class GroupedIndex:
    vectors: Sparse
    members: Mask  # vectors x groups
    measure: Measure
    _built: dict[int, tuple[Codes, SimilarityIndex]] = field(default_factory=dict)

    @cached_property
    def sizes(self) -> np.ndarray:
        sizes: np.ndarray = self.members.sum(axis=0)
        return sizes

    def _index(self, group: int) -> tuple[Codes, SimilarityIndex]:
        if group not in self._built:
            members = np.flatnonzero(self.members[:, group]).astype(np.int32)
            everyone = len(members) == self.vectors.height
            vectors = self.vectors if everyone else self.vectors.take(members)
            self._built[group] = members, SimilarityIndex.build(vectors, self.measure)
        return self._built[group]

    def nearest(self, targets: Targets, searched: Mask, k: int) -> Sparse:
        """Each target's k most similar among the members of the groups that it searches, in the
        order of their codes. All the groups are at work in parallel, a block of targets at a time.
        """
        searched = searched & (self.sizes > 0)
        needed = np.flatnonzero(searched.any(axis=0)).tolist()
        if unbuilt := [group for group in needed if group not in self._built]:
            map_chunks(lambda place, _: self._index(unbuilt[place]), len(unbuilt), 1, "Indexing")

        def search(start: int, stop: int) -> Sparse:
            return self._in_groups(targets.block(start, stop), searched[start:stop], k)

        count = len(targets.own)
        worthwhile = _FEWEST_TASK_PAIRS // max(int(self.sizes.max()), 1)
        size = max(count // _TASKS, _FEWEST_ROWS_PER_GROUP * len(needed), worthwhile, 1)
        blocks = spread_chunks(search, count, min(size, _MOST_TASK_ROWS), "Finding neighbours")
        return Sparse.stack(blocks)

    def _in_groups(self, targets: Targets, searched: Mask, k: int) -> Sparse:
        groups = np.flatnonzero(searched.any(axis=0)).tolist()
        if not groups:
            return Sparse.empty(len(searched), self.vectors.height)
        in_each = [self._in_group(group, targets, searched[:, group], k) for group in groups]
        if len(groups) == 1 and in_each[0].height == len(searched):
            return in_each[0]
        # For each target and group, its row among those found, or -1. Then the -1s go first.
        found, rows = Sparse.stack(in_each), np.full(searched.shape, -1, np.int32)
        rows.T[searched.T] = np.arange(found.height)
        rows.sort(axis=1)
        merged = found.take(rows[:, -1].copy())
        for place in range(2, searched.sum(axis=1).max() + 1):
            merged = strongest(union(merged, found.take(rows[:, -place].copy())), k)
        return merged

    def _in_group(self, group: int, targets: Targets, asking: Mask, k: int) -> Sparse:
        members, index = self._index(group)
        who = np.flatnonzero(asking).astype(np.int32)
        own = np.searchsorted(members, targets.own[who]).astype(np.int32)
        own[members.take(own, mode="clip") != targets.own[who]] = -1
        vectors = targets.vectors if asking.all() else targets.vectors.take(who)
        found = index.nearest(Targets(vectors, own), k)
        codes = members.view(np.uint32)[found.indices]
        found = found._replace(indices=codes, width=self.vectors.height)
        return Sparse.from_scipy(found.to_scipy())  # which sorts each row
