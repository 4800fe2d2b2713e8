"""One module for each producer that compiles. Its declaration in `producers/` names the class."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from krepro.common import Json
from krepro.common.answers import Definitions
from krepro.common.launch import Launch
from krepro.common.orders import Group, Row
from krepro.worker.builder import Builder, completed_fields
from krepro.worker.definitions import definitions_of
from krepro.worker.errors import BuildError
from krepro.worker.imports import Importer
from krepro.worker.observation.seen import Seen
from krepro.worker.tools import Tools


@dataclass(frozen=True)
class Accepted:
    """A row that its op takes."""

    argument: Any  # what `emit` is given
    row: Json  # its values, with a table's cell as text where the field is text
    spec: Json  # the row, completed with the defaults
    definitions: Definitions | None = None


@dataclass(frozen=True)
class Emitted:
    """A kernel after its source has run, and before any code generation."""

    key: Json  # everything that code generation depends on, besides the toolchain
    generate: Callable[[], bytes]
    llvm_ir: Callable[[], str] | None = None  # the IR that `generate` compiles
    symbol: str | None = None
    isa: Callable[[], str] | None = None  # the compiler's own listing, in place of `generate`
    ir_listing: Callable[[], str] | None = None  # if that is not `llvm_ir`
    launches: tuple[Launch, ...] = ()


class Adapter(ABC):
    """The half of a producer that runs in the worker, and drives its compiler."""

    # Every recipe that a release has recorded. Where they differ, ask `self.recipe_version`.
    recipe_versions: tuple[int, ...] = (1,)

    def __init__(self, tools: Tools) -> None:
        """Import the compiler. Runs once, in the server."""
        self._tools = tools

    def warm_up(self) -> None:  # noqa: B027 - optional
        """Do the compiler's first-use set-up. Runs once, in the server."""

    def use_recipe(self, version: int) -> None:
        """Choose the recipe: the newest for a regeneration, and the recorded one for a rebuild."""
        if version not in self.recipe_versions:
            raise BuildError(f"this krepro has no recipe {version}; use the release that had it")
        self.recipe_version = version

    @abstractmethod
    def prepare(self, group: Group, importer: Importer) -> None:
        """Set the target and import the op's source. Runs once for each op and target."""

    @abstractmethod
    def accept(self, row: Row) -> Accepted:
        """Read a row. Raises RefusedError for one that the op does not take."""

    @abstractmethod
    def emit(self, argument: Any) -> Emitted:
        """Run or preprocess the source. Runs in the object's own process."""

    def relevant(self, seen: Seen) -> Seen:
        """Return what was seen, without any input that this compiler is known to ignore."""
        return seen


class BuilderAdapter(Adapter):
    """The shared part of producers whose source is a Python builder."""

    builder: Builder

    gives_definitions = True

    def load_builder(self, group: Group, importer: Importer) -> None:
        module = importer.import_source(group.settings["source"])
        self.builder = Builder(module, group.settings["builder"], group.target)
        self._function = getattr(module, group.settings["builder"])

    def accept(self, row: Row) -> Accepted:
        if row.is_recorded:
            values = row.values
            spec = self.builder.recall(values)
        else:
            values = self.builder.with_text(row.values, row.cells)
            spec = self.builder.accept(values)
        definitions = definitions_of(self._function, spec) if self.gives_definitions else None
        return Accepted(spec, values, completed_fields(spec), definitions)
