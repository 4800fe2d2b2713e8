"""Work out the files of a descriptor root in the authored form, which upstream's packer takes."""

from collections.abc import Iterable

from krepro.descriptors.base import Content, Stored
from krepro.descriptors.c_headers.header import generate_header
from krepro.descriptors.collisions import Claims
from krepro.descriptors.describe import describe
from krepro.model.folder import Folder
from krepro.model.workspace import Workspace


def authored_root_files(workspace: Workspace, folders: Iterable[Folder]) -> dict[str, Content]:
    """Return the descriptors, C headers and objects of these folders, by path.

    The objects are only referred to, so that a large catalog is never all in memory.
    """
    files = {}
    claims = Claims()
    for description, targets in describe(workspace, folders).items():
        header = (f"include/{description.stem}.h", generate_header(description))
        for path, content in [header, *description.authored_files(targets)]:
            identity = content.built.sha256 if isinstance(content, Stored) else content
            if claims.claim(description.op, path, identity):
                files[path] = content
    return files
