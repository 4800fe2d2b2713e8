"""Read packed shards as the provider would, and compare them with what pack would write."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from krepro.common import Json
from krepro.errors import FormatError
from krepro.formats import descriptor_rules, json_text, kpack
from krepro.model.finding import Code
from krepro.operations.shards import layout
from krepro.operations.shards.archive_check import ArchiveChecker, Loadable
from krepro.operations.shards.loader import Descriptor, Fault, Loader
from krepro.storage.files import list_files, read_if_present


@dataclass(frozen=True)
class Inspected:
    """A shard's files, and what the provider would not load of them."""

    files: dict[str, bytes]
    faults: list[Fault]


class Inspector:
    """Takes the shards of one root in turn."""

    def __init__(self, already_read: Mapping[str, Loadable]) -> None:
        self._loader = Loader()
        self._archives = ArchiveChecker(already_read)

    @property
    def entries(self) -> int:
        """How many kernels it has checked so far."""
        return self._archives.entries

    def inspect(self, shard: Path) -> Inspected:
        files = {}
        faults = []
        descriptors = []
        entries = {} if shard.is_symlink() else list_files(shard)
        for path, entry in entries.items():
            content = None if entry.is_symlink() else read_if_present(entry.path)
            if content is None:
                message = "is not a real file, and the provider refuses links"
                faults.append(Fault(Code.SHARD_LINK, path, message))
                continue
            files[path] = content
            if kind := descriptor_rules.kind_of(entry.name):
                try:
                    descriptors.append(Descriptor(path, kind, descriptor_rules.read(content, kind)))
                except FormatError as error:
                    faults.append(Fault(Code.LOADER_DROPS_FILE, path, str(error)))
        if not files:
            message = "is missing, or is a link, which the loader does not enter"
            return Inspected({}, [Fault(Code.SHARD_MISSING, "", message)])
        faults += self._loader.load(shard.name, descriptors)
        faults += self._archives.check(shard.name, files, self._loader.kernels)
        return Inspected(files, faults)


def differences(
    arch: str, found: Inspected, expected: Mapping[str, bytes], *, is_installed: bool
) -> Iterator[Fault]:
    """`expected` is all but the archive. A file that has a fault already is passed over."""
    archive = layout.archive_path(arch)
    reported = {fault.path for fault in found.faults}
    for path in sorted((found.files.keys() | expected.keys() | {archive}) - reported):
        content = found.files.get(path)
        if content is None:
            if not (is_installed and path.endswith(layout.SIDECAR_SUFFIX)):
                yield Fault(Code.SHARD_MISSING, path, "is missing")
        elif path == archive:
            if _repacked(arch, content) != content:
                message = "has a header or table of contents that pack would not write"
                yield Fault(Code.SHARD_CHANGED, path, message)
        elif path not in expected:
            yield Fault(Code.SHARD_EXTRA, path, "belongs to no selected op")
        elif content != expected[path]:
            yield Fault(Code.SHARD_CHANGED, path, _difference(path, content, expected[path]))


def _repacked(arch: str, content: bytes) -> bytes:
    """Its entries are sound by now. This shows a change to the bytes that no reader looks at."""
    archive = kpack.read(content)
    entries = [
        (entry.key, kpack.Blob(archive.stored(entry), entry.original_size))
        for entry in archive.entries.values()
        if entry.arch == arch
    ]
    return kpack.write(layout.GROUP, arch, entries, archive.scheme)


def _difference(path: str, found: bytes, expected: bytes) -> str:
    if path.endswith(".kdp.json"):
        ours = _kernels(expected)
        theirs = _kernels(found)
        for name in sorted(ours.keys() | theirs.keys()):
            if name not in theirs:
                return f"lacks the kernel {name}"
            if name not in ours:
                return f"has the unrecorded kernel {name}"
            for key, value in ours[name].items():
                if theirs[name].get(key) != value:
                    return f"the {key} of {name} disagrees with the object and the spec that was compiled"
    return "differs from what the objects and their specs give"


def _kernels(kdp: bytes) -> dict[str, Json]:
    kernels = json_text.read_object(kdp)["kernelDescriptors"]
    return {kernel["name"]: kernel for kernel in kernels if isinstance(kernel, dict)}
