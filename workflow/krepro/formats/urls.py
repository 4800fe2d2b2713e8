"""Find credentials in URLs, and take them out."""

import re

# With no scheme, only `user:password@host/path` is taken for a URL.
_URL = re.compile(
    r"(?P<scheme>[a-z][a-z0-9+.-]*://|(?<!\S)(?=[^\s/:@]+:[^\s/@]+@(?!sha\d+:)[\w.-]+[/:]))(?:(?P<user>[^/\s]*)@)?(?P<place>[^\s?#;]*)(?P<rest>[?#;]\S*)?",
    re.IGNORECASE,
)
_SECRET_PARAMETER = re.compile(
    r"[?#&;]([\w.-]*(token|key|secret|sig|auth|pass|cred|jwt|sess)[\w.-]*|(\w+_)?code)=",
    re.IGNORECASE,
)
_VARIABLE = re.compile(r"\$\{\w+\}")  # pip and uv fill these in from the environment


def has_credentials(text: str) -> bool:
    """Return whether any URL in the text holds a password or a token."""
    return any(map(_is_secret, _URL.finditer(text)))


def without_credentials(text: str) -> str:
    """Return the text with each URL that holds credentials cut down to its host and path."""
    return _URL.sub(lambda url: _bare(url) if _is_secret(url) else url[0], text)


def bare(url: str) -> str:
    """Return the scheme, host and path alone, since any other part could be a secret."""
    return _URL.sub(_bare, url)


def _bare(url: re.Match[str]) -> str:
    return url["scheme"] + url["place"]


def _is_secret(url: re.Match[str]) -> bool:
    user, _, password = (url["user"] or "").partition(":")
    # Over HTTP, a user name with no password is how git hosts take a token.
    secret = password or (user if "http" in url["scheme"].lower() else "")
    return bool(_VARIABLE.sub("", secret) or _SECRET_PARAMETER.search(url["rest"] or ""))


def is_url(text: str) -> bool:
    return re.match(r"[a-z][a-z0-9+.-]+://", text, re.IGNORECASE) is not None
