"""Repeat purchases."""
