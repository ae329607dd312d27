"""What `likemind serve` was asked for. Every worker and the retrainer get a copy."""

import hashlib
import ipaddress
import re
import secrets
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from likemind._core.errors import LikemindError

_TOKEN = re.compile(r"[!-~]{16,}")
_KEY = re.compile(r"[!-~]{32,}")  # RFC 7518 asks for 256 bits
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
    signing_key: str | None = field(default=None, repr=False)
    origins: tuple[str, ...] = ()
    retrain: bool = True
    retrain_minutes: float = 60.0
    retrain_events: int = 10_000
    access_log: bool = False
    storefront: bool = False
    shoppers: bool = False  # generated ones, in an experiment on the demo shop
    log_days: float = 30.0
    attribution_hours: float = 24.0
    _random_key: str = field(default_factory=secrets.token_hex, repr=False)

    @cached_property
    def key(self) -> str:
        """What signs user tokens. Machines with the same admin token have the same one."""
        if self.signing_key or not self.admin_token:
            return self.signing_key or self._random_key
        # Slow, since every visitor holds a signature to test guesses of the admin token against.
        return hashlib.pbkdf2_hmac("sha256", self.admin_token.encode(), b"likemind", 100_000).hex()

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
        key = self.signing_key
        if key is not None and (
            not _KEY.fullmatch(key) or key in (self.admin_token, self.client_token)
        ):
            raise LikemindError(
                "LIKEMIND_SIGNING_KEY must be 32 or more ASCII characters, without spaces, and "
                "differ from the tokens. Make one with: openssl rand -hex 32"
            )
        for origin in self.origins:
            if not _ORIGIN.fullmatch(origin):
                raise LikemindError(
                    f"--allow-origin {origin!r} should look like https://shop.example: "
                    "in lower case, with no path and no wildcard."
                )
        if not 0 <= self.port <= 65_535:
            raise LikemindError(f"--port is from 0 to 65535, not {self.port}.")
        if not 0 < self.attribution_hours <= 24 * self.log_days <= 24 * 400:
            raise LikemindError(
                "--attribution-hours must be above 0 and within --log-days, which is at most 400."
            )
        if self.shoppers and not self.storefront:
            raise LikemindError(
                "--experiment is for `likemind serve demo`. See `likemind experiment`."
            )
        for name in ("workers", "retrain_minutes", "retrain_events"):
            if not getattr(self, name) > 0:
                raise LikemindError(f"--{name.replace('_', '-')} must be above 0.")


def is_loopback(host: str) -> bool:
    """Judged by the spelling alone: whoever owns a name can point it anywhere."""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
