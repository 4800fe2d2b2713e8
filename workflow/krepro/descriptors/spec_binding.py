"""Upstream's evidence that a kernel's metadata is the spec which its builder was given.

A pack declares which fields are bound, in its `specialization_contract`. Each kernel's provenance
holds what was read from the spec, in its `effective_spec`.
"""

from collections.abc import Sequence
from dataclasses import asdict

from krepro.common import Json
from krepro.common.digests import digest_of
from krepro.descriptors.metadata import Metadata
from krepro.model.lock import BuiltObject


def bindings(
    metadata: Metadata, objects: Sequence[BuiltObject], *, binds_null: bool
) -> dict[str, str]:
    """The spec's field for each field of the metadata that upstream's packer could read there."""
    values = [(built.spec, metadata.of(built)) for built in objects]
    bound = {}
    for name in metadata.types:
        source = metadata.source_of(name)
        if source is None or not any(source in spec for spec, _ in values):
            continue
        vocabulary = metadata.vocabulary(name)
        readings = [(spec.get(source), its_metadata[name]) for spec, its_metadata in values]
        if all(
            binds_null if value is None else _as_upstream_reads(value, vocabulary) == shipped
            for value, shipped in readings
        ):
            bound[name] = source
    return bound


def _as_upstream_reads(value: object, vocabulary: Json) -> object:
    return vocabulary.get(value, value) if isinstance(value, str) else value


def consumer(engine_id: str, schema_id: str, metadata: Metadata, bound: dict[str, str]) -> Json:
    return {
        "engine_id": engine_id,
        "kmd_id": schema_id,
        "metadata_fields": list(bound),
        "matcher_only_fields": [name for name in metadata.types if name not in bound],
        "bindings": {name: {"field": source} for name, source in bound.items()},
        "vocabulary": {
            name: metadata.vocabulary(name) for name in bound if metadata.vocabulary(name)
        },
    }


class Evidence:
    """Makes the `effective_spec` of each kernel of one packed KDP."""

    def __init__(self, engine: Json, schema: Json, pack: Json, declared: Json) -> None:
        head = {key: value for key, value in pack.items() if key != "kernelDescriptors"}
        self._bindings = declared["bindings"]
        self._types = {
            each["name"]: each["type"]
            for each in schema["fields"]
            if each["name"] in self._bindings
        }
        self._request = digest_of(
            {"bindings": self._bindings, "vocabulary": declared["vocabulary"], "types": self._types}
        )
        self._documents = {
            "engine_id": engine["id"],
            "engine_digest": digest_of(engine),
            "kmd_id": schema["id"],
            "kmd_digest": digest_of(schema),
            "kdp_id": pack["id"],
            "kdp_digest": digest_of(head),
            "declaration_digest": digest_of(declared),
        }

    def effective_spec(self, ukd: Json, provenance: Json, built: BuiltObject) -> Json:
        assert built.definitions is not None
        producer = asdict(built.definitions)
        (arch,) = ukd["arch"]
        values = {}
        accessors = {}
        for name, kind in self._types.items():
            value = ukd["metadata"][name]
            values[name] = float(value) if kind == "float" else value
            accessors[name] = self._bindings[name] | {"owner": producer["spec"]}
        of_the_kernel = {
            "ukd_id": ukd["id"],
            "metadata_digest": digest_of(ukd["metadata"]),
            "effective_arch": arch,
        }
        return {
            "schema_version": 1,
            "authored_digest": digest_of(
                {key: provenance[key] for key in ("source", "builder", "spec")}
            ),
            "observations": {
                "producer": producer,
                "requests": {self._request: {"values": values, "accessors": accessors}},
                "arch": arch,
                "compile_target": provenance["compile_target"],
                "symbol": ukd["kernel_source"]["symbol"],
                "code_object_sha256": built.sha256,
            },
            "consumers": [self._documents | of_the_kernel],
            "descriptor_digest": digest_of(ukd | {"provenance": provenance}),
        }
