"""From tables to a dataset: column roles, values, rejected rows and attributes."""
