"""What the models that use profiles share: the extractor, and everyone's interests."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from likemind._core.arrays import Floats
from likemind._core.errors import LikemindError
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.models.base import Model
from likemind.models.needs import CATEGORIES
from likemind.pipeline.inputs import list_queries
from likemind.pipeline.queries import Queries
from likemind.profiles.behaviour_kernels import favoured
from likemind.profiles.documents import Profile
from likemind.profiles.extractor import Interests, ProfileExtractor, ProfileSettings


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
        return self.extractor.classify(self.data, queries.interest, len(queries))

    @cached_property
    def items_by_category(self) -> Sparse:
        return self.extractor.behaviour.of_items.transposed()

    def pruned(self, scores: Floats, queries: Queries) -> Floats:
        """Only for the items of interest. A user without interests keeps them all."""
        interested = self.interests_of(queries).interested
        no_boosts = np.zeros(len(queries), np.float32)
        return favoured(scores, interested, self.items_by_category, no_boosts, True)

    def interest_in_words(self, found: Interests, category: int) -> str:
        """A category's name, and the rule that applies to the first user of `found`."""
        rule_set = self.extractor.rule_sets[category]
        return f"{rule_set.category} ({rule_set.reason(found.rules[0, category])})"

    def profile(self, user: Any = None, *, history: Any = None, attributes: Any = None) -> Profile:
        """Describe a user's behaviour and categories of interest.

        Args:
            user: The user's id, or None for a new user.
            history: Their events, or their newer ones, as in `recommend`.
            attributes: What is known of them, as in `recommend`.

        Returns:
            The profile, with the rule behind each interest.

        Example:
            >>> lm.ProfileRerank().fit(lm.load("demo:rows=2000")).profile("u1").user
            'u1'
        """
        data = self.data
        if (code := data.users.code(user)) < 0 and history is None and attributes is None:
            raise LikemindError(f"The model knows no user {user!r}. Give their history.")
        _, query = list_queries(data, [user], history, attributes)
        ids = [data.users.ids[code] if code >= 0 else None]
        return self.extractor.describe(data, query.histories, ids, query.attributes)[0]

    @property
    def notes(self) -> Sequence[str]:
        return self.extractor.notes if hasattr(self, "extractor") else ()
