"""Every reader of bytes that come from outside. Each may refuse with KreproError, and no otherwise."""

import contextlib

from krepro.errors import KreproError
from krepro.formats import bundle, code_object, kpack, pointer, sha256sums
from krepro.model import lock, lock_file, manifest
from krepro.model.left_out import LeftOut
from krepro.storage.container_reader import TooLargeError
from krepro.storage.containers import read_code_in


def _archive(content):
    archive = kpack.read(content)
    for entry in archive.entries.values():
        archive.extract(entry)


def _compressed_bundle(content):
    if not content.startswith(bundle.COMPRESSED_MAGIC):
        raise KreproError("is none")
    bundle.decompressed(content)


def _manifest(content):
    nothing = lock.Lock("op", "op", "gfx942", None, "", {}, "", None)
    list(manifest.find_disagreements(content, nothing, "manifest.json"))


def _lock(content):
    lock_file.read(content, "gfx942.lock")


READERS = (
    code_object.read,
    _compressed_bundle,
    _archive,
    _manifest,
    _lock,
    pointer.read,
    pointer.read_listing,
    sha256sums.read,
)


def read_every_way(content):
    """How many readers accept it."""
    with contextlib.suppress(TooLargeError):  # It reports any other fault as a part of its result.
        list(read_code_in(content, LeftOut()))
    accepted = 0
    for reader in READERS:
        with contextlib.suppress(KreproError):
            reader(content)
            accepted += 1
    return accepted
