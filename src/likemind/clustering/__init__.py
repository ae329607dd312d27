"""Groups of users and categories of items: k-means, fuzzy c-means and EM on sparse vectors."""
