"""Splits lists of names as people type them, and suggests corrections for misspelt names."""

import difflib
import re
from collections.abc import Iterable

_MAX_LISTED = 80


def split_names(*texts: str) -> list[str]:
    """Return the names in lists that are separated by commas, semicolons or spaces."""
    return re.findall(r"[^,;\s]+", " ".join(texts))


def closest(word: str, known: Iterable[str]) -> str | None:
    """Return the known name that a word is most likely a misspelling of, or None."""
    matches = difflib.get_close_matches(word.lower(), sorted(known), n=1)
    return matches[0] if matches else None


def suggest(word: str, known: Iterable[str]) -> str:
    """Return the end of a message about an unknown name: a guess, if any, and the known names."""
    names = sorted(known)
    listed = f"Known: {', '.join(names[:_MAX_LISTED]) or 'none'}"
    if len(names) > _MAX_LISTED:
        listed += f" and {len(names) - _MAX_LISTED} more"
    for name in names:
        if name != word and name.lower() == word.lower():
            return f"did you mean {name!r}? It is in another letter case. {listed}"
    guess = closest(word, names)
    return f"did you mean {guess!r}? {listed}" if guess else listed
