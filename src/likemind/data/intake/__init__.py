"""From tables to the contents of a dataset, with an account of every row that is left out."""
