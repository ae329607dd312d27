"""The lists that a shop's pages need, all from one fitted model."""

from likemind.placements.audience import audience
from likemind.placements.placement import NAMES, Placement
from likemind.placements.storefront import Storefront

__all__ = ["NAMES", "Placement", "Storefront", "audience"]
