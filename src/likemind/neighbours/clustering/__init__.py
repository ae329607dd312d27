"""k-means, fuzzy c-means and EM, for users or items."""
