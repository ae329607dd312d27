"""Pages, tables and charts. `page`, `tables` and `plots` serve every page; the rest is the
report of a comparison."""
