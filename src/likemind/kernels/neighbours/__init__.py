"""Similarities between sparse vectors, and the nearest among them."""
