"""PART, and the features of behaviour that its rules read."""
