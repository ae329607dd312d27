"""From a request to a list: history, retrieval, ranking, rules and fallbacks."""

from likemind.pipeline.engine import Pipeline

__all__ = ["Pipeline"]
