"""A packed KDP and its sidecar, with a blank for the architecture.

A generic target's shards differ only in that name, so their JSON is made once.
"""

import os

from krepro.common import Json
from krepro.common.digests import sha256
from krepro.formats import json_text, sidecar

# It is random, so that no text of a user's can be taken for it.
BLANK = os.urandom(8).hex()


class Template:
    """`provenance` is by each kernel's id."""

    def __init__(self, kdp: Json, provenance: dict[str, Json]) -> None:
        ukds = {ukd["id"]: ukd for ukd in kdp["kernelDescriptors"]}
        entries = {key: {"ukd_sha256": BLANK, "provenance": provenance[key]} for key in ukds}
        whole = {"version": "1.0", "kdp_id": kdp["id"], "entries": entries}
        self._kdp = json_text.compact(kdp)
        # In the form that is hashed, and in the sidecar's order.
        self._ukds = [json_text.compact(ukds[key], sort_keys=True) for key in sorted(ukds)]
        # The sidecar's text before, between and after those hashes.
        self._pieces = json_text.compact(whole, sort_keys=True).split(BLANK.encode())

    def kdp_for(self, arch: str) -> bytes:
        return _filled(self._kdp, arch) + b"\n"

    def sidecar_for(self, arch: str) -> bytes:
        first, *later = self._pieces
        parts = [first]
        for ukd, piece in zip(self._ukds, later, strict=True):
            parts.append(sha256(_filled(ukd, arch)).encode())
            parts.append(piece)
        return sidecar.write(b"".join(parts))


def _filled(template: bytes, arch: str) -> bytes:
    return template.replace(BLANK.encode(), arch.encode())
