"""Compress each object once for all shards, and keep the results in a file and not in memory."""

from typing import IO

from krepro.descriptors.base import Stored
from krepro.formats import kpack
from krepro.formats.kpack import Blob, Excerpt
from krepro.model.workspace import Workspace
from krepro.shards.outputs import read_verified_object
from krepro.storage.file_bytes import FileBytes


class CompressedObjects:
    """A workspace's objects as archives store them. They can be read while `scratch` is open."""

    def __init__(self, workspace: Workspace, scratch: IO[bytes]) -> None:
        self._workspace = workspace
        self._scratch = FileBytes(scratch)
        self._compress = kpack.Compressor()
        self._blobs: dict[str, Blob] = {}

    def __len__(self) -> int:
        """Return the number of objects that have been compressed."""
        return len(self._blobs)

    def blob_of(self, stored: Stored) -> Blob:
        """Return an object's blob. Its file is read, verified and compressed the first time."""
        digest = stored.built.sha256
        if digest not in self._blobs:
            frame, size = self._compress(read_verified_object(self._workspace, stored))
            start = self._scratch.append(bytes(frame))
            self._blobs[digest] = Blob(Excerpt(digest, self._scratch, start, len(frame)), size)
        return self._blobs[digest]
