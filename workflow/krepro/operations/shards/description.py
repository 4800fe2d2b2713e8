"""Derive an op's descriptors from what its locks record of the objects.

hipDNN names each kind of descriptor with three letters. An op has one engine (UED), with a schema
of its metadata (KMD), a matcher (UMD), a dispatcher (UDD) and perhaps a scorer (UHD). Each target
has a pack (KDP), which holds one descriptor for each kernel (UKD).
"""

import contextlib
import functools
from dataclasses import dataclass

from krepro.common import Json
from krepro.errors import FormatError, KreproError
from krepro.formats import json_text
from krepro.formats.amdgpu import TARGETS
from krepro.model.folder import Folder
from krepro.model.lock import BuiltObject, Lock
from krepro.model.op import Op
from krepro.model.workspace import Workspace
from krepro.operations.shards.ids import descriptor_id, kernel_id, toc_key
from krepro.operations.shards.layout import op_folder
from krepro.operations.shards.metadata import field_types, metadata_of
from krepro.producers.declaration import Shipped


@dataclass(frozen=True, slots=True)
class DescribedObject:
    """One object, as descriptors and archives refer to it."""

    built: BuiltObject
    id: str
    metadata: Json
    authored_source: Json
    toc_key: str
    provenance: Json

    def ukd(self, kernel_source: Json, arches: list[str]) -> Json:
        return {
            "id": self.id,
            "name": self.built.name,
            "kernel_source": kernel_source,
            "metadata": self.metadata,
            "priority": self.built.priority,
            "version": "1.0",
            "arch": arches,
        }


