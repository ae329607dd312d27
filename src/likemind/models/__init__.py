"""The engine, the registry and one file per model."""
