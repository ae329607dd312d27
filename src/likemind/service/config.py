"""What `likemind serve` was asked for. Every worker and the retrainer get a copy."""

import ipaddress
import re
from dataclasses import dataclass, field
from pathlib import Path

from likemind._core.errors import LikemindError

_TOKEN = re.compile(r"[!-~]{16,}")
_ORIGIN = re.compile(r"https?://[a-z0-9.\-\[\]:]+")


@dataclass(frozen=True)
class Config:
    store: str = field(repr=False)
    create_store: bool = False
    model_file: Path | None = None
    spec: str | None = None  # what retraining fits; by default the model file's, or else `auto`
    model_folder: Path | None = None
    host: str = "127.0.0.1"
    port: int = 8000
    workers: int = 1
    admin_token: str | None = field(default=None, repr=False)
    client_token: str | None = field(default=None, repr=False)
    origins: tuple[str, ...] = ()
    retrain: bool = True
    retrain_minutes: float = 60.0
    retrain_events: int = 10_000
    access_log: bool = False
    storefront: bool = False

    def __post_init__(self) -> None:
        if self.admin_token is None and not is_loopback(self.host):
            raise LikemindError(
                f"Other machines could reach {self.host!r}, so a token is needed. "
                "Set LIKEMIND_ADMIN_TOKEN, and LIKEMIND_CLIENT_TOKEN for the shop."
            )
        if self.client_token is not None and self.admin_token in (None, self.client_token):
            raise LikemindError("A client token needs a different LIKEMIND_ADMIN_TOKEN beside it.")
        for token in (self.admin_token, self.client_token):
            if token is not None and not _TOKEN.fullmatch(token):
                raise LikemindError(
                    "A token must be 16 or more ASCII characters, without spaces. "
                    "Make one with: openssl rand -hex 24"
                )
        for origin in self.origins:
            if not _ORIGIN.fullmatch(origin):
                raise LikemindError(
                    f"--allow-origin {origin!r} should look like https://shop.example: "
                    "in lower case, with no path and no wildcard."
                )
        if not 0 <= self.port <= 65_535:
            raise LikemindError(f"--port is from 0 to 65535, not {self.port}.")
        for name in ("workers", "retrain_minutes", "retrain_events"):
            if not getattr(self, name) > 0:
                raise LikemindError(f"--{name.replace('_', '-')} must be above 0.")


def is_loopback(host: str) -> bool:
    """Judged by the spelling alone: whoever owns a name can point it anywhere."""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
