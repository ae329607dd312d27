"""The HTTP API and its pages."""

from importlib.util import find_spec

from likemind._core.errors import LikemindError

if not all(map(find_spec, ("fastapi", "fastapi_swagger", "jwt", "uvicorn", "prometheus_client"))):
    raise LikemindError("The service needs likemind to be installed with its extra `serve`.")
