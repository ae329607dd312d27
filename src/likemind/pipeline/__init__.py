"""From a request to a list or a rating."""
