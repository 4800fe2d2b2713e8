"""Fill the `{slots}` of a text in op.yaml with the fields of a row."""

import re

from krepro.common import Json
from krepro.worker.errors import RefusedError

_SLOT = re.compile(r"\{(\w+)\}")


def slots_in(*texts: str) -> list[str]:
    """Return the names of the slots in some texts."""
    return _SLOT.findall(" ".join(texts))


def fill_slots(text: str, fields: Json) -> str:
    """Return a text with each slot replaced by its field. Raise RefusedError if a field is missing."""
    for name in slots_in(text):
        if name not in fields:
            raise RefusedError(f"{text!r} needs a value for {name!r}")
    return _SLOT.sub(lambda slot: str(fields[slot[1]]), text)