class Description:
    """One op's descriptors. They do not depend on which architectures are packed."""

    def __init__(self, workspace: Workspace, op: Op) -> None:
        self.op = op
        self.folder = op_folder(op.producer.name, op.name)
        self.stem = f"{op.producer.name}_{op.name}"
        self.locks: dict[str, Lock] = {}  # by target
        for target in op.targets:
            with contextlib.suppress(FormatError):  # the checks report it, if it is selected
                if lock := workspace.lock(Folder(op.path, target)):
                    self.locks[target] = lock
        self._title = f"{op.producer.name} {op.name}"
        self._heuristics = workspace.params.heuristics
        every_object = (built for lock in self.locks.values() for built in lock.objects.values())
        self._fields = field_types(op, every_object)
        self._described: dict[str, list[DescribedObject]] = {}

    @functools.cached_property
    def shared_files(self) -> dict[str, bytes]:
        """The op's own descriptors and notice, which every shard repeats byte for byte."""
        by_suffix = {".kmd": self._kmd(), ".udd": self._udd(), "_kernel_match.umd": self._umd()}
        if scorer := self._uhd():
            by_suffix[".uhd"] = scorer
        by_suffix[".ued"] = self._ued()
        files = {
            f"{self.folder}/{self.stem}{suffix}.json": json_text.indented(document)
            for suffix, document in by_suffix.items()
        }
        if self.op.notice:
            files[f"{self.folder}/NOTICE"] = self.op.notice.encode()
        return files

    def objects(self, target: str) -> list[BuiltObject]:
        return [built for _, built in sorted(self.locks[target].objects.items())]

    def described(self, target: str) -> list[DescribedObject]:
        if target not in self._described:
            self._described[target] = [
                self._describe(target, built) for built in self.objects(target)
            ]
        return self._described[target]

    def kdp_path(self, target: str) -> str:
        return f"{self.folder}/{target}/{self.stem}.kdp.json"

    def kdp(self, target: str, arches: list[str], ukds: list[Json]) -> Json:
        contract = {"schema_version": 1, "consumers": [self._consumer(target)]}
        return {
            **self._head("kdp", f"{self._title} kernels ({target})", f"/{target}"),
            "arch": arches,
            "matchers": [self._id("umd", "/kernel")],
            "engine": self._id("ued"),
            "dispatch": self._id("udd"),
            "provenance": {"specialization_contract": contract},
            "kernelDescriptors": ukds,  # last, or the loader parses the file twice
        }

    def authored_kdp(self, target: str) -> bytes:
        arches = list(TARGETS[target].members)
        ukds = [each.ukd(each.authored_source, arches) for each in self.described(target)]
        return json_text.outline(self.kdp(target, arches, ukds), depth=2)

    def _describe(self, target: str, built: BuiltObject) -> DescribedObject:
        producer = self.op.producer
        folder = Folder(self.op.path, target)
        symbol = built.kernels[0].symbol
        shipped = Shipped(
            file=built.file,
            path=f"{self.folder}/{target}/{built.file}",
            target=target,
            symbol=symbol,
            spec=built.spec,
            settings=self.op.settings,
        )
        source = producer.descriptor_source(shipped)
        return DescribedObject(
            built=built,
            id=kernel_id(producer.name, folder, built.file),
            metadata=metadata_of(self.op, built, self._fields),
            authored_source=source.kernel_source,
            toc_key=toc_key(producer.name, folder, built.file),
            provenance=source.provenance | {"sha256": built.sha256, "symbol": symbol},
        )

    def _consumer(self, target: str) -> Json:
        """Says which metadata was read from the spec that the builder was given."""
        bound = []
        if self.op.producer.binds_spec:
            in_a_spec = {name for built in self.objects(target) for name in built.spec}
            bound = [name for name in self._fields if name in in_a_spec]
        return {
            "engine_id": self._id("ued"),
            "kmd_id": self._id("kmd"),
            "metadata_fields": bound,
            "matcher_only_fields": [name for name in self._fields if name not in bound],
            "bindings": {name: {"field": name} for name in bound},
            "vocabulary": {},
        }

    def _kmd(self) -> Json:
        fields = []
        for name, kind in self._fields.items():
            field = {"name": name, "type": kind}
            if name in self.op.engine.defaults:
                field["default_value"] = self.op.engine.defaults[name]
            fields.append(field)
        return {**self._head("kmd", f"{self._title} variant fields"), "fields": fields}

    def _udd(self) -> Json:
        head = self._head("udd", f"{self._title} dispatch")
        return {**head, "dispatch_symbol": self._symbol("dispatch")}

    def _umd(self) -> Json:
        head = self._head("umd", f"{self._title}: kernel variant fits the graph", "/kernel")
        return {**head, "scope": "kernel", "match_symbol": self._symbol("kernel_match")}

    def _uhd(self) -> Json | None:
        head = self._head("uhd", f"{self._title} selector")
        symbol = self._symbol("score")
        if self._heuristics == "a":
            return {**head, "kind": "native", "payload": symbol}
        if self._heuristics == "b":
            return {**head, "adapter": "native", "objective": "max", "native": {"symbol": symbol}}
        return None

    def _ued(self) -> Json:
        engine = self.op.engine
        ued = {
            **self._head("ued", engine.name),
            "metadata": self._id("kmd"),
            "knobs": list(engine.knobs),
            "graph_match": {"native": self._symbol("graph_match")},
        }
        if engine.sdk_version:
            ued["sdk_version"] = engine.sdk_version
        if self._heuristics == "a":
            ued["heuristic"] = self._id("uhd")
        elif self._heuristics == "b":
            ued["sort_kernel_catalog"] = {"default": self._id("uhd")}
        return ued

    def _symbol(self, name: str) -> str:
        return f"{self.op.engine.symbols}.{name}"

    def _id(self, kind: str, suffix: str = "") -> str:
        return descriptor_id(self.op.producer.name, f"{kind}/{self.op.name}{suffix}")

    def _head(self, kind: str, name: str, suffix: str = "") -> Json:
        return {"version": "1.0", "id": self._id(kind, suffix), "name": name}


def describe(workspace: Workspace, folders: list[Folder]) -> dict[str, Description]:
    """The descriptions of these folders' ops, by op path."""
    descriptions: dict[str, Description] = {}
    places: dict[str, Op] = {}
    for path in dict.fromkeys(folder.op_path for folder in folders):
        op = workspace.ops[path]
        place = op_folder(op.producer.name, op.name)
        first = places.setdefault(place.lower(), op)
        if first is not op:
            raise KreproError(f"{op.path} and {first.path} would share {place}; rename one")
        descriptions[path] = _description_of(workspace, path)
    return descriptions


@functools.lru_cache(maxsize=256)  # the audit needs each for the descriptors and for the shards
def _description_of(workspace: Workspace, op_path: str) -> Description:
    return Description(workspace, workspace.ops[op_path])
