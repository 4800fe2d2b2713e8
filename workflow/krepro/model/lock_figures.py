"""Reads only the figures that the report plots from a lock, ten times as fast as `lock_file`.

Every version of the format stores these figures under the same keys.
"""

import json
from typing import NamedTuple

from krepro.model import old_formats
from krepro.model.lock import VERSION


class Figures(NamedTuple):
    """An object's figures, as `measure_object` gives them."""

    vgprs: int
    spills: int
    bytes: int


def read(content: bytes) -> list[Figures] | None:
    """Return the figures of each object, or None if the lock is malformed or of a later format."""
    objects = []
    try:
        document = json.loads(content)
        if old_formats.lock_version(document) > VERSION:
            return None
        for entry in document["objects"].values():
            vgprs = spills = 0
            for kernel in entry["kernels"]:
                vgprs = max(vgprs, kernel.get("vgprs", 0))
                spills += kernel.get("vgpr_spills", 0) + kernel.get("sgpr_spills", 0)
            if not (type(vgprs) is type(spills) is type(entry["bytes"]) is int):
                return None
            objects.append(Figures(vgprs, spills, entry["bytes"]))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    return objects
