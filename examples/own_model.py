"""A model of your own: items score by how much of the user's history is in their category."""

import numpy as np

import likemind as lm
from likemind.models.needs import CATEGORIES


class FavouriteCategorySettings(lm.Settings):
    power: float = lm.setting(0.5, "How much popularity counts.", search=lm.Range(0.0, 2.0))


class FavouriteCategory(lm.Model):
    """The best sellers of the user's favourite categories."""

    name = "favourite-category"
    needs = (CATEGORIES,)
    settings: FavouriteCategorySettings
    membership: np.ndarray  # annotated attributes are what `save` keeps

    def learn(self, data):
        self.membership = data.items.attributes[data.items.category_column].to_dummies().to_numpy()

    def score(self, queries):
        tastes = queries.history.to_scipy() @ self.membership
        return tastes @ self.membership.T * self.data.popularity**self.settings.power


if __name__ == "__main__":
    print(lm.benchmark(lm.load("demo:rows=10k"), ["favourite-category:power=0.5/1"]).table)
