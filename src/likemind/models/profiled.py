"""What the models that use profiles share: the extractor, and everyone's interests."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from likemind.data.dataset import Dataset
from likemind.kernels.arrays import Floats, Mask
from likemind.kernels.products import dense_scores, sparse_scores
from likemind.kernels.sparse import Sparse
from likemind.models.asking import ask_for_lists
from likemind.models.model import Model
from likemind.models.needs import CATEGORIES
from likemind.models.queries import Queries
from likemind.profiles.documents import Profile
from likemind.profiles.extractor import Interests, ProfileExtractor, ProfileSettings
from likemind.support.errors import LikemindError


class ProfiledModel(Model):
    needs = (CATEGORIES,)
    settings: ProfileSettings
    extractor: ProfileExtractor
    interests: Interests

    def extract_profiles(self, data: Dataset) -> None:
        self.extractor = ProfileExtractor.learn(data, self.settings)
        self.interests = self.extractor.classify(data)

    def interests_of(self, queries: Queries) -> Interests:
        """The rules classify anyone whose history the model did not train on."""
        if queries.fitted.all():
            return Interests._make(each[queries.users] for each in self.interests)
        return self.extractor.classify(self.data, queries.rows, len(queries))

    @cached_property
    def items_by_category(self) -> Sparse:
        return self.extractor.behaviour.of_items.transposed()

    def suits(self, found: Interests) -> Mask:
        """Users x items: whether the item is in one of the user's categories of interest."""
        users, categories = (each.astype(np.int32) for each in np.nonzero(found.interested))
        ones = np.ones(len(users), np.float32)
        chosen = Sparse.from_sorted(users, categories, ones, found.interested.shape)
        return dense_scores(sparse_scores(chosen, self.items_by_category)) > 0

    def pruned(self, scores: Floats, found: Interests) -> Floats:
        """Without the items that do not suit a user. A user without interests keeps them all."""
        kept = self.suits(found) | ~found.interested.any(axis=1, keepdims=True)
        return np.where(kept, scores, np.float32(-np.inf))

    def profile_of(self, query: Queries) -> Profile:
        code, attributes = int(query.users[0]), query.attributes
        user = self.data.users.ids[code] if code >= 0 else None
        described = attributes.row(0, named=True) if attributes.width else {}
        return self.extractor.profile(self.data, query.rows, user, described)

    def profile(self, user: Any = None, *, history: Any = None, attributes: Any = None) -> Profile:
        """Of a user, of a stranger with a `history`, or of a user with more events."""
        if history is None and attributes is None and self.data.users.code(user) < 0:
            raise LikemindError(f"The model knows no user {user!r}. Give their history.")
        return self.profile_of(ask_for_lists(self.data, [user], history, attributes, None, None)[1])

    @property
    def notes(self) -> Sequence[str]:
        return self.extractor.notes if hasattr(self, "extractor") else ()
