"""Decide whether a request may read the catalog. There is one token, and whoever has it sees every table."""

import base64
import hmac
import os
import re
from urllib.parse import parse_qs, unquote_plus

from bridge.errors import UsageError

_LONGEST_TOKEN = 4096


class Tokens:
    """Holds the token from a file. With no file, every request is let in."""

    def __init__(self, path: str | None) -> None:
        self._path = path
        self._token = ""
        self.reload()

    def __repr__(self) -> str:
        return "Tokens()"

    def reload(self) -> None:
        """Read the file again. If that raises, the old token stays."""
        if self._path is None:
            return
        try:
            with open(os.path.expanduser(self._path), encoding="utf-8-sig", errors="replace") as file:
                token = file.read(2 * _LONGEST_TOKEN).strip()
        except OSError as error:
            # The path is left out, since it may be the token itself, typed in the wrong place.
            raise UsageError(f"Cannot read the file that --token-file names: {error.strerror}.") from None
        if not re.fullmatch(rf"[!-~]{{1,{_LONGEST_TOKEN}}}", token):
            cause = f"The token file must hold one word of ASCII, with at most {_LONGEST_TOKEN:,} characters."
            raise UsageError(cause, "Make one with: openssl rand -hex 32")
        self._token = token

    @property
    def access_token(self) -> str:
        """Return what an OAuth client gets for the token. Every server with that token accepts it, until it changes."""
        return hmac.new(self._token.encode(), b"delta-bridge access token", "sha256").hexdigest()

    def admits(self, authorization: str) -> bool:
        """Tell whether an `Authorization` header has the token, or the access token."""
        scheme, _, credentials = authorization.strip().partition(" ")
        return self._accepts_any([credentials.strip()] if scheme.lower() == "bearer" else [])

    def admits_oauth_client(self, authorization: str, body: bytes) -> bool:
        """Tell whether a request for an access token has the token as its client secret. Any client id will do."""
        form = parse_qs(body.decode(errors="replace"))
        secrets = [*form.get("client_secret", ()), *form.get("subject_token", ())]
        scheme, _, credentials = authorization.strip().partition(" ")
        if scheme.lower() == "basic":
            try:
                _, _, password = base64.b64decode(credentials).decode().partition(":")
            except ValueError:
                return self._accepts_any(secrets)
            secrets += [password, unquote_plus(password)]  # The standard has it encoded, and not every client does.
        return self._accepts_any(secrets) or self.admits(authorization)

    def _accepts_any(self, candidates: list[str]) -> bool:
        if self._path is None:
            return True
        known = [self._token.encode(), self.access_token.encode()]
        return any(hmac.compare_digest(candidate.encode(), token) for candidate in candidates for token in known)
