"""Find the recommender that works on your data, then serve it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from likemind.data.dataset import Dataset as Dataset

# Each name is imported on first use, so that `likemind --help` loads none of the heavy libraries.
_HOMES = {
    "Dataset": "data.dataset",
    "LikemindError": "support.errors",
    "Model": "models.model",
    "Range": "support.settings",
    "Settings": "support.settings",
    "setting": "support.settings",
    "threads": "kernels.pool",
    "cluster": "kernels.cluster",
    "cluster_users": "clustering.clusters",
    "cluster_items": "clustering.clusters",
    "Clusters": "clustering.clusters",
    "load": "loading",
    "load_model": "models.saving",
    "model": "models.registry",
    "benchmark": "api",
    "Results": "api",
    "PART": "profiles.part",
    "Mean": "models.mean",
    "Bias": "models.bias",
    "Popular": "models.popular",
    "Random": "models.random",
    "UserKNN": "models.user_knn",
    "ItemKNN": "models.item_knn",
    "Content": "models.content",
    "Demographic": "models.demographic",
    "Frequentist": "models.frequentist",
    "Recurrent": "models.recurrent",
    "UPE": "models.upe",
    "UPE2": "models.upe2",
    "ProfileRerank": "models.profile_rerank",
    "Segment": "models.segment",
    "MF": "models.mf",
    "BayesianFM": "models.bayesian_fm",
    "IALS": "models.ials",
    "EASE": "models.ease",
    "RP3Beta": "models.rp3beta",
    "SLIM": "models.slim",
    "BPR": "models.bpr",
    "Blend": "ensembles.blend",
    "Auto": "ensembles.auto",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'likemind' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"likemind.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(_HOMES)
