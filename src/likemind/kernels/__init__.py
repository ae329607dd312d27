"""Numba loops over plain arrays, and the thread pool. Nothing here knows of ids or frames."""
