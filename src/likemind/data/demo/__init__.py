"""The demo shop: seeded, generated data of any size."""

from likemind.data.demo.shop import load_demo, planted_interests

__all__ = ["load_demo", "planted_interests"]
