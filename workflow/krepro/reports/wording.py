"""Small things that every kind of output needs."""

import re


def printable(text: str) -> str:
    """Names come out of files, so they must not drive a terminal or break XML."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def without_machine_paths(text: str) -> str:
    """Return the text with each absolute path cut down to its last part."""
    return re.sub(r"(?<![\w.:/*~}>-])/(?:[^/\s,;:`'\"]+(?: [^/\s,;:`'\"]+)?/)+", "…/", text)
