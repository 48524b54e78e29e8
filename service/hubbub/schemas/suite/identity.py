"""Named credentials for the server under test."""

from typing import Self

from pydantic import Field, model_validator

from hubbub.schemas.base import LongText, StrictModel
from hubbub.schemas.suite.server import OAuthSettings

MAX_IDENTITIES = 100


class Identity(StrictModel):
    about: LongText | None = None
    """Who signs in with these credentials. Generated personas are written to fit it."""
    headers: dict[str, str] = Field(default_factory=dict)
    """They override the server's headers of the same name."""
    env: dict[str, str] = Field(default_factory=dict)
    """They override the server's variables of the same name."""
    oauth: OAuthSettings | None = None
    """Gives the identity its own OAuth login. `{}` uses the server's OAuth client."""
    restricted: bool = False
    """Whether the identity may see only the records that its own lists show."""

    @model_validator(mode="after")
    def _validate_credentials(self) -> Self:
        if not (self.headers or self.env or self.oauth):
            raise ValueError("give the identity headers, env, or `oauth: {}` for a login of its own")
        if self.oauth and "authorization" in map(str.lower, self.headers):
            raise ValueError("give either oauth or an Authorization header, which would be sent instead of the login")
        return self
