"""What every model gets: from a caller's ids to queries, and from scores to answers."""
