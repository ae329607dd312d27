"""Matrix factorisation, for lists and for ratings."""
