"""A table as it came, and what its columns and cells mean: roles, ids, numbers and times."""
