"""Find an object's recorded bytes, wherever this machine has them. It reaches no network."""

import functools

from krepro.common.digests import sha256
from krepro.errors import FormatError
from krepro.formats import pointer
from krepro.formats.pointer import Pointer
from krepro.formats.text import our_side
from krepro.model.folder import Folder
from krepro.model.workspace import Workspace
from krepro.storage import unpublished
from krepro.storage.dvc import DvcProject
from krepro.storage.files import read_if_present
from krepro.workspace.default_remote import keep_reachable


def in_its_folder(workspace: Workspace, folder: Folder, file: str, digest: str) -> bytes | None:
    """The file's bytes, if they have that digest."""
    content = read_if_present(f"{workspace.root}/{folder.path}/{file}")
    return content if content is not None and sha256(content) == digest else None


def stored_object(
    workspace: Workspace, folder: Folder, file: str, digest: str, *, search: bool = False
) -> bytes | None:
    """An object from its folder, DVC's cache, a folder remote or its spare copy.

    With `search` it looks beyond what the folder's pointer names, for one that cannot be compiled.
    """
    content = in_its_folder(workspace, folder, file, digest)
    if content is not None:
        return content
    tracked = _pointer_of(workspace, folder)
    content = dvc_of(workspace).near_file(tracked, file, digest, search=search)
    return unpublished.held(workspace.root, digest) if content is None else content


@functools.lru_cache(maxsize=1)
def dvc_of(workspace: Workspace) -> DvcProject:
    """One for each workspace, so that DVC's settings are read once."""
    if workspace.root == workspace.home:  # and no copy
        keep_reachable(workspace.root)
    return DvcProject(workspace.root)


@functools.lru_cache(maxsize=1)  # a folder's objects are asked for in a row
def _pointer_of(workspace: Workspace, folder: Folder) -> Pointer:
    """As much of a pointer as a merge has left."""
    content = workspace.read(folder.pointer) or b""
    try:
        contents = pointer.read(our_side(content)).contents
    except FormatError:
        contents = pointer.contents_of({}, 0)
    return Pointer(folder.target, contents, pointer.remote_of(content))
