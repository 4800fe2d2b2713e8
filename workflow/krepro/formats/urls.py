"""Recognise URLs, find the credentials in them, and remove those credentials.

The command line imports this module on every start, so its patterns are compiled on first use.
"""

import re

# A scheme needs two characters, so that a Windows path such as `C://cache` is not a URL.
_STARTS_WITH_SCHEME = r"(?i)(\w+::)*[a-z][a-z0-9+.-]+://"  # fsspec chains schemes with `::`
_URL = r"""(?ix)
    (?P<scheme>
        [a-z][a-z0-9+.-]*://
        # Without a scheme, only `user:password@host/path` counts, and not `image:tag@sha256:...`.
        | (?<!\S) (?= [^\s/:@]+ : [^\s/@]+ @ (?!sha\d+:) [\w.-]+ [/:] )
    )
    (?: (?P<user> [^/\s]* ) @ )?
    (?P<host_and_path> [^\s?#;]* )
    (?P<parameters> [?#;] \S* )?
"""
_SECRET_PARAMETER = (
    r"(?i)[?#&;]([\w.-]*(token|key|secret|sig|auth|pass|cred|jwt|sess)[\w.-]*|(\w+_)?code)="
)
_VARIABLE = r"\$\{\w+\}"  # pip and uv fill these in from the environment.


def is_url(text: str) -> bool:
    """Return whether the text starts with a scheme such as `s3://`, and so is not a local path."""
    return re.match(_STARTS_WITH_SCHEME, text) is not None


def has_credentials(text: str) -> bool:
    """Return whether any URL in the text contains a password or a token."""
    return any(map(_has_secret, re.finditer(_URL, text)))


def without_credentials(text: str) -> str:
    """Return the text with each URL that has credentials cut down to its scheme, host and path."""
    return re.sub(_URL, lambda url: _strip_url(url) if _has_secret(url) else url[0], text)


def bare(url: str) -> str:
    """Return only a URL's scheme, host and path, since any other part could be a secret."""
    return re.sub(_URL, _strip_url, url)


def _strip_url(url: re.Match[str]) -> str:
    return url["scheme"] + url["host_and_path"]


def _has_secret(url: re.Match[str]) -> bool:
    user, _, secret = (url["user"] or "").partition(":")
    if not secret and "http" in url["scheme"].lower():
        secret = user  # Over HTTP, git hosts accept a token as a user name with no password.
    if re.sub(_VARIABLE, "", secret):
        return True
    return re.search(_SECRET_PARAMETER, url["parameters"] or "") is not None
