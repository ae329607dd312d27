"""The models that are compared when none are named."""

from collections.abc import Sequence

from likemind.data.dataset import Dataset
from likemind.evaluation.metrics import Metric
from likemind.models.registry import model

MOST_TEST_USERS = 20_000
_LINEUP = ("user-knn", "item-knn")


def default_lineup(
    data: Dataset, metrics: Sequence[Metric], folds: int
) -> tuple[list[str], dict[str, str]]:
    """The specs to run, and why each other model is left out."""
    return [spec for spec in _LINEUP if not model(spec).unmet_needs(data)], {}
