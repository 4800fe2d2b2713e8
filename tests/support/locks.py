"""Change what a lock records without a compiler, for tests that need many versions."""

from dataclasses import replace

from krepro.common.digests import sha256
from krepro.model import lock_file


def record(project, folder, name, **resources):
    """Give an object other bytes, with these resources in its kernel."""
    path = f"{folder}.lock.json"
    lock = lock_file.read((project / path).read_bytes(), path)
    built = lock.objects[name]
    kernels = (replace(built.kernels[0], **resources),)
    lock.objects[name] = replace(built, sha256=sha256(repr(kernels).encode()), kernels=kernels)
    project.write(path, lock_file.write(lock))
