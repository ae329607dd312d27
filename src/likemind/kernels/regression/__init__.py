"""Fitting weights between items, for EASE and SLIM."""
