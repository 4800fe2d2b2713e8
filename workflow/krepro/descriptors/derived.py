"""Derive an op's descriptors from what its locks record of the objects."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from krepro.common import Json
from krepro.descriptors import spec_binding
from krepro.descriptors.base import Content, Description, Entry, Stored, packed_source
from krepro.descriptors.engine import apply_overrides, require_loadable, shared_descriptors
from krepro.descriptors.kdp_template import BLANK, Template
from krepro.descriptors.metadata import Metadata
from krepro.errors import KreproError
from krepro.formats import json_text
from krepro.formats.amdgpu import TARGETS
from krepro.model.folder import Folder
from krepro.model.lock import BuiltObject
from krepro.model.op import Op
from krepro.model.shard_layout import MARKER, sidecar_path
from krepro.model.shipping import Derived
from krepro.model.spelling import suggest
from krepro.model.workspace import Workspace
from krepro.producers.declaration import ShippedObject, object_as_source

_SUFFIXES = {"umd": "_kernel_match.umd"}


@dataclass(frozen=True, slots=True)
class _Described:
    """An object with the names under which descriptors and archives refer to it."""

    stored: Stored
    id: str
    name: str
    key: str


class DerivedDescription(Description):
    """The description of an op with derived descriptors: one engine, and a pack for each target."""

    def __init__(self, workspace: Workspace, op: Op, form: Derived) -> None:
        super().__init__(workspace, op)
        self._form = form
        self._version = workspace.params.descriptors_version
        self._is_exported_as_objects = self._version >= 3 and not _upstream_can_build(workspace, op)
        self._require_known_names()
        all_objects: list[BuiltObject] = []
        for lock in self.locks.values():
            all_objects += lock.objects.values()
        self._metadata = Metadata(op, form.fields, all_objects, version=self._version)
        self._shared = shared_descriptors(
            op, form, self._naming(op.targets[0]), self._metadata.types
        )
        self._described_objects: dict[str, list[_Described]] = {}
        self._templates: dict[str, Template] = {}

    def entries(self, arch: str, targets: Sequence[str]) -> list[Entry]:
        archive = self._archive(arch)
        entries = []
        for target in targets:
            entries += [Entry(archive, each.key, each.stored) for each in self._described(target)]
        return entries

    def packed_files(self, arch: str, targets: Sequence[str]) -> dict[str, bytes]:
        files = self._shared_files()
        for target in targets:
            template = self._template(target, arch)
            path = self._packed_kdp_path(target)
            files[path] = template.kdp_for(arch)
            files[sidecar_path(path)] = template.sidecar_for(arch)
            files[f"{posixpath.dirname(path)}/{MARKER}"] = b""
        return files

    def authored_files(self, targets: Sequence[str]) -> list[tuple[str, Content]]:
        files: list[tuple[str, Content]] = list(self._shared_files().items())
        for target in targets:
            arches = list(TARGETS[target].members)
            described = self._described(target)
            ukds = [self._ukd(each, self._authored_source(each), arches) for each in described]
            consumer = self._consumer(target, may_bind=not self._is_exported_as_objects)
            kdp = self._kdp(target, arches, consumer, ukds)
            files.append((self._kdp_path(target), json_text.outline(kdp, depth=2)))
            for each in described:
                path = f"{self._form.folder}/{target}/{each.stored.built.file}"
                files.append((path, each.stored))
        return files

    def _shared_files(self) -> dict[str, bytes]:
        """Return the op's files that are the same in every shard, byte for byte."""
        files = {}
        for kind, body in self._shared.items():
            suffix = _SUFFIXES.get(kind, f".{kind}")
            files[f"{self.stem}{suffix}.json"] = json_text.indented(body)
        if self.op.notice:
            files["NOTICE"] = self.op.notice.encode()
        if conflicts := files.keys() & self._form.files.keys():
            raise KreproError(
                f"{self.op.file}: descriptors.files: krepro writes {min(conflicts)} itself; rename it"
            )
        files |= self._form.files
        return {f"{self._form.folder}/{name}": content for name, content in files.items()}

    def _kdp_path(self, target: str) -> str:
        return f"{self._form.folder}/{target}/{self.stem}.kdp.json"

    def _packed_kdp_path(self, target: str) -> str:
        if self._version >= 3 and self.op.producer.binds_spec:
            # Upstream's `desk_check.py` looks for the engine only in the pack's folder and below.
            return f"{self._form.folder}/{self.stem}_{target}.kdp.json"
        return self._kdp_path(target)

    def _kdp(self, target: str, arches: list[str], consumer: Json, ukds: list[Json]) -> Json:
        """Return a target's pack, with the keys that op.yaml sets for it."""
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
            head = apply_overrides(head, keys)
            require_loadable(self.op, "kdp", head | {"arch": [], "kernelDescriptors": []})
        # The kernels must come last, or the loader parses the file twice.
        return head | {"arch": arches, "kernelDescriptors": ukds}

    def _consumer(self, target: str, *, may_bind: bool = True) -> Json:
        """Return the pack's declaration of which metadata fields are bound to the spec."""
        bound = {}
        if may_bind and self.op.producer.binds_spec:
            bound = spec_binding.find_bindings(
                self._metadata, self.objects(target), binds_null=self._version == 1
            )
        return spec_binding.declare_consumer(
            self._shared["ued"]["id"], self._shared["kmd"]["id"], self._metadata, bound
        )

    def _template(self, target: str, arch: str) -> Template:
        """Return the template of a target's packed KDP, which its shards share where they can."""
        if self.op.producer.binds_spec and self._version >= 2:
            # The sidecar's `effective_spec` has digests that depend on the architecture.
            return self._new_template(target, arch, with_evidence=True)
        if not TARGETS[target].is_generic:
            return self._new_template(target, arch, with_evidence=False)  # Only one shard has it.
        if target not in self._templates:
            self._templates[target] = self._new_template(target, BLANK, with_evidence=False)
        return self._templates[target]

    def _new_template(self, target: str, arch: str, *, with_evidence: bool) -> Template:
        path = self._packed_kdp_path(target)
        archive = self._archive(arch)
        consumer = self._consumer(target)
        head = self._kdp(target, [arch], consumer, [])
        evidence = None
        if with_evidence:
            evidence = spec_binding.Evidence(
                self._shared["ued"], self._shared["kmd"], head, consumer
            )

        def describe_kernels() -> Iterator[tuple[Json, Json]]:
            for each in self._described(target):
                built = each.stored.built
                source = packed_source(
                    path, Entry(archive, each.key, each.stored), built.kernels[0]
                )
                ukd = self._ukd(each, source, [arch])
                shipped = self._as_shipped(each.stored)
                provenance = self.op.producer.descriptor_source(shipped).provenance
                provenance = provenance | {"sha256": built.sha256, "symbol": shipped.symbol}
                if evidence and built.definitions:
                    effective = evidence.effective_spec(ukd, provenance, built)
                    provenance["effective_spec"] = effective
                yield ukd, provenance

        return Template(head, describe_kernels())

    def _described(self, target: str) -> list[_Described]:
        if target not in self._described_objects:
            naming = self._naming(target)
            folder = Folder(self.op.path, target)
            self._described_objects[target] = [
                _Described(
                    stored=Stored(folder, built),
                    id=naming.kernel_ids(built.file)[0],
                    name=naming.kernel_keys(built.file).get("name", built.name),
                    key=naming.key(built.file),
                )
                for built in self.objects(target)
            ]
        return self._described_objects[target]

    def _ukd(self, described: _Described, kernel_source: Json, arches: list[str]) -> Json:
        """Return an object's kernel descriptor."""
        built = described.stored.built
        return {
            "id": described.id,
            "name": described.name,
            "kernel_source": kernel_source,
            "metadata": self._metadata.for_object(built),
            "priority": built.priority,
            "version": "1.0",
            "arch": arches,
        }

    def _authored_source(self, described: _Described) -> Json:
        """Return the `kernel_source` of an object's descriptor in the authored form."""
        shipped = self._as_shipped(described.stored)
        if self._is_exported_as_objects:
            return object_as_source(shipped).kernel_source
        source = self.op.producer.descriptor_source(shipped).kernel_source
        if self._version >= 3 and TARGETS[shipped.target].is_generic:
            # Without this key, upstream's packer compiles for each member of the family.
            return source | {"target": "generic"}
        return source

    def _as_shipped(self, stored: Stored) -> ShippedObject:
        target, built = stored.folder.target, stored.built
        return ShippedObject(
            file=built.file,
            path=f"{self._form.folder}/{target}/{built.file}",
            target=target,
            symbol=built.kernels[0].symbol,
            spec=built.spec,
            settings=self.op.settings,
        )

    def _require_known_names(self) -> None:
        """Refuse a name under `descriptors.kdp` or `descriptors.ukd` that matches nothing.

        Its settings, such as an id, would otherwise be ignored silently.
        """
        keys = self._form.keys
        known = {"kdp": set(self.op.targets), "ukd": set()}
        if "ukd" in keys:
            for target, lock in self.locks.items():
                known["ukd"].update(f"{target}/{name}" for name in lock.objects)
        unbuilt = set(self.op.targets) - self.locks.keys()
        for kind, names in known.items():
            for name in keys.get(kind, {}).keys() - names:
                if name.partition("/")[0] not in unbuilt:
                    raise KreproError(
                        f"{self.op.file}: descriptors.{kind}: nothing is called {name!r}; "
                        f"{suggest(name, names)}"
                    )


def _upstream_can_build(workspace: Workspace, op: Op) -> bool:
    """Return whether upstream's packer could compile an op's objects from their builder.

    That packer imports the source from rocKE's library, and never from the workspace. It also
    writes the metadata of an object's further kernels itself, and refuses to be given it.
    """
    if not op.producer.binds_spec or len(op.contract.kernels) > 1:
        return False
    for folder in (".", *op.settings.get("import_path", ())):
        path = posixpath.normpath(f"{op.path}/{folder}/{op.settings['source']}")
        if workspace.read(path) is not None:
            return False
    return True
