"""Read a packed shard as the provider would, and compare it with what pack would write."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from krepro.common import Json
from krepro.descriptors.base import Entry
from krepro.errors import FormatError
from krepro.formats import descriptor_rules, json_text, kpack
from krepro.formats.descriptor_links import Descriptor
from krepro.model import shard_layout
from krepro.model.finding import Code, Severity
from krepro.model.shard_layout import ArchiveName
from krepro.shards.checks.archives import ArchiveChecker, Loadable
from krepro.shards.checks.fault import Fault
from krepro.shards.checks.loader_rules import Loader
from krepro.shards.contents import archive_bytes
from krepro.storage.files import read_if_present


@dataclass
class Inspected:
    """A shard's files, and what the provider would not load of them."""

    files: dict[str, bytes] = field(default_factory=dict)
    descriptors: list[Descriptor] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    loose: dict[str, dict[str, str]] = field(default_factory=dict)  # see `ArchiveChecker`


class Inspector:
    """Takes the shards of one root in turn."""

    def __init__(self, already_read: Mapping[str, Loadable]) -> None:
        self._archives = ArchiveChecker(already_read)

    @property
    def entries(self) -> int:
        """How many kernels it has checked so far."""
        return self._archives.entries

    def inspect(self, arch: str, places: Mapping[str, Path]) -> Inspected:
        """`places` says where each file of the shard is."""
        found = Inspected()
        for path, place in places.items():
            content = None if place.is_symlink() else read_if_present(place)
            if content is None:
                message = "is not a real file, and the provider refuses links"
                found.faults.append(Fault(Code.SHARD_CHANGED, path, message))
                continue
            found.files[path] = content
            if kind := descriptor_rules.kind_of(path):
                try:
                    found.descriptors.append(
                        Descriptor(path, kind, descriptor_rules.read(content, kind))
                    )
                except FormatError as error:
                    found.faults.append(Fault(Code.LOADER_DROPS_FILE, path, str(error)))
        if not found.files:
            message = "is missing, or is a link, which the loader does not enter"
            return Inspected(faults=[Fault(Code.SHARD_MISSING, "", message)])

        loader = Loader(arch, found.descriptors, found.files)
        found.faults += loader.faults()
        found.faults += self._archives.check(arch, found.files, loader.kernels)
        found.loose = self._archives.loose
        return found


def differences(
    found: Inspected,
    expected: Mapping[str, bytes],
    archives: Mapping[ArchiveName, list[Entry]],
    *,
    is_installed: bool,
) -> Iterator[Fault]:
    """`expected` is all but the archives. A file that has an error already is passed over."""
    by_path = {archive.path: archive for archive in archives}
    reported = {fault.path for fault in found.faults if fault.severity is Severity.ERROR}
    for path in sorted((found.files.keys() | expected.keys() | by_path.keys()) - reported):
        content = found.files.get(path)
        if content is None:
            if not (is_installed and path.endswith(shard_layout.SIDECAR_SUFFIX)):
                yield Fault(Code.SHARD_MISSING, path, "is missing")
        elif archive := by_path.get(path):
            if _repacked(archive, content) != content:
                message = "has a header or table of contents that pack would not write"
                yield Fault(Code.SHARD_CHANGED, path, message)
            if path in found.loose or not archive.has_descriptors:
                yield from _entry_differences(path, found.loose.get(path, {}), archives[archive])
        elif path not in expected:
            yield Fault(Code.SHARD_EXTRA, path, "belongs to no selected op")
        elif content != expected[path]:
            yield Fault(Code.SHARD_CHANGED, path, _difference(path, content, expected[path]))


def _entry_differences(path: str, digests: dict[str, str], entries: list[Entry]) -> Iterator[Fault]:
    """No descriptor vouches for this archive's entries, so they are compared with the locks."""
    recorded = {entry.key: entry.stored.built.sha256 for entry in entries}
    for key in sorted(recorded.keys() | digests.keys()):
        if key not in digests:
            yield Fault(Code.ENTRY_MISSING, path, f"has no entry {key}")
        elif key not in recorded:
            yield Fault(Code.ENTRY_EXTRA, path, f"holds {key}, which no op has")
        elif digests[key] != recorded[key]:
            yield Fault(Code.ENTRY_DAMAGED, path, f"{key} does not have its recorded SHA-256")


def _repacked(name: ArchiveName, content: bytes) -> bytes:
    """Its entries are sound by now. This shows a change to the bytes that no reader looks at."""
    archive = kpack.read(content)
    entries = [
        (entry.key, kpack.Blob(archive.stored(entry), entry.original_size))
        for entry in archive.entries.values()
        if entry.arch == name.arch
    ]
    return archive_bytes(name, entries, archive.scheme)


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
