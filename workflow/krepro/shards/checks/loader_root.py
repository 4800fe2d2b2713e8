"""The checks that need all descriptors of a loader root, whichever packers wrote them."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from krepro.errors import FormatError
from krepro.formats import descriptor_rules
from krepro.formats.descriptor_links import Descriptor
from krepro.formats.descriptor_loaders import Provider
from krepro.model.finding import Code, Severity
from krepro.shards.checks.clashes import Clashes
from krepro.shards.checks.fault import Fault
from krepro.shards.checks.symbols import Symbols
from krepro.storage.files import read_if_present


class RootCheck:
    """Collects descriptors, and finds their clashes and the symbols that the provider lacks."""

    def __init__(self, provider: Provider, symbols: Path | None = None) -> None:
        self._clashes = Clashes(provider)
        self._symbols = Symbols(symbols) if symbols else None
        self._faults: list[Fault] = []

    def add(self, folder: str, descriptors: Iterable[Descriptor]) -> None:
        """Add descriptors whose paths are relative to `folder`, which is relative to the root."""
        for descriptor in descriptors:
            if folder:
                descriptor = replace(descriptor, path=f"{folder}/{descriptor.path}")
            self._clashes.add(descriptor)
            if self._symbols:
                self._symbols.add(descriptor)

    def add_files(self, root: Path, paths: Iterable[str]) -> None:
        """Add the descriptors among these files of `root`."""
        for path in paths:
            self.add_file(path, root / path)

    def add_file(self, path: str, file: Path) -> None:
        """Add `file`, if it is a descriptor, as though it were at `path` in the root.

        An unreadable descriptor is only a warning: it may be another packer's, in a format that a
        newer loader reads.
        """
        kind = descriptor_rules.kind_of(path)
        if kind is None:
            return
        try:
            body = descriptor_rules.read(read_if_present(file) or b"", kind)
        except FormatError as error:
            message = f"{error}. Whether it clashes is not known"
            self._faults.append(Fault(Code.LOADER_DROPS_FILE, path, message, Severity.WARNING))
        else:
            self.add("", [Descriptor(path, kind, body)])

    def end_shard(self) -> None:
        """Check the packs and kernels that have been added so far, and forget them to save memory.

        This is right only for a root in which each pack serves just its own shard.
        """
        self._faults += self._clashes.take_faults()

    def faults(self) -> list[Fault]:
        """Return all faults. Call this once, after everything has been added."""
        faults = self._faults + self._clashes.take_faults()
        if self._symbols:
            faults += self._symbols.faults()
        return faults
