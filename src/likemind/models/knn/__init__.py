"""Neighbourhood models, by ratings or by attributes."""
