"""What is signed with the service's key: links, comments' markers, and attempts' tokens."""

import hmac
from dataclasses import dataclass, field
from urllib.parse import urlencode


@dataclass(frozen=True)
class Links:
    public_url: str
    secret: str = field(repr=False)

    def _sign(self, subject: str) -> str:
        return hmac.new(self.secret.encode(), subject.encode(), "sha256").hexdigest()[:32]

    def build_key(self, build_id: int) -> str:
        """Opens one build, read-only."""
        return self._sign(f"build:{build_id}")

    def attempt_token(self, attempt_id: int) -> str:
        return self._sign(f"attempt:{attempt_id}")

    def marker(self, subject: str) -> str:
        """For a comment that is edited in place. Nobody can guess it before the comment is posted."""
        return self._sign(f"comment:{subject}")

    def report(self, build_id: int) -> str:
        return f"{self.public_url}/builds/{build_id}?key={self.build_key(build_id)}"

    def api(self, build_id: int, part: str, stage: str | None = None) -> str:
        query = {"key": self.build_key(build_id)} | ({"stage": stage} if stage else {})
        return f"{self.public_url}/api/v1/builds/{build_id}/{part}?{urlencode(query)}"

    def log(self, build_id: int, stage: str | None = None) -> str:
        return self.api(build_id, "log", stage)
