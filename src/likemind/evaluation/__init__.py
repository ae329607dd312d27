"""Splits, quality measures and significance tests."""
