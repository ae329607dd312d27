from likemind.service.deployment import Deployment as Live

__all__ = ["Live"]
