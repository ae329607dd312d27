"""Finding a model class by name, among those that are defined and the installed plug-ins.

It imports no model, so a model that wraps another can use it. Others use `registry`.
"""

from importlib.metadata import entry_points
from typing import Any

from likemind._core.errors import unknown_name
from likemind._core.specs import parse_spec
from likemind.models.base import Model
from likemind.models.state import SUBCLASSES

ENTRY_POINT_GROUP = "likemind.models"


def model_names() -> list[str]:
    """The names of the defined models, then those of the plug-ins that are not yet imported."""
    plugged_in = [entry.name for entry in entry_points(group=ENTRY_POINT_GROUP)]
    return list(dict.fromkeys([*SUBCLASSES, *plugged_in]))


def model_class(name: str) -> type[Model]:
    """The class with this name. A plug-in is imported when it is first asked for."""
    if name not in SUBCLASSES:
        for entry in entry_points(group=ENTRY_POINT_GROUP, name=name):
            entry.load()
    if name not in SUBCLASSES:
        raise unknown_name("model", name, model_names())
    kind: type[Model] = SUBCLASSES[name]
    return kind


def model(spec: str, /, **settings: Any) -> Model:
    """Make an untrained model from a spec.

    Args:
        spec: A model's name, with any settings after a colon: `item-knn:k=40,shrinkage=10`.
        **settings: More settings, which override those in the spec.

    Returns:
        The model, ready for `fit`.

    Example:
        >>> lm.model("item-knn:k=40", shrinkage=10).spec
        'item-knn:k=40,shrinkage=10'
    """
    name, values = parse_spec(spec)
    return model_class(name)(**(values | settings))
