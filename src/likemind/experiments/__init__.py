"""Experiments: grids, tuning, the runner and the papers' experiments."""
