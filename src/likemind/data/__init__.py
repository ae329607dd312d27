"""The data repository: datasets, ids and attributes, readers, public sets, the demo shop."""
