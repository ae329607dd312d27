"""Neighbour search inside overlapping groups, which compares fewer pairs."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from likemind.kernels.arrays import Codes, Mask
from likemind.kernels.cluster import spread_chunks
from likemind.kernels.neighbours import strongest
from likemind.kernels.pool import map_chunks
from likemind.kernels.sparse import Sparse
from likemind.kernels.stored_neighbours import union
from likemind.similarity.index import SimilarityIndex, Targets
from likemind.similarity.measures import Measure

_TASKS, _FEWEST_TASK_ROWS, _MOST_TASK_ROWS = 32, 128, 2048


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

    def _index(self, group: int) -> tuple[Codes, SimilarityIndex]:
        if group not in self._built:
            members = np.flatnonzero(self.members[:, group]).astype(np.int32)
            everyone = len(members) == self.vectors.height
            vectors = self.vectors if everyone else self.vectors.take(members)
            self._built[group] = members, SimilarityIndex.build(vectors, self.measure)
        return self._built[group]

    def nearest(self, targets: Targets, searched: Mask, k: int) -> Sparse:
        """Each target's k most similar among the members of the groups that it searches, in the
        order of their codes. The groups are computed in parallel.
        """
        count = len(targets.own)
        searched = searched & self.members.any(axis=0)
        groups, askers = np.nonzero(searched.T)
        if not len(askers):
            return Sparse.empty(count, self.vectors.height)
        size = min(max(len(askers) // _TASKS, _FEWEST_TASK_ROWS), _MOST_TASK_ROWS)
        needed, firsts = np.unique(groups, return_index=True)
        map_chunks(lambda place, _: self._index(needed[place]), len(needed), 1, "Indexing groups")
        cuts = np.union1d(firsts, [*range(0, len(askers), size), len(askers)]).astype(np.intp)

        def search(task: int, _: int) -> Sparse:
            who = askers[cuts[task] : cuts[task + 1]].astype(np.int32)
            return self._within(groups[cuts[task]], targets.vectors.take(who), targets.own[who], k)

        found = Sparse.stack(spread_chunks(search, len(cuts) - 1, 1, "Finding neighbours"))
        if np.array_equal(askers, np.arange(count)):
            return found
        return _combined(found, askers, count, k)

    def _within(self, group: int, vectors: Sparse, own: Codes, k: int) -> Sparse:
        members, index = self._index(group)
        places = np.searchsorted(members, own).astype(np.int32)
        places[members.take(places, mode="clip") != own] = -1
        found = index.nearest(Targets(vectors, places), k)
        if found.height > 1:
            found = found.transposed().transposed()
        else:
            order = np.argsort(found.columns)
            found = found._replace(columns=found.columns[order], values=found.values[order])
        columns = members[found.columns].view(np.uint32)
        return found._replace(columns=columns, width=self.vectors.height)


def _combined(found: Sparse, askers: np.ndarray, count: int, k: int) -> Sparse:
    """For each target, the k strongest of all its rows in `found`."""
    rows = np.append(np.argsort(askers, kind="stable"), -1).astype(np.int32)
    sizes = np.bincount(askers, minlength=count)
    firsts = np.cumsum(sizes) - sizes

    def combine(start: int, stop: int) -> Sparse:
        merged = Sparse.empty(stop - start, found.width)
        for place in range(sizes[start:stop].max()):
            chosen = rows[np.where(place < sizes[start:stop], firsts[start:stop] + place, -1)]
            merged = union(merged, found.take(chosen)) if place else found.take(chosen)
        return strongest(merged, k)

    return Sparse.stack(map_chunks(combine, count, _MOST_TASK_ROWS, "Combining groups"))
