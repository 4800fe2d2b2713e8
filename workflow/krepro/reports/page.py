"""Render the page of `krepro report`: one HTML file that contains its data, style and script."""

import base64
import functools
import hashlib
import html
import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from krepro.audit.object_status import Integrity, LintResult, NumericsResult, ObjectStatus
from krepro.audit.overview import Overview
from krepro.common import Json
from krepro.formats.amdgpu import TARGETS
from krepro.formats.occupancy import max_vgprs
from krepro.model.finding import Finding
from krepro.model.measures import measure_object
from krepro.model.repairs import Advice, command
from krepro.provenance.search import Hit
from krepro.provenance.trace import Provenance
from krepro.provenance.trends import Trend
from krepro.reports import findings, provenance
from krepro.reports.grouping import Cause, group_by_cause
from krepro.reports.verdict import verdict_of
from krepro.reports.wording import printable, without_machine_paths
from krepro.storage.git import Commit

_ASSETS = Path(__file__).with_name("assets")
# The scripts are joined into one, in this order, and share its scope.
_SCRIPTS = ("elements", "findings", "plots", "trends", "comparison", "objects", "report")
# Objects of one folder mostly have the same values under these keys, so each distinct value is
# stored once, and an object holds its index.
_SHARED_KEYS = ("sources", "toolchain", "settings", "commit", "pointer", "shards", "launches")


@dataclass(frozen=True)
class Comparison:
    """What `krepro diff` says of two revisions, as text for the page."""

    summary: list[str]
    tables: dict[str, list[list[str]]]  # by title; the first row has the headings


def page(overview: Overview, comparison: Comparison | None = None) -> bytes:
    """Return the HTML file, with each `{{placeholder}}` of the template filled in."""
    script = "\n".join((_ASSETS / f"{name}.js").read_text(encoding="utf-8") for name in _SCRIPTS)
    document = _page_data(overview) | {"comparison": comparison and _comparison_as_json(comparison)}
    data = json.dumps(document, separators=(",", ":"))
    placeholders = {
        "title": html.escape(printable(_title(overview))),
        "style": (_ASSETS / "report.css").read_text(encoding="utf-8"),
        "script": script,
        # The page's content security policy allows only the script with this digest.
        "script_sha256": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # Users' text must not be able to close the <script> element that holds the data.
        "data": data.replace("<", "\\u003c"),
    }
    template = (_ASSETS / "report.html").read_text(encoding="utf-8")
    return re.sub(r"\{\{(\w+)\}\}", lambda match: placeholders[match[1]], template).encode()


def _title(overview: Overview) -> str:
    """Return the text that tells this report's tab from those of other workspaces and commits."""
    commit = f" at {overview.head.id[:12]}" if overview.head else ""
    outcome, _, _ = verdict_of(overview).headline.partition(":")
    return f"{overview.workspace}{commit}, {outcome.lower()}"


def _page_data(overview: Overview) -> Json:
    """Return the JSON document that the page's script displays."""
    objects = [_object_as_json(traced, overview.statuses.by_path) for traced in overview.objects]
    shared_indices: dict[str, int] = {}  # by each shared value's JSON text
    for entry in objects:
        for key in _SHARED_KEYS:
            entry[key] = shared_indices.setdefault(json.dumps(entry[key]), len(shared_indices))

    limits = {}
    for name in sorted({traced.hit.folder.target for traced in overview.objects}):
        limits[name] = {"vgprs": max_vgprs(TARGETS[name]), "lds_bytes": TARGETS[name].lds_bytes}

    causes = group_by_cause([_hide_machine_paths(finding) for finding in overview.findings])
    return {
        "workspace": overview.workspace,
        "verdict": asdict(verdict_of(overview)),
        "shards": overview.shard_bytes,
        "shard_status": {arch: _shard_status(overview, arch) for arch in overview.shard_bytes},
        "causes": [_cause_as_json(cause) for cause in causes],
        "limits": limits,
        **_trends_as_json(overview.trends),
        "is_shallow": overview.is_shallow,
        "objects": objects,
        "shared": [json.loads(text) for text in shared_indices],
        "shared_keys": _SHARED_KEYS,
    }


def _trends_as_json(trends: Mapping[str, Trend]) -> Json:
    """Return the trends, and the commits that their points name by an index."""
    commits: dict[Commit | None, int] = {}
    entries = []
    for op_path, trend in trends.items():
        points = [
            {
                "commit": commits.setdefault(point.commit, len(commits)),
                "objects": point.objects,
                "largest": point.largest._asdict(),
                "total": point.total._asdict(),
            }
            for point in trend.points
        ]
        entries.append(vars(trend) | {"op": op_path, "points": points})
    return {"trends": entries, "commits": [commit and asdict(commit) for commit in commits]}


def _comparison_as_json(comparison: Comparison) -> Json:
    hide = functools.cache(without_machine_paths)
    tables = [
        {"title": title, "rows": [list(map(hide, row)) for row in rows]}
        for title, rows in comparison.tables.items()
    ]
    return {"summary": comparison.summary, "tables": tables}


def _shard_status(overview: Overview, arch: str) -> str:
    if arch in overview.audit.shard_passed:
        return "verified" if overview.audit.shard_passed[arch] else "failed"
    return "missing" if overview.with_data and not overview.shard_bytes[arch] else "not checked"


def _hide_machine_paths(finding: Finding) -> Finding:
    """Return a finding without absolute paths, since the page is shared beyond this machine.

    A command that has lost part of a path cannot be pasted any more, so it becomes advice.
    """
    repair = without_machine_paths(str(finding.repair))
    return replace(
        finding,
        path=without_machine_paths(finding.path),
        message=without_machine_paths(finding.message),
        repair=finding.repair if repair == str(finding.repair) else Advice(repair),
    )


def _object_as_json(traced: Provenance, statuses: Mapping[str, ObjectStatus]) -> Json:
    hit = traced.hit
    # The audit has no status for an object whose lock it could not use.
    unknown = ObjectStatus(Integrity.IN_A_FAILED_FOLDER, LintResult.NOT_RUN, NumericsResult.NOT_RUN)
    return {
        **asdict(statuses.get(hit.path, unknown)),
        **provenance.as_json(traced),
        **measure_object(hit.built, hit.folder.target)._asdict(),
        "op": hit.folder.op_path,
        "rebuild": _rebuild_command(hit) if hit.has_source else None,
    }


def _cause_as_json(cause: Cause) -> Json:
    return vars(cause) | {"findings": [findings.as_json(finding) for finding in cause.findings]}


def _rebuild_command(hit: Hit) -> str:
    """Return the command that rebuilds an object.

    The command names the digest, so that it still means this object after the kernel has changed.
    """
    filters = ["--ops", hit.folder.op_path, "--targets", hit.folder.target]
    return str(command("krepro", "rebuild", hit.built.sha256, *filters))
