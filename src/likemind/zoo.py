"""Every built-in model. The commands, the service and `likemind.model` find models through it.

`make reference` writes zoo.pyi, which shows editors each model's settings as its arguments.
"""

from likemind.ensembles.auto import Auto
from likemind.ensembles.blend import Blend
from likemind.ensembles.ranker.model import Ranker
from likemind.models.registry import FAMILIES, model, model_class, model_names
from likemind.models.saving import load_model

__all__ = ["BUILT_IN", "load_model", "model", "model_class", "model_names"]

BUILT_IN = {kind.name: kind for kind in (*FAMILIES, Blend, Ranker, Auto)}
globals().update({kind.__name__: kind for kind in BUILT_IN.values()})
