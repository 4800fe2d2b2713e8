"""Derive an op's descriptors from what its locks record of the objects."""

import contextlib
import functools
import posixpath
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from krepro.common import Json
from krepro.common.digests import digest_of
from krepro.errors import FormatError, KreproError
from krepro.formats import json_text
from krepro.formats.amdgpu import TARGETS
from krepro.model.folder import Folder
from krepro.model.lock import BuiltObject, Lock
from krepro.model.op import Op
from krepro.model.schema import suggest
from krepro.model.workspace import Workspace
from krepro.operations.shards.layout import op_folder

# Upstream derives FlyDSL's ids from this address with `flydsl` appended. Nothing is fetched.
_NAMESPACE_URL = "https://github.com/ROCm/rocm-libraries/dnn-providers/hip-kernel-provider/"
_TYPE_NAMES = {bool: "bool", int: "int", float: "float", str: "string"}
_READ_AT_RUN_TIME = {"bool": False, "int": 0, "float": 0.0, "string": ""}


@functools.cache
def _namespace(producer: str) -> uuid.UUID:
    return uuid.uuid5(uuid.NAMESPACE_URL, _NAMESPACE_URL + producer)


def descriptor_id(producer: str, name: str) -> str:
    return str(uuid.uuid5(_namespace(producer), name))


def kernel_id(producer: str, folder: Folder, file: str) -> str:
    return descriptor_id(producer, f"ukd/{folder.target}/{folder.op_name}/{file}")


def shared_ids(producer: str, folder: Folder) -> set[str]:
    """Those of a folder's pack, and of its op's own descriptors."""
    op = folder.op_name
    names = [f"kdp/{op}/{folder.target}", f"umd/{op}/kernel"]
    return {
        descriptor_id(producer, name)
        for name in names + [f"{k}/{op}" for k in ("kmd", "ued", "udd", "uhd")]
    }


def toc_key(producer: str, folder: Folder, file: str) -> str:
    """As upstream's packer names a prebuilt object."""
    place = f"{op_folder(producer, folder.op_name)}/{folder.target}/{file}"
    return f"{posixpath.splitext(posixpath.basename(file))[0]}_{digest_of({'file': place})[:12]}"


@dataclass(frozen=True, slots=True)
class Entry:
    """One object, as descriptors and archives refer to it."""

    built: BuiltObject
    id: str
    metadata: Json
    source: Json  # the authored `kernel_source`
    toc_key: str
    provenance: Json


