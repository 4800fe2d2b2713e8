"""Say where recorded objects came from."""

from dataclasses import asdict

from krepro.common import Json
from krepro.common.inputs import files_of
from krepro.errors import FormatError
from krepro.formats import pointer
from krepro.formats.amdgpu import TARGETS
from krepro.model.folder import Folder
from krepro.operations.history.revisions import History
from krepro.operations.history.search import Hit, introductions
from krepro.operations.selection import architectures
from krepro.operations.shards.describe import kernel_id, toc_key


def trace(history: History, hits: list[Hit]) -> list[Json]:
    """Sources are as the working tree records them for a current object; else as when it came."""
    if not hits:
        return []
    first = introductions(history, {hit.built.sha256 for hit in hits})
    pointers: dict[tuple[str | None, Folder], Json] = {}
    packed = set(architectures(history.workspace.params.architectures))
    answers = []
    for hit in hits:
        folder, built, recipe = hit.folder, hit.built, hit.record.recipe
        if (hit.commit, folder) not in pointers:
            pointers[hit.commit, folder] = _pointer(history, hit)
        introduced = first.get((folder, built.sha256))
        members = TARGETS[folder.target].members
        answers.append(
            {
                "name": built.name,
                "file": f"{folder.path}/{built.file}",
                "sha256": built.sha256,
                "op": folder.op_name,
                "producer": recipe.producer,
                "target": folder.target,
                "spec": built.knobs,
                "sources": files_of(built.inputs),
                "gap": built.gap,
                "toolchain": recipe.toolchain,
                "settings": recipe.settings,
                "recipe_version": recipe.version,
                "has_source": hit.has_source,
                "current": hit.commit is None,
                "commit": introduced and asdict(history.git.commit(introduced)),
                "pointer": pointers[hit.commit, folder],
                "shards": [arch for arch in members if hit.commit or not packed or arch in packed],
                "toc_key": toc_key(recipe.producer, folder, built.file),
                "descriptor_id": kernel_id(recipe.producer, folder, built.file),
            }
        )
    return answers


def _pointer(history: History, hit: Hit) -> Json:
    try:
        remote = pointer.read(history.read(hit.commit, hit.folder.pointer) or b"").remote
    except FormatError:
        remote = None
    return {"path": hit.folder.pointer, "md5": hit.record.contents.md5, "remote": remote}
