"""Moved to `feedback`."""

from likemind.data.feedback import event_type, is_known_type

__all__ = ["event_type", "is_known_type"]
