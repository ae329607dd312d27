"""Reading, sorting, summarising and generating the rows of a table."""
