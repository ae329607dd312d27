from likemind.pipeline.catalogue import MOST_NEW_ITEMS, conformed

__all__ = ["MOST_NEW_ITEMS", "conformed"]
