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
from krepro.shards.contents import archive_parts
from krepro.storage.file_bytes import sliceable
from krepro.storage.files import read_if_present


@dataclass
class InspectedShard:
    """A shard's files and descriptors, and the faults that the provider would meet in them."""

    # An archive may not fit into memory, so it has its location in place of its content.
    files: dict[str, bytes | Path] = field(default_factory=dict)
    descriptors: list[Descriptor] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    # For each archive that no descriptor names, its entries' digests by key.
    undescribed: dict[str, dict[str, str]] = field(default_factory=dict)


class Inspector:
    """Inspects the shards of one loader root, one after another."""

    def __init__(self, already_read: Mapping[str, Loadable]) -> None:
        self._archives = ArchiveChecker(already_read)

    @property
    def entries(self) -> int:
        """The number of archive entries that have been checked so far."""
        return self._archives.entries

    def inspect(
        self, arch: str, files: Mapping[str, Path], expected: Mapping[str, bytes] | None = None
    ) -> InspectedShard:
        """Read a shard's files from these locations, and apply the loader's rules to them.

        A file that has its `expected` content shares those bytes, to save memory.
        """
        expected = expected or {}
        shard = InspectedShard()
        for path, file in files.items():
            is_real = file.is_file() and not file.is_symlink()
            if is_real and path.endswith(".kpack") and path not in expected:
                shard.files[path] = file
                continue
            content = read_if_present(file) if is_real else None
            if content is None:
                message = "is not a real file, and the provider refuses links"
                shard.faults.append(Fault(Code.SHARD_CHANGED, path, message))
                continue
            if content == expected.get(path):
                content = expected[path]
            shard.files[path] = content
            if kind := descriptor_rules.kind_of(path):
                try:
                    body = descriptor_rules.read(content, kind)
                    shard.descriptors.append(Descriptor(path, kind, body))
                except FormatError as error:
                    shard.faults.append(Fault(Code.LOADER_DROPS_FILE, path, str(error)))
        if not shard.files:
            message = "is missing, or is a link, which the loader does not enter"
            return InspectedShard(faults=[Fault(Code.SHARD_MISSING, "", message)])

        loader = Loader(arch, shard.descriptors, shard.files)
        shard.faults += loader.faults()
        shard.faults += self._archives.check(arch, shard.files, loader.kernels)
        shard.undescribed = self._archives.undescribed
        return shard


def find_differences(
    shard: InspectedShard,
    expected: Mapping[str, bytes],
    archives: Mapping[ArchiveName, list[Entry]],
    *,
    is_installed: bool,
) -> list[Fault]:
    """Return how a shard differs from its `expected` files and `archives`.

    A file in which the inspection has found an error already is skipped.
    """
    faults = []
    by_path = {archive.path: archive for archive in archives}
    reported = {fault.path for fault in shard.faults if fault.severity is Severity.ERROR}
    for path in sorted((shard.files.keys() | expected.keys() | by_path.keys()) - reported):
        content = shard.files.get(path)
        if content is None:
            if not (is_installed and path.endswith(shard_layout.SIDECAR_SUFFIX)):
                faults.append(Fault(Code.SHARD_MISSING, path, "is missing"))
        elif archive := by_path.get(path):
            if not _is_as_pack_writes(archive, content):
                message = "has a header or table of contents that pack would not write"
                faults.append(Fault(Code.SHARD_CHANGED, path, message))
            if path in shard.undescribed or not archive.has_descriptors:
                digests = shard.undescribed.get(path, {})
                faults += _entry_differences(path, digests, archives[archive])
        elif path not in expected or isinstance(content, Path):
            faults.append(Fault(Code.SHARD_EXTRA, path, "belongs to no selected op"))
        elif content != expected[path]:
            message = _describe_difference(path, content, expected[path])
            faults.append(Fault(Code.SHARD_CHANGED, path, message))
    return faults


def _entry_differences(path: str, digests: dict[str, str], entries: list[Entry]) -> Iterator[Fault]:
    """Compare the entries of an archive with the locks, since no descriptor has their digests."""
    recorded = {entry.key: entry.stored.built.sha256 for entry in entries}
    for key in sorted(recorded.keys() | digests.keys()):
        if key not in digests:
            yield Fault(Code.ENTRY_MISSING, path, f"has no entry {key}")
        elif key not in recorded:
            yield Fault(Code.ENTRY_EXTRA, path, f"holds {key}, which no op has")
        elif digests[key] != recorded[key]:
            yield Fault(Code.ENTRY_DAMAGED, path, f"{key} does not have its recorded SHA-256")


def _is_as_pack_writes(name: ArchiveName, content: bytes | Path) -> bool:
    """Return whether an archive is the one that pack would write for its entries.

    The entries have passed their checks, so a difference lies in bytes that no reader looks at.
    """
    with sliceable(content) as source:
        try:
            archive = kpack.read(source)
        except FormatError:  # The file has been replaced since its entries were checked.
            return False
        scheme = archive.scheme
        entries = [
            (entry.key, archive.blob(entry))
            for entry in archive.entries.values()
            if entry.arch == name.arch
        ]
        del archive  # frees its table of contents before the same is built again
        position = 0
        for part in archive_parts(name, entries, scheme):
            is_in_place = isinstance(part, kpack.Excerpt) and part.start == position
            if not is_in_place and source[position : position + len(part)] != bytes(part):
                return False
            position += len(part)
        return position == len(source)


def _describe_difference(path: str, actual: bytes, expected: bytes) -> str:
    """Return the message for a changed file. For a pack, it names the first kernel that differs."""
    if path.endswith(".kdp.json"):
        expected_kernels = _kernels_by_name(expected)
        actual_kernels = _kernels_by_name(actual)
        for name in sorted(expected_kernels.keys() | actual_kernels.keys()):
            if name not in actual_kernels:
                return f"lacks the kernel {name}"
            if name not in expected_kernels:
                return f"has the unrecorded kernel {name}"
            for key, value in expected_kernels[name].items():
                if actual_kernels[name].get(key) != value:
                    return f"the {key} of {name} disagrees with the object and the spec that was compiled"
    return "differs from what the objects and their specs give"


def _kernels_by_name(kdp: bytes) -> dict[str, Json]:
    kernels = json_text.read_object(kdp)["kernelDescriptors"]
    return {kernel["name"]: kernel for kernel in kernels if isinstance(kernel, dict)}
