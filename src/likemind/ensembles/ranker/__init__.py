"""A learned second stage: boosted trees that order the candidates of other models."""
