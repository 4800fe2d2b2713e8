"""The adapter for objects that have no source. Only `krepro numerics` uses it."""

from typing import Any

from krepro.common.requests import RequestGroup, Row
from krepro.worker.adapters import Accepted, Adapter, Emitted
from krepro.worker.errors import BuildError
from krepro.worker.imports import Importer


class PrebuiltAdapter(Adapter):
    """Accepts each row unchanged, and compiles nothing."""

    def prepare(self, group: RequestGroup, importer: Importer) -> None:
        pass

    def accept(self, row: Row) -> Accepted:
        return Accepted(row.values, row.values, row.values)

    def emit(self, argument: Any) -> Emitted:
        raise BuildError("it has no source")
