"""Similarity, neighbour search and clustering."""
