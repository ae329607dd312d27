"""Models that learn a weight for each pair of items."""
