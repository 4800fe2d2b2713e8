"""Find the source lines of a recorded object's instructions, by compiling it again with line tables."""

import codecs
import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from krepro import bundled
from krepro.common.responses import Compiled
from krepro.disassembly.line_tables import LineTables, Position
from krepro.errors import KreproError
from krepro.formats import loading
from krepro.model.finding import Origin, SourceLine
from krepro.provenance.commit_choice import copy_best_commit
from krepro.provenance.recompile import CompileConditions, recompile
from krepro.provenance.revisions import History
from krepro.provenance.search import Hit
from krepro.provenance.temporary_copy import Copy
from krepro.storage.files import read_if_present
from krepro.toolchain.setup import setup_for

_HOW_TO_GET_LOCATIONS = {
    "rocke": "; have the builder write `!dbg` locations into its IR when ROCKE_DEBUG_LOC is 1, and regenerate"
}


class _PastTheEndError(Exception):
    """A line table names a line that its file does not have."""


class Lookup(NamedTuple):
    """An object with its bytes, and the addresses of some of its instructions."""

    hit: Hit
    content: bytes
    addresses: Collection[int]


def find_origins(
    history: History, lookups: Sequence[Lookup], conditions: CompileConditions
) -> dict[str, dict[int, Origin]]:
    """Return the origin of each address, by the object's path.

    All objects must be of one folder in one commit.
    """
    results = {}
    for lookup in lookups:
        results[lookup.hit.path] = _unknown(lookup, "the object was imported, and has no source")
    buildable = {lookup.hit.path: lookup for lookup in lookups if lookup.hit.has_source}
    if not buildable:
        return results

    hits = [lookup.hit for lookup in buildable.values()]
    try:
        with copy_best_commit(history, hits, whole_folders=False) as (copy, choice):
            outcomes = list(
                recompile(copy, choice.hits, replace(conditions, with_line_tables=True))
            )
            sources = _Sources(copy, hits[0])
            for hit, outcome in outcomes:
                lookup = buildable[hit.path]
                if isinstance(outcome, Compiled):
                    results[hit.path] = _read_origins(lookup, outcome.code, sources)
                else:
                    results[hit.path] = _unknown(
                        lookup, f"the object does not compile with line tables: {outcome.cause}"
                    )
    except KreproError as error:
        for path, lookup in buildable.items():
            results[path] = _unknown(lookup, f"the object cannot be compiled again: {error}")
    return results


def _unknown(lookup: Lookup, problem: str) -> dict[int, Origin]:
    return {address: Origin(address, (), problem) for address in lookup.addresses}


def _read_origins(lookup: Lookup, rebuilt: bytes, sources: "_Sources") -> dict[int, Origin]:
    (shipped, *_), (with_tables, *_) = loading.images(lookup.content), loading.images(rebuilt)
    if shipped.machine_code != with_tables.machine_code:
        return _unknown(
            lookup, "line tables change the object's code, so its lines would be a guess"
        )

    tables = LineTables(rebuilt)
    origins = {}
    for address in lookup.addresses:
        positions = tables.positions_of(address - shipped.code.start + with_tables.code.start)
        origins[address] = _origin_of(address, positions, sources, lookup.hit.lock.recipe.producer)
    return origins


def _origin_of(
    address: int, positions: Sequence[Position], sources: "_Sources", producer: str
) -> Origin:
    if not positions:
        advice = _HOW_TO_GET_LOCATIONS.get(producer, "")
        return Origin(address, (), f"the compiler's input has no source locations for it{advice}")
    if not positions[0].line:
        return Origin(address, (), "the compiler gave this instruction no line; try one beside it")
    try:
        return Origin(address, tuple(sources.line_at(one) for one in positions if one.line))
    except _PastTheEndError as error:
        return Origin(address, (), str(error))


class _Sources:
    """The text of the files that a compile has read: those of its commit, and of its toolchain."""

    def __init__(self, copy: Copy, hit: Hit) -> None:
        self._copy = copy
        setup = setup_for(copy, copy.ops[hit.folder.op_path])
        packages = list(setup.toolchain.folder.glob("lib/python*/site-packages"))
        self._folders = {copy.root: "", **dict.fromkeys([*packages, bundled.PACKAGE.parent], "")}
        self._folders |= {Path(path): key for key, path in setup.libraries.items()}

    def line_at(self, position: Position) -> SourceLine:
        """Return a line with its text, and with a path that names no folder of this machine."""
        name, content = self._read(Path(position.file))
        if not content:
            return SourceLine(name, position.line, None)
        lines = content.removeprefix(codecs.BOM_UTF8).removesuffix(b"\n").split(b"\n")
        if position.line > len(lines):
            raise _PastTheEndError(
                f"the compiler names line {position.line} of {name}, which ends at line "
                f"{len(lines)}; look for a `#line` or a line marker that misleads the compiler"
            )
        text = lines[position.line - 1].decode(errors="replace").strip()
        return SourceLine(name, position.line, text)

    def _read(self, path: Path) -> tuple[str, bytes]:
        for folder, prefix in self._folders.items():
            if path.is_absolute():
                file = path
            elif path.is_relative_to(prefix):
                file = folder / path.relative_to(prefix)
            else:
                continue
            # A source can name any file in a `#line`, so nothing outside these folders is read.
            limit = self._copy.top if folder == self._copy.root else folder.resolve()
            if file.resolve().is_relative_to(limit) and (content := read_if_present(file)):
                return Path(prefix, os.path.relpath(file, folder)).as_posix(), content
        return path.name if path.is_absolute() else path.as_posix(), b""
