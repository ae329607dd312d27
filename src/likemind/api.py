"""`likemind.benchmark`: experiments joined to their reports."""
