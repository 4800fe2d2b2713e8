"""`krepro report`: one HTML file, with its data, style and script inside."""

import base64
import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path

from krepro.audit.object_status import Integrity, NumericsResult, ObjectStatus
from krepro.audit.overview import Overview
from krepro.common import Json
from krepro.formats.amdgpu import TARGETS
from krepro.formats.occupancy import most_vgprs
from krepro.history.trace import Provenance
from krepro.model.finding import Finding
from krepro.model.measures import measures_of
from krepro.model.repairs import Advice, command
from krepro.reports import findings, provenance
from krepro.reports.grouping import Cause, by_cause
from krepro.reports.verdict import verdict_of
from krepro.reports.wording import without_machine_paths

_PARTS = Path(__file__).with_name("assets")
_SCRIPTS = ("elements", "findings", "plots", "objects", "report")
# Objects of one folder mostly have the same values under these keys, so each is stored once.
_SHARED = ("sources", "toolchain", "settings", "commit", "pointer", "shards", "launches")


def page(overview: Overview) -> bytes:
    script = "\n".join((_PARTS / f"{name}.js").read_text(encoding="utf-8") for name in _SCRIPTS)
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
    objects = [_object(each, overview.statuses.by_path) for each in overview.objects]
    positions: dict[str, int] = {}  # of each shared value, by its JSON
    for each in objects:
        for key in _SHARED:
            each[key] = positions.setdefault(json.dumps(each[key]), len(positions))
    return {
        "workspace": overview.workspace,
        "verdict": asdict(verdict_of(overview)),
        "shards": overview.shard_bytes,
        "shard_status": {arch: _shard_status(overview, arch) for arch in overview.shard_bytes},
        "causes": [_cause(each) for each in by_cause(list(map(_for_others, overview.findings)))],
        "limits": {
            name: {"vgprs": most_vgprs(TARGETS[name]), "lds_bytes": TARGETS[name].lds_bytes}
            for name in sorted({each.hit.folder.target for each in overview.objects})
        },
        "objects": objects,
        "shared": [json.loads(text) for text in positions],
        "shared_keys": _SHARED,
    }


def _shard_status(overview: Overview, arch: str) -> str:
    if arch in overview.audit.shard_passed:
        return "verified" if overview.audit.shard_passed[arch] else "failed"
    return "missing" if overview.with_data and not overview.shard_bytes[arch] else "not checked"


def _for_others(finding: Finding) -> Finding:
    """The page is passed around, so it names no folder of the machine that made it."""
    repair = without_machine_paths(str(finding.repair))
    return replace(
        finding,
        path=without_machine_paths(finding.path),
        message=without_machine_paths(finding.message),
        repair=finding.repair if repair == str(finding.repair) else Advice(repair),
    )


def _object(each: Provenance, statuses: Mapping[str, ObjectStatus]) -> Json:
    folder = each.hit.folder
    # The audit has no status for an object whose lock it could not use.
    unknown = ObjectStatus(Integrity.IN_A_FAILED_FOLDER, NumericsResult.NOT_RUN)
    return {
        **asdict(statuses.get(each.hit.path, unknown)),
        **provenance.as_json(each),
        **measures_of(each.hit.built, folder.target)._asdict(),
        "op": folder.op_path,
        "rebuild": _rebuild_command(each) if each.hit.has_source else None,
    }


def _cause(cause: Cause) -> Json:
    return vars(cause) | {"findings": [findings.as_json(each) for each in cause.findings]}


def _rebuild_command(each: Provenance) -> str:
    """By its digest, so that it still means this object after the next change."""
    folder = each.hit.folder
    return str(
        command(
            "krepro",
            "rebuild",
            each.hit.built.sha256,
            "--ops",
            folder.op_path,
            "--targets",
            folder.target,
        )
    )
