"""Sequence models in PyTorch, which is imported only when one of them is fitted or loaded."""
