"""The demo shop: seeded, generated data of any size."""

from likemind.data.demo.shop import DemoSettings, load_demo, planted_interests

__all__ = ["DemoSettings", "load_demo", "planted_interests"]
