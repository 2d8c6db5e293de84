"""Which keys of a repository's settings go with each forge."""

from dataclasses import dataclass
from typing import Literal

ForgeName = Literal["github", "gitea", "local"]

_OF_HOSTED = frozenset({"api_url", "clone_url", "repository_id", "webhook_secret"})


@dataclass(frozen=True)
class ForgeKeys:
    required: tuple[frozenset[str], ...]
    """Alternatives. The first of which any key is given counts, or else the last."""
    optional: frozenset[str]
    poll: float = 30
    """Seconds between polls, without a webhook."""


KEYS: dict[ForgeName, ForgeKeys] = {
    "github": ForgeKeys((frozenset({"app_id", "private_key_file"}), frozenset({"token"})), _OF_HOSTED),
    "gitea": ForgeKeys((frozenset({"api_url", "token"}),), _OF_HOSTED),
    "local": ForgeKeys((frozenset({"path"}),), frozenset({"default_branch"}), poll=1),
}
OF_ANY_FORGE = frozenset().union(
    *(each for keys in KEYS.values() for each in (*keys.required, keys.optional))
)
