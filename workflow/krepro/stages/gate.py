"""The first of the final stages: survey every selected folder, and let the others run if all is well.

DVC adopts a damaged folder into its pointer as soon as a stage depends on it. So no stage does:
they depend on the gate's stamp instead.
"""

import os
from dataclasses import asdict, replace

from krepro.common.cache import Cache
from krepro.formats import json_text
from krepro.model.finding import Finding, Severity, errors_in
from krepro.model.repairs import Advice
from krepro.model.workspace import Workspace
from krepro.shards.outputs import OWNER
from krepro.stages.dvc_repro import VERDICTS_VARIABLE
from krepro.storage.files import write_atomically
from krepro.workspace.checks.leftovers import absent_submodules
from krepro.workspace.folder_state import findings_of
from krepro.workspace.selection import Selection, nothing_selected

_STAMP = "build/gate.stamp"  # its content never changes, and so neither does dvc.lock
_INDEX = "build/index.json"  # the first release's dvc.yaml depends on this instead
_INDEX_VERSION = 1


def survey_selected(workspace: Workspace, selection: Selection) -> list[Finding]:
    """What every stage that reads objects does first, since each can be run alone.

    In one run of all stages, each hashes every object, but only the first parses it.
    """
    if not (selection.shards or selection.may_be_empty):
        advice = Advice("add an op or select more; if that is meant, add --allow-empty")
        return [replace(each, repair=advice) for each in nothing_selected(selection)]
    folder = os.environ.get(VERDICTS_VARIABLE)
    findings = findings_of(workspace, selection.folders, verdicts=Cache(folder) if folder else None)
    if not (selection.asked.ops or selection.asked.without):
        # The shards would lack the ops in such a submodule, and nobody has asked for that.
        absent = list(absent_submodules(workspace))
        findings = [
            replace(each, severity=Severity.ERROR) if each in absent else each for each in findings
        ]
    return findings


def gate(workspace: Workspace, selection: Selection) -> list[Finding]:
    findings = survey_selected(workspace, selection)
    if not errors_in(findings):
        write_atomically(workspace.root / _INDEX, _index(workspace, selection))
        write_atomically(workspace.root / _STAMP, OWNER)
    else:
        (workspace.root / _STAMP).unlink(missing_ok=True)
    return findings


def _index(workspace: Workspace, selection: Selection) -> bytes:
    """All that decides the shards."""
    folders = selection.folders
    index = {
        "index_version": _INDEX_VERSION,
        "heuristics": workspace.params.heuristics,
        "zstd": workspace.params.zstd,
        "architectures": list(selection.shards),
        "engines": {each.op_path: asdict(workspace.ops[each.op_path].engine) for each in folders},
        "locks": {folder.path: workspace.source_digest(folder.lock) for folder in folders},
    }
    for folder in folders:
        op = workspace.ops[folder.op_path]
        if folder.target in op.tunings:
            index[op.tuning_file(folder.target)] = [
                op.tunings[folder.target].winners,
                op.ships_only_winners,
            ]
    return json_text.outline(index, depth=2)
