"""A stack of models (Wolpert 1992; Breiman 1996), weighted on held-out training rows.

r(u, i) = c + the sum over models m of a(m) * r_m(u, i), by least squares with no a below 0
s(u, i) = d * log(1 + users of i) + the sum over m of b(m) * z_m(u, i)

z_m is m's score, rescaled for each user so that their top 20 items average 1 and the 50th is 0.
b and d come from a softmax regression of the held-out choices, with no b below 0: first among the
members' top items, and then among the 30 that this ranks highest. A list ranks the top 50 of each
member and of popularity, or more if it is long. An item that no member scores is left to the
fallback.

If one model alone does as well on the held-out rows, it gets all the weight. The members that
count are then fitted again on all the rows.
"""

from likemind._core.settings import setting
from likemind.data.dataset import Dataset
from likemind.ensembles.stack import Stack
from likemind.ensembles.validation import Fits
from likemind.experiments.self_validation import ValidationSettings
from likemind.models import registry
from likemind.models.base import Model
from likemind.models.needs import Need


class BlendSettings(ValidationSettings):
    models: tuple[str, ...] = setting(
        ("ease", "ials", "item-knn", "user-knn"),
        "The specs to blend, as in ease+(item-knn:k=20).",
        min_length=1,
    )


class Blend(Stack):
    """Any models, weighted by how well they predict held-out training data.

    Example:
        >>> model = lm.Blend(models=("popular", "item-knn"), goal="lists")
        >>> len(model.fit(lm.load("demo:rows=2000")).recommend(["u1"], n=3))
        3
    """

    name = "blend"
    settings: BlendSettings

    def __init__(self, /, **settings: object) -> None:
        super().__init__(**settings)
        self._models()  # a misspelt member is refused at once

    def _models(self) -> list[Model]:
        each_once = {model.spec: model for model in map(registry.model, self.settings.models)}
        return list(each_once.values())

    def unmet_needs(self, data: Dataset) -> list[Need]:
        needs = (need for model in self._models() for need in model.unmet_needs(data))
        return super().unmet_needs(data) or list(dict.fromkeys(needs))

    @property
    def predicts_ratings(self) -> bool:
        return super().predicts_ratings and any(model.predicts_ratings for model in self._models())

    def learn(self, data: Dataset) -> None:
        validation = self._validation_of(data)[1]
        self._begin(validation)
        models = {"rating": [each for each in self._models() if each.predicts_ratings]}
        models["list"] = self._models()
        wanted = [kind for kind in self.goals(data) if models[kind]]
        mixes = {kind: self._weigh(kind, models[kind], validation) for kind in wanted or ["list"]}
        del validation
        self._adopt(mixes, Fits())
