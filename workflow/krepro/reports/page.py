"""`krepro report`: one HTML file, with its data, style and script inside."""

import base64
import hashlib
import json
import re
from pathlib import Path

from krepro.common import Json

_PARTS = Path(__file__).with_name("assets")
_SHARED = ("sources", "toolchain", "settings", "commit", "pointer", "shards")


def page(overview: Json) -> bytes:
    script = (_PARTS / "report.js").read_text(encoding="utf-8")
    # Objects of one folder share their sources, toolchain and commit, so each is stored once.
    shared: dict[str, int] = {}
    objects = [
        {
            key: shared.setdefault(json.dumps(value), len(shared)) if key in _SHARED else value
            for key, value in each.items()
        }
        for each in overview["objects"]
    ]
    data = overview | {
        "objects": objects,
        "shared": list(map(json.loads, shared)),
        "shared_keys": _SHARED,
    }
    fills = {
        "style": (_PARTS / "report.css").read_text(encoding="utf-8"),
        "script": script,
        "script_sha256": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "data": json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    }
    frame = (_PARTS / "report.html").read_text(encoding="utf-8")
    return re.sub(r"\{\{(\w+)\}\}", lambda slot: fills[slot[1]], frame).encode()
