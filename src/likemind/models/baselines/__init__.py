"""Models that a personalised one must beat."""
