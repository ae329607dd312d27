"""Find the recommender that works on your data, then serve it."""

import lazy_loader

__version__ = "0.2.0"

# The public names are listed in __init__.pyi. Each is imported on first use, so that
# `likemind --help` loads none of the heavy libraries.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
