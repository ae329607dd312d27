# Written by `make reference` from the models' settings classes. Do not edit.
# ruff: noqa
# fmt: off
from collections.abc import Sequence
from typing import Literal

from likemind.models.base import Model
from likemind.models.registry import model as model, model_class as model_class, model_names as model_names
from likemind.models.saving import load_model as load_model
import likemind.ensembles.auto
import likemind.ensembles.blend
import likemind.ensembles.ranker.model
import likemind.models.baselines
import likemind.models.bayesian_fm.model
import likemind.models.factorization.bpr
import likemind.models.factorization.ials
import likemind.models.factorization.mf
import likemind.models.frequentist.model
import likemind.models.hybrid.profile_rerank
import likemind.models.hybrid.segment
import likemind.models.hybrid.upe
import likemind.models.hybrid.upe2
import likemind.models.knn.by_attributes
import likemind.models.knn.collaborative
import likemind.models.linear.ease
import likemind.models.linear.rp3beta
import likemind.models.linear.slim
import likemind.models.neural.sasrec
import likemind.models.repeat.recurrent
import likemind.models.sequential.next_item

BUILT_IN: dict[str, type[Model]]

class Mean(likemind.models.baselines.Mean):
    """The mean rating: of everything, of the user or of the item."""
    def __init__(self, *, of: Literal['all', 'user', 'item'] = 'all') -> None: ...
class Bias(likemind.models.baselines.Bias):
    """The mean rating, plus how far the user and the item usually lie from it."""
    def __init__(self, *, user_damping: float = 15.0, item_damping: float = 10.0, sweeps: int = 10) -> None: ...
class Popular(likemind.models.baselines.Popular):
    """The items with the most users."""
    def __init__(self, *, half_life: float | None = None) -> None: ...
class Random(likemind.models.baselines.Random):
    """Random lists, and ratings drawn from the data's distribution."""
    def __init__(self, *, seed: int = 0) -> None: ...
class UserKNN(likemind.models.knn.collaborative.UserKNN):
    """What the most like-minded users chose, and how they rated it."""
    def __init__(self, *, k: int = 60, similarity: Literal['cosine', 'adjusted-cosine', 'centered-cosine', 'pearson', 'pearson-baseline', 'msd', 'jaccard', 'euclidean', 'manhattan', 'mae', 'rmse'] | None = None, overlap: Literal['all', 'common'] = 'all', neighbours: Literal['raters', 'global'] = 'raters', estimator: Literal['mean', 'weighted-mean', 'centered', 'baseline'] = 'baseline', shrinkage: float = 2.0, damping: float = 0.3, min_overlap: int = 1, min_neighbours: int = 1, fallback: Literal['base', 'bias', 'user-mean'] = 'base', rank_by: Literal['similarity', 'rating'] = 'similarity', rating_power: float = 1.0, list_vectors: Literal['history', 'ratings'] = 'history') -> None: ...
class ItemKNN(likemind.models.knn.collaborative.ItemKNN):
    """Items like those that the user chose, and how the user rated those."""
    def __init__(self, *, k: int = 60, similarity: Literal['cosine', 'adjusted-cosine', 'centered-cosine', 'pearson', 'pearson-baseline', 'msd', 'jaccard', 'euclidean', 'manhattan', 'mae', 'rmse'] | None = None, overlap: Literal['all', 'common'] = 'all', neighbours: Literal['raters', 'global'] = 'raters', estimator: Literal['mean', 'weighted-mean', 'centered', 'baseline'] = 'baseline', shrinkage: float = 2.0, damping: float = 0.3, min_overlap: int = 1, min_neighbours: int = 1, fallback: Literal['base', 'bias', 'user-mean'] = 'base', rank_by: Literal['similarity', 'rating'] = 'similarity', rating_power: float = 1.0, list_vectors: Literal['history', 'ratings'] = 'history') -> None: ...
class Content(likemind.models.knn.by_attributes.Content):
    """Items whose attributes are like those of the items that the user liked."""
    def __init__(self, *, k: int = 60, similarity: Literal['cosine', 'adjusted-cosine', 'centered-cosine', 'pearson', 'pearson-baseline', 'msd', 'jaccard', 'euclidean', 'manhattan', 'mae', 'rmse'] = 'cosine', overlap: Literal['all', 'common'] = 'all', neighbours: Literal['raters', 'global'] = 'raters', estimator: Literal['mean', 'weighted-mean', 'centered', 'baseline'] = 'baseline', shrinkage: float = 0.0, damping: float = 2.0, min_overlap: int = 0, min_neighbours: int = 1, fallback: Literal['base', 'bias', 'user-mean'] = 'base', popularity: float = 0.5) -> None: ...
