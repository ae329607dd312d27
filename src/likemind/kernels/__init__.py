"""The compiled loops that plug-in models may use. A model family keeps its own beside it."""
