"""Serialize a packed KDP and its sidecar once for all shards of a generic target.

Those shards differ only in the name of the architecture, so the template has a blank for it.
"""

import io
import os
from collections.abc import Iterable

from krepro.common import Json
from krepro.common.digests import sha256
from krepro.formats import json_text, sidecar

# The blank is random, so that no text from a user can be mistaken for it.
BLANK = os.urandom(8).hex()


class Template:
    """The JSON of a KDP and its sidecar, with blanks.

    `head` is the KDP with no kernels. `kernels` gives each kernel's descriptor with its provenance.
    They are serialized one at a time, since all of them together would take much more memory.
    """

    def __init__(self, head: Json, kernels: Iterable[tuple[Json, Json]]) -> None:
        self._id = head["id"]
        # By kernel's id: its descriptor in the form that the sidecar hashes, or else that hash if
        # the descriptor has no blank; and its provenance.
        self._entries: dict[str, tuple[bytes | str, bytes]] = {}
        marker = f"kernels of {BLANK}"
        before, after = json_text.compact(head | {"kernelDescriptors": marker}).split(
            json_text.compact(marker)
        )
        kdp = io.BytesIO()
        kdp.write(before + b"[")
        for ukd, provenance in kernels:
            kdp.write(b"," * bool(self._entries) + json_text.compact(ukd))
            hashed = json_text.compact(ukd, sort_keys=True)
            self._entries[ukd["id"]] = (
                hashed if BLANK.encode() in hashed else sha256(hashed),
                json_text.compact(provenance, sort_keys=True),
            )
        kdp.write(b"]" + after + b"\n")
        self._kdp = kdp.getvalue()

    def kdp_for(self, arch: str) -> bytes:
        """Return the KDP's file for one shard."""
        return _fill_blanks(self._kdp, arch)

    def sidecar_for(self, arch: str) -> bytes:
        """Return the sidecar's file for one shard. Its JSON is compact, with sorted keys."""
        text = io.BytesIO()
        text.write(b'{"entries":{')
        for number, (key, (ukd, provenance)) in enumerate(sorted(self._entries.items())):
            digest = ukd if isinstance(ukd, str) else sha256(_fill_blanks(ukd, arch))
            entry = b'{"provenance":%s,"ukd_sha256":"%s"}' % (provenance, digest.encode())
            text.write(b"," * bool(number) + json_text.compact(key) + b":" + entry)
        text.write(b'},"kdp_id":%s,"version":"1.0"}' % json_text.compact(self._id))
        return sidecar.write(text.getvalue())


def _fill_blanks(template: bytes, arch: str) -> bytes:
    return template.replace(BLANK.encode(), arch.encode())
