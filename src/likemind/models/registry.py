"""Finding models by name: the built-in ones, imported subclasses, and entry points."""

from importlib import import_module
from importlib.metadata import entry_points
from typing import Any

from likemind._core.errors import unknown_name
from likemind._core.specs import parse_spec
from likemind.models.base import Model
from likemind.models.state import SUBCLASSES

ENTRY_POINT_GROUP = "likemind.models"
BUILT_IN = {
    "mean": "models.baselines.mean",
    "bias": "models.baselines.bias",
    "popular": "models.baselines.popular",
    "random": "models.baselines.random",
    "user-knn": "models.knn.user_knn",
    "item-knn": "models.knn.item_knn",
    "content": "models.knn.content",
    "demographic": "models.knn.demographic",
    "frequentist": "models.frequentist.model",
    "recurrent": "models.repeat.recurrent",
    "upe": "models.hybrid.upe",
    "upe2": "models.hybrid.upe2",
    "profile-rerank": "models.hybrid.profile_rerank",
    "segment": "models.hybrid.segment",
    "mf": "models.factorization.mf",
    "bayesian-fm": "models.bayesian_fm.model",
    "ials": "models.factorization.ials",
    "ease": "models.linear.ease",
    "rp3beta": "models.linear.rp3beta",
    "slim": "models.linear.slim",
    "bpr": "models.factorization.bpr",
    "blend": "ensembles.blend",
    "auto": "ensembles.auto",
}


def model_names() -> list[str]:
    plugged_in = [entry.name for entry in entry_points(group=ENTRY_POINT_GROUP)]
    return list(dict.fromkeys([*BUILT_IN, *plugged_in, *SUBCLASSES]))


def model_class(name: str) -> type[Model]:
    if name not in SUBCLASSES:
        if name in BUILT_IN:
            import_module(f"likemind.{BUILT_IN[name]}")
        else:
            for entry in entry_points(group=ENTRY_POINT_GROUP, name=name):
                entry.load()
    if name not in SUBCLASSES:
        raise unknown_name("model", name, model_names())
    kind: type[Model] = SUBCLASSES[name]
    return kind


def model(spec: str, /, **settings: Any) -> Model:
    """An untrained model from a spec such as `item-knn:k=40`."""
    name, values = parse_spec(spec)
    return model_class(name)(**(values | settings))
