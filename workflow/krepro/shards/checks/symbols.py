"""Find the engines that name a native symbol which the provider does not register."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from krepro.common import Json
from krepro.errors import KreproError
from krepro.formats import elf
from krepro.formats.descriptor_links import Descriptor, Link, link, reached_from, symbol_of
from krepro.formats.text import decode
from krepro.model.finding import Code, Severity
from krepro.shards.checks.fault import Fault

_LIBRARY_MAGICS = (elf.MAGIC, b"MZ", b"!<arch>\n")


class Symbols:
    """Checks a root's descriptors against a file: a list of symbols, or the provider's library."""

    def __init__(self, file: Path) -> None:
        self._file = file
        content = file.read_bytes()
        self._library = content if content.startswith(_LIBRARY_MAGICS) else b""
        self._listed: set[str] = set()
        if not self._library:
            text = re.sub(r"#.*", "", decode(content, str(file)))
            self._listed = set(re.findall(r"""[^\s,;"'\[\]]+""", text))
            if not self._listed:
                raise KreproError(
                    f"{file}: lists no symbol; put one on each line, or name the provider's library"
                )
        self._index: dict[Link, Descriptor] = {}
        self._packs: list[Descriptor] = []

    def add(self, descriptor: Descriptor) -> None:
        """Add a descriptor. Kernels name no native symbol, so they are dropped to save memory."""
        if descriptor.kind == "kdp":
            without_kernels: Json = descriptor.body | {"kernelDescriptors": []}
            self._packs.append(replace(descriptor, body=without_kernels))
        elif descriptor.kind != "ukd":
            self._index.setdefault(descriptor.link, descriptor)

    def faults(self) -> Iterator[Fault]:
        """Yield a fault for each engine that needs a symbol which is, or may be, missing."""
        needed: dict[Link, set[str]] = {}
        for pack in self._packs:
            symbols = needed.setdefault(link("ued", pack.body["engine"]), set())
            for descriptor in reached_from(pack, self._index):
                if symbol := symbol_of(descriptor):
                    symbols.add(symbol)
        for engine_link, symbols in needed.items():
            if engine := self._index.get(engine_link):
                yield from self._check_engine(engine, sorted(symbols))

    def _check_engine(self, engine: Descriptor, symbols: list[str]) -> Iterator[Fault]:
        if missing := ", ".join(symbol for symbol in symbols if not self._has(symbol)):
            message = f"{engine.name} needs {missing}, which {self._file.name} lacks"
            yield Fault(Code.SYMBOL_MISSING, engine.path, message)
        elif unsure := ", ".join(filter(self._is_only_a_suffix, symbols)):
            message = (
                f"{engine.name} needs {unsure}, which {self._file.name} has only as the end of "
                "a longer name. A linker may have merged the two"
            )
            yield Fault(Code.SYMBOL_MISSING, engine.path, message, Severity.WARNING)

    def _is_only_a_suffix(self, symbol: str) -> bool:
        """Return whether the library has the symbol only as the end of a longer C string."""
        name = re.escape(symbol.encode())
        by_itself = name + rb"(?<![\w.]" + name + rb")\0"
        return bool(self._library) and not re.search(by_itself, self._library)

    def _has(self, symbol: str) -> bool:
        """Return whether the symbol is in the list, or in the library as a C string."""
        return symbol in self._listed or symbol.encode() + b"\0" in self._library