class Demographic(likemind.models.knn.by_attributes.Demographic):
    """What users with similar attributes chose, and how they rated it and items like it."""
    def __init__(self, *, k: int = 200, similarity: Literal['cosine', 'adjusted-cosine', 'centered-cosine', 'pearson', 'pearson-baseline', 'msd', 'jaccard', 'euclidean', 'manhattan', 'mae', 'rmse'] = 'cosine', overlap: Literal['all', 'common'] = 'all', neighbours: Literal['raters', 'global'] = 'raters', estimator: Literal['mean', 'weighted-mean', 'centered', 'baseline'] = 'baseline', shrinkage: float = 0.0, damping: float = 2.0, min_overlap: int = 0, min_neighbours: int = 1, fallback: Literal['base', 'bias', 'user-mean'] = 'base', item_k: int = 5, own_item: bool = True, pool: int = 20000, rating_power: float = 1.0) -> None: ...
class Frequentist(likemind.models.frequentist.model.Frequentist):
    """How each group of users rates and picks each category of items, in each context."""
    def __init__(self, *, method: Literal['k-means', 'c-means', 'em'] = 'k-means', measure: Literal['euclidean', 'cosine', 'adjusted-cosine', 'mae', 'rmse', 'manhattan'] | None = None, unrated: Literal['mean', 'zero'] = 'mean', fuzziness: float | None = None, iterations: int = 4, seed: int = 0, groups: int | None = None, categories: int | None = None, user_view: Literal['attributes', 'ratings', 'mixed'] | None = None, item_view: Literal['attributes', 'ratings', 'mixed'] | None = None, refine: int | None = None, smoothing: float = 2.0, context_smoothing: float = 10.0, membership_smoothing: float | None = None, context: bool = True, estimate: Literal['expectation', 'median'] = 'expectation', rank_by: Literal['choice', 'rating'] = 'choice') -> None: ...
class Recurrent(likemind.models.repeat.recurrent.Recurrent):
    """What each customer is due to buy again, mixed with new items."""
    def __init__(self, *, period: float | None = None, replays: int = 9, discovery: str | None = 'popular:half_life=28') -> None: ...
class UPE(likemind.models.hybrid.upe.UPE):
    """Pearson user-based filtering over ratings and actions, which takes in new events cheaply."""
    def __init__(self, *, k: int = 200, similarity: Literal['pearson'] = 'pearson', overlap: Literal['all', 'common'] = 'all', neighbours: Literal['global'] = 'global', estimator: Literal['weighted-mean', 'centered', 'baseline'] = 'baseline', shrinkage: float = 20.0, damping: float = 0.3, min_overlap: int = 1, min_neighbours: int = 1, fallback: Literal['base', 'bias', 'user-mean'] = 'base', m: int = 20, n: int = 2) -> None: ...
class UPE2(likemind.models.hybrid.upe2.UPE2):
    """UPE inside groups of users with the same interests, which compares far fewer pairs."""
    def __init__(self, *, k: int = 200, similarity: Literal['pearson'] = 'pearson', overlap: Literal['all', 'common'] = 'all', neighbours: Literal['global'] = 'global', estimator: Literal['weighted-mean', 'centered', 'baseline'] = 'baseline', shrinkage: float = 20.0, damping: float = 0.3, min_overlap: int = 1, min_neighbours: int = 1, fallback: Literal['base', 'bias', 'user-mean'] = 'base', m: int = 20, n: int = 2, labels: str | None = None, lift: float = 1.2, sample: int = 5000, min_leaf: int | None = None, confidence: float = 0.25, most_categories: int = 100, validated: bool = True, seed: int = 0, most_groups: int = 2, enough: int = 5000, ungrouped: Literal['everyone', 'likeliest'] = 'everyone', narrow_items: bool = False) -> None: ...
class ProfileRerank(likemind.models.hybrid.profile_rerank.ProfileRerank):
    """Another model's lists, re-ranked or pruned by the user's categories of interest."""
    def __init__(self, *, labels: str | None = None, lift: float = 1.2, sample: int = 5000, min_leaf: int | None = None, confidence: float = 0.25, most_categories: int = 100, validated: bool = True, seed: int = 0, base: str = 'item-knn', mode: Literal['rerank', 'prune'] = 'rerank', boost: float = 0.2) -> None: ...
