"""The Profile Analyzer (Degemmis et al. 2004, section 3.3): overlapping groups by interest."""

from typing import Literal

import numpy as np

from likemind.kernels.arrays import Mask
from likemind.profiles.extractor import Interests, ProfileSettings
from likemind.similarity.groups import Groups
from likemind.support.settings import setting


class GroupSettings(ProfileSettings):
    most_groups: int = setting(
        2, "A user joins the groups of so many interests, the likeliest.", ge=1, search=[1, 2, 3, 4]
    )
    ungrouped: Literal["likeliest", "everyone"] = setting(
        "likeliest",
        "Whether a user without interests joins the likeliest group, or is compared with everyone.",
    )


def form_groups(found: Interests, settings: GroupSettings) -> Groups:
    """A group for each category, and a last one of everyone.

    A user joins the groups of their `most_groups` likeliest interests. A user without any looks
    for neighbours in the last group, or with `likeliest`, joins the group that suits them best.
    """
    count, categories = found.interested.shape
    order = np.argsort(-found.probabilities, axis=1, kind="stable")
    joins: Mask = np.zeros((count, categories + 1), np.bool_)
    users = np.arange(count)
    for place in range(min(settings.most_groups, categories)):
        chosen = order[:, place]
        joins[users, chosen] = found.interested[users, chosen]
        if settings.ungrouped == "likeliest" and place == 0:
            joins[users, chosen] = found.probabilities[users, chosen] > 0
    members = joins.copy()
    members[:, -1], joins[:, -1] = True, ~joins.any(axis=1)
    return Groups(members, joins)
