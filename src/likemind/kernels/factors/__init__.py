"""Fitting vectors for users and items."""