class Segment(likemind.models.hybrid.segment.Segment):
    """The items most popular among users with the same static attributes."""
    def __init__(self, *, attributes: Sequence[str] = (), smoothing: float = 10.0) -> None: ...
class MF(likemind.models.factorization.mf.MF):
    """Biases and vectors for users and items, fitted by least squares to the ratings."""
    def __init__(self, *, factors: int = 31, iterations: int = 12, regularization: float = 1.0, seed: int = 0) -> None: ...
class BayesianFM(likemind.models.bayesian_fm.model.BayesianFM):
    """Ratings from ids, histories, attributes, time and context, with their uncertainty."""
    def __init__(self, *, factors: int = 15, iterations: int = 200, ordinal: bool | None = None, implicit: bool = True, attributes: bool = True, time: bool = True, context: bool = True, seed: int = 0) -> None: ...
class IALS(likemind.models.factorization.ials.IALS):
    """Vectors for users and items, fitted by least squares to who chose what."""
    def __init__(self, *, half_life: float | None = None, rating_power: float = 1.0, factors: int = 64, seed: int = 0, iterations: int = 15, regularization: float = 0.6, confidence: float = 4.0, normalization: float = 0.3) -> None: ...
class EASE(likemind.models.linear.ease.EASE):
    """A weight for each pair of items, from one linear regression in closed form."""
    def __init__(self, *, half_life: float | None = None, rating_power: float = 1.0, regularization: float = 300.0, normalization: float = 0.5, penalty_exponent: float = 0.3, discount: float = 0.1, locality: float = 0.0, max_size: int = 20000) -> None: ...
class RP3Beta(likemind.models.linear.rp3beta.RP3Beta):
    """Where a short random walk from the user's items ends, with popular items held back."""
    def __init__(self, *, half_life: float | None = None, rating_power: float = 1.0, k: int | None = None, alpha: float = 0.7, beta: float = 0.3, normalize: bool = True) -> None: ...
class SLIM(likemind.models.linear.slim.SLIM):
    """A few positive weights for each item, from a sparse linear regression on the others."""
    def __init__(self, *, half_life: float | None = None, rating_power: float = 1.0, regularization: float = 300.0, normalization: float = 0.5, penalty_exponent: float = 0.3, discount: float = 0.1, locality: float = 0.0, max_size: int = 20000, sparsity: float = 0.5, k: int = 200) -> None: ...
class BPR(likemind.models.factorization.bpr.BPR):
    """Vectors for users and items, trained to rank what a user chose above the rest."""
    def __init__(self, *, half_life: float | None = None, rating_power: float = 1.0, factors: int = 64, seed: int = 0, iterations: int = 100, learning_rate: float = 0.2, regularization: float = 0.015) -> None: ...
class NextItem(likemind.models.sequential.next_item.NextItem):
    """What comes next, from the last few items and the pauses between them."""
    def __init__(self, *, decay: float = 3.0, window: int | None = None, gaps: float = 0.3, backward: bool = False, symmetry: float = 0.3, regularization: float = 100.0, discount: float = 0.0, k: int = 200, max_size: int = 4000) -> None: ...
class SASRec(likemind.models.neural.sasrec.SASRec):
    """A transformer that reads the latest items in order and predicts the next."""
    def __init__(self, *, factors: int = 64, max_length: int = 50, negatives: int | None = None, batch_size: int = 4096, learning_rate: float = 0.005, weight_decay: float = 0.05, epochs: int = 100, patience: int = 5, device: Literal['auto', 'cpu', 'cuda', 'mps'] = 'auto', seed: int = 0, blocks: int = 2, heads: int = 2, dropout: float | None = None) -> None: ...
class ClassicUserKNN(likemind.models.knn.collaborative.ClassicUserKNN):
    """The textbook `user-knn`: one similarity of ratings, with no shrinkage or damping."""
    def __init__(self, *, k: int = 60, similarity: Literal['cosine', 'adjusted-cosine', 'centered-cosine', 'pearson', 'pearson-baseline', 'msd', 'jaccard', 'euclidean', 'manhattan', 'mae', 'rmse'] = 'cosine', overlap: Literal['all', 'common'] = 'all', neighbours: Literal['raters', 'global'] = 'raters', estimator: Literal['mean', 'weighted-mean', 'centered', 'baseline'] = 'baseline', shrinkage: float = 0.0, damping: float = 0.0, min_overlap: int = 1, min_neighbours: int = 1, fallback: Literal['base', 'bias', 'user-mean'] = 'base', rank_by: Literal['similarity', 'rating'] = 'similarity', rating_power: float = 0.0, list_vectors: Literal['history', 'ratings'] = 'ratings') -> None: ...
