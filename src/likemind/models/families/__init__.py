"""What several models share: their base classes, and the parts that those use."""
