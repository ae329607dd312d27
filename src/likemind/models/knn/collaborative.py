"""What user-based and item-based filtering share: neighbours found from behaviour."""

from typing import Literal

from likemind._core.settings import Range, setting
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.models.knn.neighbourhood import NeighbourhoodModel, NeighbourhoodSettings
from likemind.models.needs import RATINGS, Need
from likemind.neighbours.measures import Measure, SimilarityName
from likemind.pipeline.queries import Queries

# Enough that one shared item never makes a perfect neighbour. With overlap=all, more does harm.
_DEFAULT_SHRINKAGE = 2.0
_DEFAULT_DAMPING = 0.3
# These make no sense of vectors that are all ones.
_NEED_RATINGS = ("adjusted-cosine", "centered-cosine", "pearson", "pearson-baseline")
_RATINGS_PER_BATCH = 1 << 22


class CollaborativeSettings(NeighbourhoodSettings):
    k: int = setting(60, "The number of neighbours.", ge=1, search=Range(10, 400, log=True))
    similarity: SimilarityName | None = setting(  # type: ignore[assignment]
        None, "By default, pearson-baseline for ratings, and cosine of who had what for lists."
    )
    shrinkage: float | None = setting(  # type: ignore[assignment]
        None,
        "Shrinks a similarity by n / (n + this), for n shared. "
        f"By default {_DEFAULT_SHRINKAGE:g}, but 0 once `similarity` is named.",
        ge=0,
        search=Range(0.5, 300.0, log=True),
    )
    damping: float | None = setting(  # type: ignore[assignment]
        None,
        "Pulls a centered or baseline rating from weak neighbours towards its base. "
        f"By default {_DEFAULT_DAMPING:g}, but 0 once `similarity` is named.",
        ge=0,
        search=Range(0.02, 3.0, log=True),
    )
    rank_by: Literal["similarity", "rating"] = setting(
        "similarity", "Whether lists rank by summed similarity or by predicted rating."
    )


class CollaborativeModel(NeighbourhoodModel):
    settings: CollaborativeSettings

    def unmet_needs(self, data: Dataset) -> list[Need]:
        settings = self.settings
        needs_ratings = settings.rank_by == "rating" or settings.similarity in _NEED_RATINGS
        missing = [RATINGS] if needs_ratings and not data.has_ratings else []
        return missing + super().unmet_needs(data)

    def _measure(self, default: SimilarityName) -> Measure:
        settings = self.settings
        shrinkage = settings.shrinkage
        if shrinkage is None:
            shrinkage = 0.0 if settings.similarity else _DEFAULT_SHRINKAGE
        return Measure(
            settings.similarity or default, settings.overlap, shrinkage, settings.min_overlap
        )

    @property
    def measure(self) -> Measure:
        return self._measure("pearson-baseline")

    @property
    def damping(self) -> float:
        if self.settings.damping is not None:
            return self.settings.damping
        return 0.0 if self.settings.similarity else _DEFAULT_DAMPING

    @property
    def list_measure(self) -> Measure:
        return self._measure("cosine")

    def rating_vectors(self, ratings: Sparse) -> Sparse:
        """Users x items, as the measure compares them to predict ratings."""
        if self.measure.name == "pearson-baseline":
            return self.data.biases.residuals(ratings)
        return ratings

    def list_vectors(self, people: Queries | Dataset) -> Sparse:
        """Users x items, as the measure compares them to make lists."""
        if self.settings.similarity is not None and self.data.has_ratings:
            return self.rating_vectors(people.ratings)
        return people.history

    @property
    def batch_size(self) -> int:
        if self.settings.rank_by == "rating":
            return max(_RATINGS_PER_BATCH // len(self.data.items), 1)
        return super().batch_size
