"""User tokens: JSON Web Tokens (RFC 7519) that name one user, for a short time."""

import time

import jwt
from pydantic import TypeAdapter, ValidationError

from likemind._core.errors import LikemindError
from likemind.service.messages import Id

USUAL_SECONDS, LONGEST_SECONDS = 3600, 24 * 3600
_CLOCK_SKEW_SECONDS = 30
_ALGORITHM = "HS256"
_USER = TypeAdapter(Id)


def issue(user: str, key: str, seconds: int = USUAL_SECONDS) -> str:
    return jwt.encode({"sub": user, "exp": int(time.time()) + seconds}, key, _ALGORITHM)


def user_of(token: str | bytes, key: str) -> str:
    """The user whom a valid token names. Like any id, it may be a whole number."""
    try:
        claims = jwt.decode(
            token,
            key,
            [_ALGORITHM],
            {"require": ["sub", "exp"], "verify_sub": False},
            leeway=_CLOCK_SKEW_SECONDS,
        )
        user: str = _USER.validate_python(claims["sub"])
    except jwt.InvalidTokenError as error:
        raise LikemindError(f"{str(error).rstrip('.')}.") from None
    except ValidationError:
        raise LikemindError("Its `sub` should be a user's id.") from None
    if int(claims["exp"]) > time.time() + LONGEST_SECONDS + _CLOCK_SKEW_SECONDS:
        raise LikemindError("Its `exp` should be in seconds since 1970, and at most a day ahead.")
    return user
