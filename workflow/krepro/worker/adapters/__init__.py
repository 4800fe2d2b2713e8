"""The adapters, each of which drives one producer's compiler inside the worker.

A producer's declaration in `producers/` names its adapter class. This module defines the interface:
`prepare` imports an op's source, `accept` validates a row, and `emit` runs the source for that row.

`flydsl/`, `rocke` and `triton` run Python sources, and `comgr` is an optional back end for `rocke`.
`hip` and `assembly` share a base class in `clang`. `prebuilt` is for objects that have no source.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from krepro.common import Json
from krepro.common.launch import Launch
from krepro.common.requests import RequestGroup, Row
from krepro.common.responses import Definitions
from krepro.worker.builder import Builder, spec_to_json
from krepro.worker.definitions import find_definitions
from krepro.worker.errors import BuildError
from krepro.worker.imports import Importer
from krepro.worker.observation.access_log import AccessLog
from krepro.worker.tools import Tools


@dataclass(frozen=True)
class Accepted:
    """A row that its op has accepted."""

    argument: Any  # the value to pass to `emit`
    row: Json  # the row's values, with a table cell's original text in each text field
    spec: Json  # the row, completed with the defaults
    definitions: Definitions | None = None


@dataclass(frozen=True)
class Emitted:
    """A kernel whose source has run, and whose code has not been generated yet."""

    # Everything that code generation depends on, besides the toolchain. It goes into `ir_sha256`.
    key: Json
    generate: Callable[[], bytes]  # returns the code object
    symbol: str | None = None  # the kernel that descriptors name, if the source says which
    isa_listing: Callable[[], str] | None = None  # returns the text for `krepro compile --isa`
    ir_listing: Callable[[], str] | None = None  # returns the text for `krepro compile --ir`
    launches: tuple[Launch, ...] = ()


class Adapter(ABC):
    """The part of a producer that runs in the worker, and drives its compiler."""

    # Every recipe version that a release has recorded. Where they differ, test `self.recipe_version`.
    recipe_versions: tuple[int, ...] = (1,)

    def __init__(self, tools: Tools) -> None:
        """Import the compiler. This runs once, in the server."""
        self._tools = tools

    def warm_up(self) -> None:  # noqa: B027 - optional
        """Do the set-up that the compiler would do on first use. This runs once, in the server."""

    def use_recipe(self, version: int) -> None:
        """Select a recipe version: the newest for a regeneration, or the recorded one for a rebuild."""
        if version not in self.recipe_versions:
            raise BuildError(f"this krepro has no recipe {version}; use the release that had it")
        self.recipe_version = version

    @abstractmethod
    def prepare(self, group: RequestGroup, importer: Importer) -> None:
        """Set the target and import the op's source. This runs once for each op and target."""

    @abstractmethod
    def accept(self, row: Row) -> Accepted:
        """Validate a row, and convert it for `emit`. Raise RefusedError if the op rejects it."""

    @abstractmethod
    def emit(self, argument: Any) -> Emitted:
        """Run or preprocess the source for one row. This runs in the object's own process."""

    def drop_irrelevant(self, log: AccessLog) -> AccessLog:
        """Return an access log without the inputs that this compiler is known to ignore."""
        return log


class BuilderAdapter(Adapter):
    """The base class for producers whose source is a Python builder."""

    builder: Builder

    records_definitions = True  # whether to record where the builder and its spec are defined

    def load_builder(self, group: RequestGroup, importer: Importer) -> None:
        """Import the op's source, and set `builder` to the function that op.yaml names."""
        module = importer.import_source(group.settings["source"])
        self.builder = Builder(module, group.settings["builder"], group.target)

    def accept(self, row: Row) -> Accepted:
        if row.is_recorded:
            values = row.values
            spec = self.builder.accept_recorded(values)
        else:
            values = self.builder.restore_text_cells(row.values, row.cells)
            spec = self.builder.accept(values)
        definitions = None
        if self.records_definitions:
            definitions = find_definitions(self.builder.function, spec)
        return Accepted(spec, values, spec_to_json(spec), definitions)
