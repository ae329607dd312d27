"""The chances of repeated and first purchases."""
