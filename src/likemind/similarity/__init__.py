"""Similarity measures and neighbour search, for ratings and attributes alike."""
