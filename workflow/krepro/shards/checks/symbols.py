"""The engines that a provider cannot load, because it does not register a symbol that they name."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from krepro.errors import KreproError
from krepro.formats import elf
from krepro.formats.descriptor_links import Descriptor, Link, link, reached_from, symbol_of
from krepro.formats.text import decode
from krepro.model.finding import Code, Severity
from krepro.shards.checks.fault import Fault

_STARTS_OF_A_LIBRARY = (elf.MAGIC, b"MZ", b"!<arch>\n")


class Symbols:
    """Takes a root's descriptors, and holds them to a list of symbols or to the provider's library."""

    def __init__(self, file: Path) -> None:
        self._file = file
        content = file.read_bytes()
        self._library = content if content.startswith(_STARTS_OF_A_LIBRARY) else b""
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
        if descriptor.kind == "kdp":
            self._packs.append(
                replace(descriptor, body=descriptor.body | {"kernelDescriptors": []})
            )
        elif descriptor.kind != "ukd":
            self._index.setdefault(descriptor.link, descriptor)

    def faults(self) -> Iterator[Fault]:
        needed: dict[Link, set[str]] = {}
        for pack in self._packs:
            symbols = filter(None, map(symbol_of, reached_from(pack, self._index)))
            needed.setdefault(link("ued", pack.body["engine"]), set()).update(symbols)
        for each, its_symbols in needed.items():
            if engine := self._index.get(each):
                yield from self._faults_of(engine, sorted(its_symbols))

    def _faults_of(self, engine: Descriptor, symbols: list[str]) -> Iterator[Fault]:
        if missing := ", ".join(symbol for symbol in symbols if not self._has(symbol)):
            message = f"{engine.name} needs {missing}, which {self._file.name} lacks"
            yield Fault(Code.SYMBOL_MISSING, engine.path, message)
        elif unsure := ", ".join(filter(self._is_only_an_ending, symbols)):
            message = (
                f"{engine.name} needs {unsure}, which {self._file.name} has only as the end of "
                "a longer name. A linker may have merged the two"
            )
            yield Fault(Code.SYMBOL_MISSING, engine.path, message, Severity.WARNING)

    def _is_only_an_ending(self, symbol: str) -> bool:
        name = re.escape(symbol.encode())
        by_itself = name + rb"(?<![\w.]" + name + rb")\0"
        return bool(self._library) and not re.search(by_itself, self._library)

    def _has(self, symbol: str) -> bool:
        """A library holds each name that it registers as a C string."""
        return symbol in self._listed or symbol.encode() + b"\0" in self._library
