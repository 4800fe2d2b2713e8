"""The first of the final stages: verify everything, then write the index that the others need.

DVC adopts a damaged folder into its pointer as soon as a stage depends on it. So no stage does:
they depend on this index of digests instead.
"""

from dataclasses import asdict

from krepro.formats import json_text
from krepro.model.finding import Finding, errors_in
from krepro.model.workspace import Workspace
from krepro.operations.selection import Selection
from krepro.operations.survey.folders import findings_of
from krepro.storage.files import write_atomically

INDEX_VERSION = 1


def nothing_selected(selection: Selection) -> list[Finding]:
    """A check must never pass on nothing."""
    if selection.shards:
        return []
    message = "no op has anything for the selected architectures and producers"
    return [Finding("nothing-to-check", "params.yaml", message, "add an op, or select more")]


def check_inputs(workspace: Workspace, selection: Selection) -> list[Finding]:
    if not workspace.ops:
        return nothing_selected(selection)
    return findings_of(workspace, selection.folders)


def gate(workspace: Workspace, selection: Selection) -> list[Finding]:
    findings = check_inputs(workspace, selection)
    if not errors_in(findings):
        folders = selection.folders
        index = {
            "index_version": INDEX_VERSION,
            "heuristics": workspace.params.heuristics,
            "zstd": workspace.params.zstd,
            "architectures": list(selection.shards),
            "engines": {f.op_path: asdict(workspace.ops[f.op_path].engine) for f in folders},
            "locks": {folder.path: workspace.source_digest(folder.lock) for folder in folders},
        }
        write_atomically(workspace.build / "index.json", json_text.outline(index, depth=2))
    return findings
