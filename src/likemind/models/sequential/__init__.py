"""Models of what comes next, which read a history in order."""
