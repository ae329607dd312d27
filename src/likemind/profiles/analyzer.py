"""The Profile Analyzer (Degemmis et al. 2004, section 3.3): overlapping groups by interest.

There is a group for each category, and a last one of everyone.
"""

from typing import Literal

import numpy as np

from likemind._core.arrays import Mask
from likemind._core.settings import setting
from likemind.neighbours.groups import Groups
from likemind.profiles.extractor import Interests, ProfileSettings


class GroupSettings(ProfileSettings):
    most_groups: int = setting(
        2, "A user joins the groups of so many interests, the likeliest.", ge=1, search=[1, 2, 3, 4]
    )
    enough: int = setting(
        5000, "A user searches their groups in turn until these hold so many members.", ge=1
    )
    ungrouped: Literal["everyone", "likeliest"] = setting(
        "everyone",
        "Whether a user without interests is compared with everyone, or joins the likeliest group.",
    )


def form_groups(
    found: Interests, settings: GroupSettings, sizes: np.ndarray | None = None
) -> Groups:
    """Whose group each user is in and searches. For new users, pass the trained groups' `sizes`."""
    count, categories = found.interested.shape
    users = np.arange(count)
    likeliest = np.argsort(-found.probabilities, axis=1, kind="stable").T[: settings.most_groups]
    members: Mask = np.zeros((count, categories + 1), np.bool_)
    for place, groups in enumerate(likeliest):
        members[users, groups] = found.interested[users, groups]
        if settings.ungrouped == "likeliest" and place == 0:
            members[users, groups] = found.probabilities[users, groups] > 0
    members[:, -1] = True

    sizes = members.sum(axis=0) if sizes is None else sizes
    searched, reached = np.zeros_like(members), np.zeros(count, np.int64)
    for groups in likeliest:
        searched[users, groups] = members[users, groups] & (reached < settings.enough)
        reached += sizes[groups] * searched[users, groups]
    # Whoever is alone in their groups has nobody else to ask.
    searched[:, -1] = reached <= searched.sum(axis=1)
    return Groups(members, searched)
