"""The first stage, which checks every selected folder and lets the other stages run if all pass.

DVC adopts a damaged folder into its pointer as soon as a stage depends on that folder. So the other
stages depend on the gate's stamp instead.
"""

import os
import re
from dataclasses import replace

from krepro import bundled
from krepro.common.cache import Cache
from krepro.errors import KreproError
from krepro.model.finding import Finding, Severity, errors_in
from krepro.model.repairs import Advice, command
from krepro.model.workspace import Workspace
from krepro.shards.outputs import STAMP_TEXT
from krepro.stages.dvc_repro import VERDICTS_VARIABLE
from krepro.storage.files import write_atomically
from krepro.workspace.checks.leftovers import check_submodules
from krepro.workspace.folder_state import check_folders
from krepro.workspace.selection import Selection, check_selection_not_empty

_STAMP = "build/gate.stamp"  # its content never changes, so dvc.lock does not change either
_PIPELINE = "dvc.yaml"
# Matches the path build/index.json outside a comment.
_OBSOLETE_OUTPUT = re.compile(rb"^[^#\n]*(?<![\w/.-])build/index\.json(?![\w.-])", re.MULTILINE)


def gate(workspace: Workspace, selection: Selection) -> list[Finding]:
    """Check the selected folders, and leave the gate's stamp only if they have no errors."""
    if "DVC_STAGE" in os.environ:  # DVC sets it for the command of each stage
        _refuse_obsolete_pipeline(workspace)
    findings = check_selection(workspace, selection)
    if errors_in(findings):
        (workspace.root / _STAMP).unlink(missing_ok=True)
    else:
        write_atomically(workspace.root / _STAMP, STAMP_TEXT)
    return findings


def check_selection(workspace: Workspace, selection: Selection) -> list[Finding]:
    """Return the findings about the selected folders and the workspace.

    Every stage that reads objects starts with this, because each stage can be run alone. When
    Snakemake runs all the stages, each one hashes every object, but only the first parses them.
    """
    if not (selection.shards or selection.may_be_empty):
        advice = Advice("add an op or select more; to go on with nothing, add --allow-empty")
        return [replace(finding, repair=advice) for finding in check_selection_not_empty(selection)]
    verdicts_folder = os.environ.get(VERDICTS_VARIABLE)
    verdicts = Cache(verdicts_folder) if verdicts_folder else None
    findings = check_folders(workspace, selection.folders, verdicts=verdicts)
    if not (selection.asked.ops or selection.asked.without):
        # The shards would lack the ops of an absent submodule, although no filter leaves them out.
        absent = list(check_submodules(workspace))
        for index, finding in enumerate(findings):
            if finding in absent:
                findings[index] = replace(finding, severity=Severity.ERROR)
    return findings


def _refuse_obsolete_pipeline(workspace: Workspace) -> None:
    """Stop if dvc.yaml expects build/index.json, which the gate does not write."""
    if _OBSOLETE_OUTPUT.search(workspace.read(_PIPELINE) or b""):
        repair = command("cp", str(bundled.ROOT / _PIPELINE), str(workspace.root / _PIPELINE))
        raise KreproError(
            f"{_PIPELINE}: names build/index.json, which krepro no longer writes; replace the file "
            f"with krepro's current one by running `{repair}`, then add any stages of your own again"
        )
