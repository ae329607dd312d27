"""Models that judge other models on held-out training data: blend and auto."""