class Description:
    """One op's descriptors. They do not depend on which architectures are packed."""

    def __init__(self, workspace: Workspace, op: Op) -> None:
        self.op, self.folder = op, op_folder(op.producer, op.name)
        self._heuristics = workspace.params.heuristics
        self.stem = f"{op.producer}_{op.name}"
        self._title = f"{op.producer} {op.name}"
        self.records: dict[str, Lock] = {}
        for target in op.targets:
            with contextlib.suppress(FormatError):  # the checks report it, if it is selected
                if record := workspace.record(Folder(op.path, target)):
                    self.records[target] = record
        self._fields = self._field_types()
        self._entries: dict[str, list[Entry]] = {}

    @functools.cached_property
    def shared_files(self) -> dict[str, bytes]:
        """The op's own descriptors and notice, which every shard repeats byte for byte."""
        files = {
            f"{self.folder}/{self.stem}{suffix}.json": json_text.indented(document)
            for suffix, document in self._shared()
        }
        return files | (
            {f"{self.folder}/NOTICE": self.op.notice.encode()} if self.op.notice else {}
        )

    def pack_path(self, target: str) -> str:
        return f"{self.folder}/{target}/{self.stem}.kdp.json"

    def pack_header(self, target: str, arches: list[str]) -> Json:
        """A KDP without its kernels, which must come last or the loader parses it twice."""
        # rocKE's contract says which metadata was read from the spec that the builder was given.
        knobs = {name for built in self.objects(target) for name in built.knobs}
        bound = [name for name in self._fields if name in knobs and self.op.producer == "rocke"]
        contract = {
            "engine_id": self._id("ued"),
            "kmd_id": self._id("kmd"),
            "metadata_fields": bound,
            "matcher_only_fields": [name for name in self._fields if name not in bound],
            "bindings": {name: {"field": name} for name in bound},
            "vocabulary": {},
        }
        return self._head("kdp", f"{self._title} kernels ({target})", f"/{target}") | {
            "arch": arches,
            "matchers": [self._id("umd", "/kernel")],
            "engine": self._id("ued"),
            "dispatch": self._id("udd"),
            "provenance": {
                "specialization_contract": {"schema_version": 1, "consumers": [contract]}
            },
        }

    def objects(self, target: str) -> list[BuiltObject]:
        return [built for _, built in sorted(self.records[target].objects.items())]

    def entries(self, target: str) -> list[Entry]:
        if target not in self._entries:
            self._entries[target] = [self._entry(target, built) for built in self.objects(target)]
        return self._entries[target]

    def authored_pack(self, target: str) -> bytes:
        arches = list(TARGETS[target].members)
        kernels = [kernel_descriptor(entry, entry.source, arches) for entry in self.entries(target)]
        return json_text.outline(
            self.pack_header(target, arches) | {"kernelDescriptors": kernels}, depth=2
        )

    def _entry(self, target: str, built: BuiltObject) -> Entry:
        file, symbol = f"{self.folder}/{target}/{built.file}", built.kernels[0].symbol
        values = self._values(built)
        metadata = {
            name: _READ_AT_RUN_TIME[kind] if values.get(name) is None else values[name]
            for name, kind in self._fields.items()
        }
        folder = Folder(self.op.path, target)
        source: Json = {"kind": "hsaco", "file": built.file, "symbol": symbol}
        origin: Json = {"origin_kind": "hsaco", "file": file}
        if self.op.producer == "rocke":
            # Upstream allows a bound contract only on this kind.
            call = {key: self.op.settings[key] for key in ("source", "builder")} | {
                "spec": built.knobs
            }
            source = {"kind": "rocke", **call}
            origin = {"origin_kind": "rocke", **call, "compile_target": target}
        return Entry(
            built,
            kernel_id(self.op.producer, folder, built.file),
            metadata,
            source=source,
            toc_key=toc_key(self.op.producer, folder, built.file),
            provenance=origin | {"sha256": built.sha256, "symbol": symbol},
        )

    def _values(self, built: BuiltObject) -> Json:
        is_nested = dict in map(type, built.knobs.values())
        values = dict(_flattened(built.knobs) if is_nested else built.knobs)
        for kernel, declared in zip(built.kernels[1:], self.op.contract.kernels[1:], strict=False):
            values[f"{declared.role}_symbol"] = kernel.symbol
        return values

    def _field_types(self) -> dict[str, str]:
        seen: dict[str, set[type]] = {}
        for record in self.records.values():
            for built in record.objects.values():
                for name, value in self._values(built).items():
                    seen.setdefault(name, set()).add(type(value))
        fields = {}
        for name in sorted(seen, key=lambda name: (name, self.op.producer) != ("dtype", "flydsl")):
            kinds = seen[name] - {type(None)} or {int}
            kinds = {float} if kinds == {int, float} else kinds
            if len(kinds) > 1 or not kinds <= _TYPE_NAMES.keys():
                names = " and ".join(sorted(kind.__name__ for kind in kinds))
                raise KreproError(
                    f"{self.op.file}: the field {name} holds {names}; use one scalar type"
                )
            fields[name] = _TYPE_NAMES[kinds.pop()]
        for name in (*self.op.engine.knobs, *self.op.engine.defaults):
            if name not in fields:
                raise KreproError(
                    f"{self.op.file}: engine: no field {name!r}; {suggest(name, fields)}"
                )
        return fields

    def _shared(self) -> Iterator[tuple[str, Json]]:
        engine, title = self.op.engine, self._title
        fields = [
            {"name": name, "type": kind}
            | ({"default_value": engine.defaults[name]} if name in engine.defaults else {})
            for name, kind in self._fields.items()
        ]
        yield ".kmd", self._head("kmd", f"{title} variant fields") | {"fields": fields}
        yield (
            ".udd",
            self._head("udd", f"{title} dispatch")
            | {"dispatch_symbol": f"{engine.symbols}.dispatch"},
        )
        matcher = self._head("umd", f"{title}: kernel variant fits the graph", "/kernel")
        matcher |= {"scope": "kernel", "match_symbol": f"{engine.symbols}.kernel_match"}
        yield "_kernel_match.umd", matcher

        ued = self._head("ued", engine.name) | {"metadata": self._id("kmd")}
        ued |= {
            "knobs": list(engine.knobs),
            "graph_match": {"native": f"{engine.symbols}.graph_match"},
        }
        if engine.sdk_version:
            ued["sdk_version"] = engine.sdk_version
        scorer, symbol = self._head("uhd", f"{title} selector"), f"{engine.symbols}.score"
        if self._heuristics == "a":
            ued["heuristic"] = scorer["id"]
            yield ".uhd", scorer | {"kind": "native", "payload": symbol}
        elif self._heuristics == "b":
            ued["sort_kernel_catalog"] = {"default": scorer["id"]}
            yield (
                ".uhd",
                scorer | {"adapter": "native", "objective": "max", "native": {"symbol": symbol}},
            )
        yield ".ued", ued

    def _id(self, kind: str, suffix: str = "") -> str:
        return descriptor_id(self.op.producer, f"{kind}/{self.op.name}{suffix}")

    def _head(self, kind: str, name: str, suffix: str = "") -> Json:
        return {"version": "1.0", "id": self._id(kind, suffix), "name": name}


def describe(workspace: Workspace, folders: list[Folder]) -> dict[str, Description]:
    """By op path."""
    descriptions: dict[str, Description] = {}
    places: dict[str, Op] = {}
    for path in dict.fromkeys(folder.op_path for folder in folders):
        op = workspace.ops[path]
        place = op_folder(op.producer, op.name)
        first = places.setdefault(place.lower(), op)
        if first is not op:
            raise KreproError(f"{op.path} and {first.path} would share {place}; rename one")
        descriptions[path] = _described(workspace, path)
    return descriptions


@functools.lru_cache(maxsize=256)  # the audit needs each for the descriptors and for the shards
def _described(workspace: Workspace, op_path: str) -> Description:
    return Description(workspace, workspace.ops[op_path])


def kernel_descriptor(entry: Entry, source: Json, arches: list[str]) -> Json:
    return {
        "id": entry.id,
        "name": entry.built.name,
        "kernel_source": source,
        "metadata": entry.metadata,
        "priority": entry.built.priority,
        "version": "1.0",
        "arch": arches,
    }


def _flattened(fields: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}_")
        else:
            yield prefix + name, value
