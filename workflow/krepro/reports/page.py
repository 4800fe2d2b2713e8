"""`krepro report`: one HTML file, with its data, style and script inside."""

import base64
import hashlib
import json
import re
from dataclasses import asdict
from pathlib import Path

from krepro.common import Json
from krepro.formats.amdgpu import TARGETS
from krepro.model.measures import measures_of
from krepro.operations.history.trace import Provenance
from krepro.operations.overview import Overview
from krepro.reports import findings, provenance

_PARTS = Path(__file__).with_name("assets")
# Objects of one folder mostly have the same values under these keys, so each is stored once.
_SHARED = ("sources", "toolchain", "settings", "commit", "pointer", "shards", "launches")


def page(overview: Overview) -> bytes:
    script = (_PARTS / "report.js").read_text(encoding="utf-8")
    data = json.dumps(_data(overview), separators=(",", ":"))
    fills = {
        "style": (_PARTS / "report.css").read_text(encoding="utf-8"),
        "script": script,
        "script_sha256": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "data": data.replace("<", "\\u003c"),
    }
    frame = (_PARTS / "report.html").read_text(encoding="utf-8")
    return re.sub(r"\{\{(\w+)\}\}", lambda slot: fills[slot[1]], frame).encode()


def _data(overview: Overview) -> Json:
    objects = [_object(each) for each in overview.objects]
    positions: dict[str, int] = {}  # of each shared value, by its JSON
    for each in objects:
        for key in _SHARED:
            each[key] = positions.setdefault(json.dumps(each[key]), len(positions))
    return {
        "workspace": overview.workspace,
        "commit": asdict(overview.head) if overview.head else None,
        "shards": overview.shard_bytes,
        "findings": [findings.as_json(each) for each in overview.findings],
        "with_data": overview.with_data,
        "objects": objects,
        "shared": [json.loads(text) for text in positions],
        "shared_keys": _SHARED,
    }


def _object(each: Provenance) -> Json:
    folder = each.hit.folder
    return {
        **provenance.as_json(each),
        **measures_of(each.hit.built, folder.target)._asdict(),
        "op": folder.op_path,
        "lds_limit": TARGETS[folder.target].lds_bytes,
    }
