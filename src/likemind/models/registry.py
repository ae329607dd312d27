"""The built-in model families, which importing this module makes known by name.

`likemind.zoo` adds the models that are built from experiments on these, such as `auto`.
"""

from likemind.models import lookup
from likemind.models.base import Model
from likemind.models.baselines import Bias, Mean, Popular, Random
from likemind.models.bayesian_fm.model import BayesianFM
from likemind.models.factorization.bpr import BPR
from likemind.models.factorization.ials import IALS
from likemind.models.factorization.mf import MF
from likemind.models.frequentist.model import ClassicFrequentist, Frequentist
from likemind.models.hybrid.profile_rerank import ProfileRerank
from likemind.models.hybrid.segment import Segment
from likemind.models.hybrid.upe import UPE
from likemind.models.hybrid.upe2 import UPE2
from likemind.models.knn.by_attributes import Content, Demographic
from likemind.models.knn.collaborative import ClassicItemKNN, ClassicUserKNN, ItemKNN, UserKNN
from likemind.models.linear.ease import EASE, ClassicEASE
from likemind.models.linear.rp3beta import RP3Beta
from likemind.models.linear.slim import SLIM, ClassicSLIM
from likemind.models.lookup import model, model_class
from likemind.models.neural.sasrec import SASRec
from likemind.models.repeat.recurrent import Recurrent
from likemind.models.sequential.next_item import NextItem

__all__ = ["FAMILIES", "model", "model_class", "model_names"]

# In the order of the reference and of the default line-up.
FAMILIES: tuple[type[Model], ...] = (
    Mean,
    Bias,
    Popular,
    Random,
    UserKNN,
    ItemKNN,
    Content,
    Demographic,
    Frequentist,
    Recurrent,
    UPE,
    UPE2,
    ProfileRerank,
    Segment,
    MF,
    BayesianFM,
    IALS,
    EASE,
    RP3Beta,
    SLIM,
    BPR,
    NextItem,
    SASRec,
    ClassicUserKNN,
    ClassicItemKNN,
    ClassicEASE,
    ClassicSLIM,
    ClassicFrequentist,
)


def model_names() -> list[str]:
    """Every model that can be asked for: the families first, then the others and the plug-ins."""
    return list(dict.fromkeys([*(kind.name for kind in FAMILIES), *lookup.model_names()]))
