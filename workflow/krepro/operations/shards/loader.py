"""The rules by which hipDNN's loader silently drops a pack or an engine, across files.

`formats/descriptor.py` has those for one file. A shard may be installed alone, so every reference
must resolve within it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from krepro.common import Json
from krepro.formats.amdgpu import TARGETS
from krepro.formats.descriptor_rules import FIELD_TYPES, HEURISTIC_ROLES

Fault = tuple[str, str, str]  # code, path within the shard, message


@dataclass(frozen=True, slots=True)
class Document:
    path: str
    kind: str
    body: Json


class Loader:
    """Takes the shards of one root in turn, as the real one walks them all."""

    def __init__(self) -> None:
        self._first_copies: dict[tuple[str, str, tuple[str, ...]], tuple[str, Json]] = {}
        self._engine_ids: dict[str, str] = {}
        self._by_id: dict[tuple[str, str], Document] = {}
        self.kernels: list[Document] = []  # of the latest shard, each with the path of its file

    def load(self, arch: str, documents: list[Document]) -> Iterator[Fault]:
        self._by_id = {(each.kind, each.body["id"].lower()): each for each in documents}
        self.kernels = []
        # Packs are per architecture, so no later shard can repeat one.
        self._first_copies = {key: copy for key, copy in self._first_copies.items() if not key[2]}
        by_engine: dict[str, list[Document]] = {}
        for document in documents:
            yield from self._check_copies(arch, document)
            if document.kind == "kdp":
                kernels: list[Document] = []
                yield from self._check_pack(arch, document, kernels)
                by_engine.setdefault(document.body["engine"].lower(), []).extend(kernels)
                self.kernels += kernels
        for document in documents:
            if document.kind == "ued":
                kernels = by_engine.get(document.body["id"].lower(), [])
                for message in self._engine_faults(document.body, kernels):
                    yield "loader-drops-engine", document.path, message
                yield from self._check_variants(document.body, kernels)

    def _find(self, kind: str, reference: str) -> Document | None:
        return self._by_id.get((kind, reference.lower()))

    def _check_copies(self, arch: str, document: Document) -> Iterator[Fault]:
        key = (
            document.kind,
            document.body["id"].lower(),
            tuple(sorted(document.body.get("arch", ()))),
        )
        place, body = self._first_copies.setdefault(key, (f"{arch}/{document.path}", document.body))
        if body is not document.body and body != document.body:
            yield (
                "loader-drops-file",
                document.path,
                f"has the id of {place} but differs, so both are dropped",
            )

    def _check_pack(self, arch: str, pack: Document, kernels: list[Document]) -> Iterator[Fault]:
        def dropped(message: str) -> Fault:
            return "loader-drops-pack", pack.path, message

        body = pack.body
        references = [("ued", body["engine"]), ("udd", body["dispatch"])]
        for kind, reference in references + [("umd", each) for each in body["matchers"]]:
            if self._find(kind, reference) is None:
                yield dropped(f"names the {kind.upper()} {reference}, which the shard lacks")
        served = _devices(body.get("arch"))
        if served and arch not in served:
            yield dropped(f"does not list {arch}, the architecture of its shard")
        for item in body["kernelDescriptors"]:
            kernel = (
                self._find("ukd", item)
                if isinstance(item, str)
                else Document(pack.path, "ukd", item)
            )
            if kernel is None:
                yield dropped(f"names the UKD {item}, which the shard lacks")
                continue
            own = kernel.body.get("arch")
            if served and own and own != body["arch"] and not _devices(own) <= served:
                yield dropped(f"{kernel.body['name']} lists an architecture that its pack does not")
            kernels.append(kernel)
        if not body["kernelDescriptors"]:
            yield dropped("has no kernels")

    def _engine_faults(self, engine: Json, kernels: list[Document]) -> Iterator[str]:
        if (
            self._engine_ids.setdefault(engine["name"], engine["id"].lower())
            != engine["id"].lower()
        ):
            yield f"another engine is also called {engine['name']}, so both are dropped"
        schema = self._find("kmd", engine["metadata"])
        if schema is None:
            yield f"names the KMD {engine['metadata']}, which the shard lacks"
        else:
            for knob in sorted(
                {*engine.get("knobs", ())} - {f["name"] for f in schema.body["fields"]}
            ):
                yield f"has the knob {knob!r}, which its KMD does not declare"
        heuristics = [engine["heuristic"]] if "heuristic" in engine else []
        for role in HEURISTIC_ROLES:
            for ids in engine.get(role, {}).values():
                heuristics += [ids] if isinstance(ids, str) else ids
        for reference in heuristics:
            found = self._find("uhd", reference)
            if found is None or ("adapter" in found.body) == ("heuristic" in engine):
                yield f"names the UHD {reference}, which the shard lacks in the engine's dialect"
        if not kernels:
            yield "has no pack with a kernel"

    def _check_variants(self, engine: Json, kernels: list[Document]) -> Iterator[Fault]:
        schema = self._find("kmd", engine["metadata"])
        if schema is None:
            return
        checks = {field["name"]: FIELD_TYPES[field["type"]] for field in schema.body["fields"]}
        defaults = {
            f["name"]: f["default_value"] for f in schema.body["fields"] if "default_value" in f
        }
        seen: dict[object, str] = {}
        for kernel in kernels:
            name, values = kernel.body["name"], defaults | kernel.body.get("metadata", {})
            wrong = values.keys() ^ checks.keys() or [k for k in checks if not checks[k](values[k])]
            if wrong:
                message = f"the metadata field {min(wrong)!r} of {name} is missing, undeclared or mistyped"
                yield "loader-drops-pack", kernel.path, message
                continue
            variant = tuple(tuple(v) if type(v := values[key]) is list else v for key in checks)
            for key, what in ((kernel.body["id"].lower(), "id"), (variant, "metadata tuple")):
                if key in seen:
                    yield (
                        "loader-drops-engine",
                        kernel.path,
                        f"{name} repeats the {what} of {seen[key]}",
                    )
                seen.setdefault(key, name)


def _devices(arches: list[str] | None) -> set[str]:
    return {
        device
        for name in arches or ()
        for device in (TARGETS[name].members if name in TARGETS else [name])
    }
