"""One module for each compiler. Each has a class `Adapter` that extends `Compiler`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from krepro.worker.builder import Builder, completed_fields
from krepro.worker.inputs import InputRecorder
from krepro.worker.protocol import Group, Json
from krepro.worker.tools import Tools


@dataclass(frozen=True)
class Traced:
    """A kernel after its source has run, and before any code generation."""

    key: Json  # everything that code generation depends on, besides the toolchain
    generate: Callable[[], bytes]
    llvm_ir: Callable[[], str] | None = None  # the IR that `generate` compiles
    symbol: str | None = None


class Compiler(ABC):
    def __init__(self, tools: Tools) -> None:
        """Import the compiler. Runs once, in the server."""
        self._tools = tools

    def warm_up(self) -> None:  # noqa: B027 - optional
        """Do the compiler's first-use set-up. Runs once, in the server."""

    @abstractmethod
    def prepare(self, group: Group, inputs: InputRecorder) -> None:
        """Set the target and import the op's source. Runs once for each op and target."""

    @abstractmethod
    def accept(self, fields: Json) -> tuple[Any, Json]:
        """The spec of a row, and its fields with defaults filled in. May refuse it."""

    @abstractmethod
    def trace(self, spec: Any) -> Traced:
        """Runs in the object's own process."""


class BuilderCompiler(Compiler):
    """The shared part of producers whose source is a Python builder."""

    builder: Builder

    def load_builder(self, group: Group, inputs: InputRecorder) -> None:
        settings = group["settings"]
        module = inputs.import_source(settings["source"])
        self.builder = Builder(module, settings["builder"], group["target"])

    def accept(self, fields: Json) -> tuple[Any, Json]:
        spec = self.builder.accept(fields)
        return spec, completed_fields(spec)
