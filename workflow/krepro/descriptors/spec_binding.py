"""Produce upstream's evidence that a kernel's metadata is the spec which its builder was given.

A pack declares which fields are bound, in its `specialization_contract`. Each kernel's provenance
holds what was read from the spec, in its `effective_spec`.
"""

from collections.abc import Sequence
from dataclasses import asdict

from krepro.common import Json
from krepro.common.digests import digest_of
from krepro.descriptors.metadata import Metadata
from krepro.model.lock import BuiltObject


def find_bindings(
    metadata: Metadata, objects: Sequence[BuiltObject], *, binds_null: bool
) -> dict[str, str]:
    """Return the metadata fields that upstream's packer could read from the spec, with their sources.

    A field is bound only if that reading gives the shipped value for every object. `binds_null` says
    whether a null in a spec counts as agreeing.
    """
    values = [(built.spec, metadata.for_object(built)) for built in objects]
    bound = {}
    for name in metadata.types:
        source = metadata.source_of(name)
        if source is None or not any(source in spec for spec, _ in values):
            continue
        vocabulary = metadata.vocabulary(name)
        if all(
            _agrees(spec.get(source), shipped[name], vocabulary, binds_null)
            for spec, shipped in values
        ):
            bound[name] = source
    return bound


def _agrees(in_spec: object, shipped: object, vocabulary: Json, binds_null: bool) -> bool:
    """Return whether a spec's value equals the shipped one after upstream's string translation."""
    if in_spec is None:
        return binds_null
    if isinstance(in_spec, str):
        in_spec = vocabulary.get(in_spec, in_spec)
    return in_spec == shipped


def declare_consumer(
    engine_id: str, schema_id: str, metadata: Metadata, bound: dict[str, str]
) -> Json:
    """Return an engine's entry among the `consumers` of a pack's `specialization_contract`."""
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
    """Creates the `effective_spec` of each kernel of one packed KDP."""

    def __init__(self, engine: Json, schema: Json, pack: Json, declared: Json) -> None:
        head = {key: value for key, value in pack.items() if key != "kernelDescriptors"}
        self._bindings = declared["bindings"]
        self._types = {
            field["name"]: field["type"]
            for field in schema["fields"]
            if field["name"] in self._bindings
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
        """Return the record of what was read from one kernel's spec, with the digests that bind it."""
        assert built.definitions is not None
        producer = asdict(built.definitions)
        (arch,) = ukd["arch"]
        values = {}
        accessors = {}
        for name, kind in self._types.items():
            value = ukd["metadata"][name]
            values[name] = float(value) if kind == "float" else value
            accessors[name] = self._bindings[name] | {"owner": producer["spec"]}
        kernel_facts = {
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
            "consumers": [self._documents | kernel_facts],
            "descriptor_digest": digest_of(ukd | {"provenance": provenance}),
        }
