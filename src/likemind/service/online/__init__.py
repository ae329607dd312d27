"""Online evaluation: the log of lists, attribution, A/B tests and interleaving."""