class ClassicItemKNN(likemind.models.knn.collaborative.ClassicItemKNN):
    """The textbook `item-knn`: one similarity of ratings, with no shrinkage or damping."""
    def __init__(self, *, k: int = 60, similarity: Literal['cosine', 'adjusted-cosine', 'centered-cosine', 'pearson', 'pearson-baseline', 'msd', 'jaccard', 'euclidean', 'manhattan', 'mae', 'rmse'] = 'cosine', overlap: Literal['all', 'common'] = 'all', neighbours: Literal['raters', 'global'] = 'raters', estimator: Literal['mean', 'weighted-mean', 'centered', 'baseline'] = 'baseline', shrinkage: float = 0.0, damping: float = 0.0, min_overlap: int = 1, min_neighbours: int = 1, fallback: Literal['base', 'bias', 'user-mean'] = 'base', rank_by: Literal['similarity', 'rating'] = 'similarity', rating_power: float = 0.0, list_vectors: Literal['history', 'ratings'] = 'ratings') -> None: ...
class ClassicEASE(likemind.models.linear.ease.ClassicEASE):
    """EASE as published: `ease` without its refinements, and blind to the ratings' values."""
    def __init__(self, *, half_life: float | None = None, rating_power: float = 0.0, regularization: float = 300.0, normalization: float = 0.0, penalty_exponent: float = 0.0, discount: float = 0.0, locality: float = 0.0, max_size: int = 20000) -> None: ...
class ClassicSLIM(likemind.models.linear.slim.ClassicSLIM):
    """SLIM as published: `slim` without its refinements, and blind to the ratings' values."""
    def __init__(self, *, half_life: float | None = None, rating_power: float = 0.0, regularization: float = 300.0, normalization: float = 0.0, penalty_exponent: float = 0.0, discount: float = 0.0, locality: float = 0.0, max_size: int = 20000, sparsity: float = 0.5, k: int = 200) -> None: ...
class ClassicFrequentist(likemind.models.frequentist.model.ClassicFrequentist):
    """The frequentist model as published: unrefined clusters, and lists by expected rating."""
    def __init__(self, *, method: Literal['k-means', 'c-means', 'em'] = 'k-means', measure: Literal['euclidean', 'cosine', 'adjusted-cosine', 'mae', 'rmse', 'manhattan'] | None = 'euclidean', unrated: Literal['mean', 'zero'] = 'zero', fuzziness: float | None = None, iterations: int = 30, seed: int = 0, groups: int | None = 15, categories: int | None = 30, user_view: Literal['attributes', 'ratings', 'mixed'] | None = None, item_view: Literal['attributes', 'ratings', 'mixed'] | None = None, refine: int | None = 0, smoothing: float = 2.0, context_smoothing: float = 10.0, membership_smoothing: float | None = None, context: bool = True, estimate: Literal['expectation', 'median'] = 'expectation', rank_by: Literal['choice', 'rating'] = 'rating') -> None: ...
class Blend(likemind.ensembles.blend.Blend):
    """Any models, weighted by how well they predict held-out training data."""
    def __init__(self, *, goal: Literal['both', 'ratings', 'lists'] = 'both', split: str | None = None, repeats: bool | None = None, seed: int = 0, models: Sequence[str] = ('ease', 'ials', 'item-knn', 'user-knn')) -> None: ...
class Ranker(likemind.ensembles.ranker.model.Ranker):
    """Boosted trees that order other models' candidates, learned by replaying the past."""
    def __init__(self, *, goal: Literal['both', 'ratings', 'lists'] = 'both', split: str | None = None, repeats: bool | None = None, seed: int = 0, models: Sequence[str] | None = None, trees: int | None = None, lists: int = 30000) -> None: ...
class Auto(likemind.ensembles.auto.Auto):
    """Looks at the data, then picks, tunes, blends and ranks the models that suit it."""
    def __init__(self, *, goal: Literal['both', 'ratings', 'lists'] = 'both', split: str | None = None, repeats: bool | None = None, seed: int = 0, trials: int | None = None, seconds: float | None = None, ranker: bool | None = None, neural: bool | None = None) -> None: ...
