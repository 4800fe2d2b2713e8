"""Serialize a packed KDP and its sidecar once for all shards of a generic target.

Those shards differ only in the name of the architecture, so the template has a blank for it.
"""

import os

from krepro.common import Json
from krepro.common.digests import sha256
from krepro.formats import json_text, sidecar

# The blank is random, so that no text from a user can be mistaken for it.
BLANK = os.urandom(8).hex()


class Template:
    """The JSON of a KDP and its sidecar, with blanks. `provenance` is keyed by each kernel's id."""

    def __init__(self, kdp: Json, provenance: dict[str, Json]) -> None:
        ukds = {ukd["id"]: ukd for ukd in kdp["kernelDescriptors"]}
        entries = {key: {"ukd_sha256": BLANK, "provenance": provenance[key]} for key in ukds}
        sidecar_body = {"version": "1.0", "kdp_id": kdp["id"], "entries": entries}
        self._kdp = json_text.compact(kdp)
        # Each kernel's descriptor in the form that the sidecar hashes, and in the sidecar's order.
        self._ukds = [json_text.compact(ukds[key], sort_keys=True) for key in sorted(ukds)]
        # The sidecar's text before, between and after those hashes.
        self._pieces = json_text.compact(sidecar_body, sort_keys=True).split(BLANK.encode())

    def kdp_for(self, arch: str) -> bytes:
        """Return the KDP's file for one shard."""
        return _fill_blanks(self._kdp, arch) + b"\n"

    def sidecar_for(self, arch: str) -> bytes:
        """Return the sidecar's file for one shard."""
        first, *later = self._pieces
        parts = [first]
        for ukd, piece in zip(self._ukds, later, strict=True):
            parts.append(sha256(_fill_blanks(ukd, arch)).encode())
            parts.append(piece)
        return sidecar.write(b"".join(parts))


def _fill_blanks(template: bytes, arch: str) -> bytes:
    return template.replace(BLANK.encode(), arch.encode())
