from likemind.service.deployment import Deployment
from likemind.service.paging import PageRequest as Wish
from likemind.service.paging import RankedList as Ranked

__all__ = ["Ranked", "Wish", "rank_each"]
rank_each = Deployment.lists
