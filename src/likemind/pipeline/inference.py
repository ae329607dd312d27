"""Superseded by `retrieval`."""

from likemind.pipeline.retrieval import (
    Ranking,
    best_of,
    checked_scores,
    common_ranking,
    score_table,
)

__all__ = ["Ranking", "best_of", "checked_scores", "common_ranking", "score_table"]
