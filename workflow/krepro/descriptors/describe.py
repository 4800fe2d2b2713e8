"""Choose the description that fits each op."""

import functools
from collections.abc import Iterable

from krepro.descriptors.authored import AuthoredDescription
from krepro.descriptors.base import Description
from krepro.descriptors.derived import DerivedDescription
from krepro.descriptors.own_archive import ArchiveDescription
from krepro.model.authored import Authored
from krepro.model.folder import Folder
from krepro.model.shipping import OwnArchive
from krepro.model.workspace import Workspace


def describe(workspace: Workspace, folders: Iterable[Folder]) -> dict[Description, list[str]]:
    """Return the description of each op that these folders belong to, with the folders' targets."""
    targets: dict[str, list[str]] = {}
    for folder in folders:
        targets.setdefault(folder.op_path, []).append(folder.target)
    return {_description_of(workspace, path): targets[path] for path in targets}


@functools.lru_cache(maxsize=1024)  # every shard of an op needs the same description
def _description_of(workspace: Workspace, op_path: str) -> Description:
    op = workspace.ops[op_path]
    if isinstance(op.form, Authored):
        return AuthoredDescription(workspace, op, op.form)
    if isinstance(op.form, OwnArchive):
        return ArchiveDescription(workspace, op, op.form)
    return DerivedDescription(workspace, op, op.form)
