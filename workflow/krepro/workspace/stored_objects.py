"""Find a recorded object's bytes anywhere on this machine, without using the network."""

import functools

from krepro.common.digests import sha256
from krepro.errors import FormatError
from krepro.formats import pointer
from krepro.formats.pointer import Pointer
from krepro.formats.text import our_side
from krepro.model.folder import Folder
from krepro.model.workspace import Workspace
from krepro.storage import unpublished
from krepro.storage.dvc.project import DvcProject
from krepro.storage.files import read_if_present
from krepro.workspace import default_remote, old_folders


def read_from_folder(workspace: Workspace, folder: Folder, file: str, digest: str) -> bytes | None:
    """Return the content of a file in a folder, or None if it is missing or has another digest."""
    content = read_if_present(f"{workspace.root}/{folder.path}/{file}")
    if content is None or sha256(content) != digest:
        return None
    return content


def find_stored_object(
    workspace: Workspace, folder: Folder, file: str, digest: str, *, search: bool = False
) -> bytes | None:
    """Return an object from its folder, DVC's cache, a local remote or its backup copy, or None.

    In DVC's stores, only the version of the folder that its pointer names is tried. With `search`,
    which is meant for objects that cannot be compiled again, every stored folder is tried.
    """
    content = read_from_folder(workspace, folder, file, digest)
    if content is None:
        tracked = _read_pointer_leniently(workspace, folder)
        content = prepare_dvc_project(workspace).find_local_file(
            tracked, file, digest, search=search
        )
    if content is None:
        content = unpublished.read_copy(workspace.root, digest)
    return content


@functools.lru_cache(maxsize=1)
def prepare_dvc_project(workspace: Workspace) -> DvcProject:
    """Write any files that DVC needs to find the default remote, and return the DVC project.

    Even a command that otherwise only reads may thus update `.dvc/config.local` or create links in
    `.dvc-remote`. Git ignores both. Nothing is written in a temporary copy of a workspace. The
    result is cached for the latest workspace, so that DVC's settings are read once.
    """
    is_temporary_copy = workspace.root != workspace.home
    if not is_temporary_copy:
        default_remote.write_local_url(workspace.root)
        old_folders.create_remote_links(workspace.root)
    return DvcProject(workspace.root)


@functools.lru_cache(maxsize=1)  # Callers ask for one folder's objects in succession.
def _read_pointer_leniently(workspace: Workspace, folder: Folder) -> Pointer:
    """Return a folder's pointer, even if it has a merge conflict or is unreadable.

    A conflict is resolved to the current branch's side. An unreadable pointer names no files.
    """
    content = workspace.read(folder.pointer) or b""
    try:
        contents = pointer.read(our_side(content)).contents
    except FormatError:
        contents = pointer.contents_of({}, 0)
    return Pointer(folder.target, contents, pointer.remote_of(content))
