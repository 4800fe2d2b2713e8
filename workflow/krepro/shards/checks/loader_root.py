"""The checks that need a whole loader's root, whoever has packed its parts."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from krepro.errors import FormatError
from krepro.formats import descriptor_rules
from krepro.formats.descriptor_links import Descriptor
from krepro.model.finding import Code, Severity
from krepro.shards.checks.clashes import Clashes
from krepro.shards.checks.fault import Fault
from krepro.shards.checks.symbols import Symbols
from krepro.storage.files import read_if_present


class RootCheck:
    """Takes descriptors, and finds their clashes and the symbols that the provider lacks."""

    def __init__(self, symbols: Path | None = None) -> None:
        self._clashes = Clashes()
        self._symbols = Symbols(symbols) if symbols else None
        self._faults: list[Fault] = []

    def add(self, folder: str, descriptors: Iterable[Descriptor]) -> None:
        """`folder` is where their paths start."""
        for each in descriptors:
            descriptor = replace(each, path=f"{folder}/{each.path}") if folder else each
            self._clashes.add(descriptor)
            if self._symbols:
                self._symbols.add(descriptor)

    def add_files(self, root: Path, paths: Iterable[str]) -> None:
        for path in paths:
            self.add_file(path, root / path)

    def add_file(self, path: str, file: Path) -> None:
        """It may be another packer's, which a later loader can read although krepro cannot."""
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

    def end_a_shard(self) -> None:
        """For a root in which no pack serves another shard than its own."""
        self._faults += self._clashes.take_faults()

    def faults(self) -> Iterator[Fault]:
        yield from self._faults
        yield from self._clashes.take_faults()
        if self._symbols:
            yield from self._symbols.faults()
