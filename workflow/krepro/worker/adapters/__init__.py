"""One module for each compiler. Each has a class `Adapter` that extends `Compiler`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from krepro.common import Json
from krepro.common.orders import Group, Row
from krepro.worker.builder import Builder, completed_fields
from krepro.worker.errors import BuildError
from krepro.worker.imports import Importer
from krepro.worker.tools import Tools


@dataclass(frozen=True)
class Accepted:
    """A row that its op takes."""

    spec: Any  # what `trace` is given
    row: Json  # its values, with a table's cell as text where the field is text
    fields: Json  # the spec's, with the defaults filled in


@dataclass(frozen=True)
class Traced:
    """A kernel after its source has run, and before any code generation."""

    key: Json  # everything that code generation depends on, besides the toolchain
    generate: Callable[[], bytes]
    llvm_ir: Callable[[], str] | None = None  # the IR that `generate` compiles
    symbol: str | None = None


class Compiler(ABC):
    # Every recipe that a release has recorded. Where they differ, ask `self.recipe_version`.
    recipe_versions: tuple[int, ...] = (1,)

    def __init__(self, tools: Tools) -> None:
        """Import the compiler. Runs once, in the server."""
        self._tools = tools

    def warm_up(self) -> None:  # noqa: B027 - optional
        """Do the compiler's first-use set-up. Runs once, in the server."""

    def use_recipe(self, version: int) -> None:
        """The newest for a regeneration, and the recorded one for a rebuild."""
        if version not in self.recipe_versions:
            raise BuildError(f"this krepro has no recipe {version}; use the release that had it")
        self.recipe_version = version

    @abstractmethod
    def prepare(self, group: Group, importer: Importer) -> None:
        """Set the target and import the op's source. Runs once for each op and target."""

    @abstractmethod
    def accept(self, row: Row) -> Accepted:
        """Raises RefusedError for a row that the op does not take."""

    @abstractmethod
    def trace(self, spec: Any) -> Traced:
        """Runs in the object's own process."""


class BuilderCompiler(Compiler):
    """The shared part of producers whose source is a Python builder."""

    builder: Builder

    def load_builder(self, group: Group, importer: Importer) -> None:
        settings = group["settings"]
        module = importer.import_source(settings["source"])
        self.builder = Builder(module, settings["builder"], group["target"])

    def accept(self, row: Row) -> Accepted:
        if row["is_recorded"]:
            spec = self.builder.recall(row["spec"])
            return Accepted(spec, row["spec"], completed_fields(spec))
        values = self.builder.with_text(row["spec"], row["cells"])
        spec = self.builder.accept(values)
        return Accepted(spec, values, completed_fields(spec))
