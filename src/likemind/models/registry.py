"""Finding models by name: the built-in ones, imported subclasses, and entry points."""

from importlib import import_module
from importlib.metadata import entry_points
from typing import Any

from likemind.models.model import SUBCLASSES, Model
from likemind.support.errors import unknown_name
from likemind.support.specs import parse_spec

ENTRY_POINT_GROUP = "likemind.models"
_ENSEMBLES = ("blend", "auto")
# Each is in the module of its name, which is imported only when the model is asked for.
BUILT_IN = (
    "mean",
    "bias",
    "popular",
    "random",
    "user-knn",
    "item-knn",
    "content",
    "demographic",
    "frequentist",
    "recurrent",
    "upe",
    "upe2",
    "profile-rerank",
    "segment",
    "mf",
    "bayesian-fm",
    "ials",
    "ease",
    "rp3beta",
    "slim",
    "bpr",
    *_ENSEMBLES,
)


def model_names() -> list[str]:
    plugged_in = [entry.name for entry in entry_points(group=ENTRY_POINT_GROUP)]
    return list(dict.fromkeys([*BUILT_IN, *plugged_in, *SUBCLASSES]))


def model_class(name: str) -> type[Model]:
    if name not in SUBCLASSES:
        if name in BUILT_IN:
            package = "ensembles" if name in _ENSEMBLES else "models"
            import_module(f"likemind.{package}.{name.replace('-', '_')}")
        else:
            for entry in entry_points(group=ENTRY_POINT_GROUP, name=name):
                entry.load()
    if name not in SUBCLASSES:
        raise unknown_name("model", name, model_names())
    return SUBCLASSES[name]


def model(spec: str, /, **settings: Any) -> Model:
    """An untrained model from a spec such as `item-knn:k=40`."""
    name, values = parse_spec(spec)
    return model_class(name)(**(values | settings))
