"""Names as people type them: in loose lists, and with slips."""

import difflib
import re
from collections.abc import Iterable

_MOST_LISTED = 80


def split_names(*texts: str) -> list[str]:
    """The names in lists that are separated by commas, semicolons or spaces."""
    return re.findall(r"[^,;\s]+", " ".join(texts))


def closest(word: str, known: Iterable[str]) -> str | None:
    """The name that a word could be a slip for."""
    close = difflib.get_close_matches(word.lower(), sorted(known), n=1)
    return close[0] if close else None


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    names = sorted(known)
    listed = f"Known: {', '.join(names[:_MOST_LISTED]) or 'none'}"
    if len(names) > _MOST_LISTED:
        listed += f" and {len(names) - _MOST_LISTED} more"
    if twin := next(
        (name for name in names if name != word and name.lower() == word.lower()), None
    ):
        return f"did you mean {twin!r}? It is in another letter case. {listed}"
    guess = closest(word, names)
    return f"did you mean {guess!r}? {listed}" if guess else listed
