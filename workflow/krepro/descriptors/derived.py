"""Derive an op's descriptors from what its locks record of the objects."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from krepro.common import Json
from krepro.descriptors import spec_binding
from krepro.descriptors.base import Description, Entry, Stored, packed_source
from krepro.descriptors.engine import require_loadable, shared_descriptors, with_keys
from krepro.descriptors.kdp_template import BLANK, Template
from krepro.descriptors.metadata import Metadata
from krepro.errors import KreproError
from krepro.formats import json_text
from krepro.formats.amdgpu import TARGETS
from krepro.model.op import Op
from krepro.model.shard_layout import MARKER, sidecar_path
from krepro.model.shipping import Derived
from krepro.model.spelling import suggest
from krepro.model.workspace import Workspace
from krepro.producers.declaration import Shipped

_SUFFIXES = {"umd": "_kernel_match.umd"}


@dataclass(frozen=True, slots=True)
class _Described:
    """One object, as descriptors and archives refer to it."""

    stored: Stored
    id: str
    name: str
    key: str
    metadata: Json
    authored_source: Json
    provenance: Json

    def ukd(self, kernel_source: Json, arches: list[str]) -> Json:
        return {
            "id": self.id,
            "name": self.name,
            "kernel_source": kernel_source,
            "metadata": self.metadata,
            "priority": self.stored.built.priority,
            "version": "1.0",
            "arch": arches,
        }


class DerivedDescription(Description):
    """An op with one engine, and one pack for each target."""

    def __init__(self, workspace: Workspace, op: Op, form: Derived) -> None:
        super().__init__(workspace, op)
        self._form = form
        self._is_as_first_released = workspace.params.descriptors_version == 1
        self._require_known_names()
        every_object = (built for lock in self.locks.values() for built in lock.objects.values())
        self._metadata = Metadata(
            op, form.fields, every_object, with_features=not self._is_as_first_released
        )
        self._shared = shared_descriptors(
            op, form, self._naming(op.targets[0]), self._metadata.types
        )
        self._described_objects: dict[str, list[_Described]] = {}
        self._templates: dict[str, Template] = {}

    def entries(self, arch: str, targets: Sequence[str]) -> Iterator[Entry]:
        archive = self._archive(arch)
        for target in targets:
            yield from (Entry(archive, each.key, each.stored) for each in self._described(target))

    def packed_files(self, arch: str, targets: Sequence[str]) -> dict[str, bytes]:
        files = self._shared_files()
        for target in targets:
            template = self._template(target, arch)
            path = self._kdp_path(target)
            files[path] = template.kdp_for(arch)
            files[sidecar_path(path)] = template.sidecar_for(arch)
            files[f"{posixpath.dirname(path)}/{MARKER}"] = b""
        return files

    def authored_files(self, targets: Sequence[str]) -> Iterator[tuple[str, bytes | Stored]]:
        yield from self._shared_files().items()
        for target in targets:
            arches = list(TARGETS[target].members)
            described = self._described(target)
            ukds = [each.ukd(each.authored_source, arches) for each in described]
            kdp = self._kdp(target, arches, self._consumer(target), ukds)
            yield self._kdp_path(target), json_text.outline(kdp, depth=2)
            for each in described:
                yield f"{self._form.folder}/{target}/{each.stored.built.file}", each.stored

    def _shared_files(self) -> dict[str, bytes]:
        """Every shard repeats them byte for byte."""
        files = {}
        for kind, body in self._shared.items():
            files[f"{self.stem}{_SUFFIXES.get(kind, '.' + kind)}.json"] = json_text.indented(body)
        if self.op.notice:
            files["NOTICE"] = self.op.notice.encode()
        if twice := files.keys() & self._form.files.keys():
            raise KreproError(
                f"{self.op.file}: descriptors.files: krepro writes {min(twice)} itself; rename it"
            )
        files |= self._form.files
        return {f"{self._form.folder}/{name}": content for name, content in files.items()}

    def _kdp_path(self, target: str) -> str:
        return f"{self._form.folder}/{target}/{self.stem}.kdp.json"

    def _kdp(self, target: str, arches: list[str], consumer: Json, ukds: list[Json]) -> Json:
        head = {
            "version": "1.0",
            "id": self._naming(target).shared_id("kdp"),
            "name": f"{self.op.producer.name} {self.op.name} kernels ({target})",
            "arch": arches,
            "matchers": [self._shared["umd"]["id"]],
            "engine": self._shared["ued"]["id"],
            "dispatch": self._shared["udd"]["id"],
            "provenance": {
                "specialization_contract": {"schema_version": 1, "consumers": [consumer]}
            },
        }
        if keys := self._form.keys.get("kdp", {}).get(target):
            head = with_keys(head, keys)
            require_loadable(self.op, "kdp", head | {"arch": [], "kernelDescriptors": []})
        return head | {
            "arch": arches,
            "kernelDescriptors": ukds,
        }  # last, or the loader parses twice

    def _consumer(self, target: str) -> Json:
        bound = {}
        if self.op.producer.binds_spec:
            bound = spec_binding.bindings(
                self._metadata, self.objects(target), binds_null=self._is_as_first_released
            )
        return spec_binding.consumer(
            self._shared["ued"]["id"], self._shared["kmd"]["id"], self._metadata, bound
        )

    def _template(self, target: str, arch: str) -> Template:
        if self.op.producer.binds_spec and not self._is_as_first_released:
            return self._new_template(target, arch)  # its evidence depends on the architecture
        if target not in self._templates:
            self._templates[target] = self._new_template(target, BLANK)
        return self._templates[target]

    def _new_template(self, target: str, arch: str) -> Template:
        path = self._kdp_path(target)
        archive = self._archive(arch)
        described = self._described(target)
        ukds = []
        for each in described:
            entry = Entry(archive, each.key, each.stored)
            ukds.append(each.ukd(packed_source(path, entry, each.stored.built.kernels[0]), [arch]))
        consumer = self._consumer(target)
        kdp = self._kdp(target, [arch], consumer, ukds)

        provenance = {each.id: each.provenance for each in described}
        if arch != BLANK:
            evidence = spec_binding.Evidence(
                self._shared["ued"], self._shared["kmd"], kdp, consumer
            )
            for each, ukd in zip(described, ukds, strict=True):
                if each.stored.built.definitions:
                    effective = evidence.effective_spec(ukd, each.provenance, each.stored.built)
                    provenance[each.id] = each.provenance | {"effective_spec": effective}
        return Template(kdp, provenance)

    def _described(self, target: str) -> list[_Described]:
        if target not in self._described_objects:
            self._described_objects[target] = list(self._describe(target))
        return self._described_objects[target]

    def _describe(self, target: str) -> Iterator[_Described]:
        naming = self._naming(target)
        for built in self.objects(target):
            symbol = built.kernels[0].symbol
            shipped = Shipped(
                file=built.file,
                path=naming.authored_path(built.file),
                target=target,
                symbol=symbol,
                spec=built.spec,
                settings=self.op.settings,
            )
            source = self.op.producer.descriptor_source(shipped)
            yield _Described(
                stored=self._stored(target, built),
                id=naming.kernel_ids(built.file)[0],
                name=naming.kernel_keys(built.file).get("name", built.name),
                key=naming.key(built.file),
                metadata=self._metadata.of(built),
                authored_source=source.kernel_source,
                provenance=source.provenance | {"sha256": built.sha256, "symbol": symbol},
            )

    def _require_known_names(self) -> None:
        """An id that is set for nothing would be lost in silence."""
        keys = self._form.keys
        known = {"kdp": set(self.op.targets), "ukd": set()}
        for target, lock in self.locks.items() if "ukd" in keys else ():
            known["ukd"].update(f"{target}/{name}" for name in lock.objects)
        unbuilt = set(self.op.targets) - self.locks.keys()
        for kind, names in known.items():
            for name in keys.get(kind, {}).keys() - names:
                if name.partition("/")[0] not in unbuilt:
                    raise KreproError(
                        f"{self.op.file}: descriptors.{kind}: nothing is called {name!r}; "
                        f"{suggest(name, names)}"
                    )
