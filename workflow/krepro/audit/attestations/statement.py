"""Build an in-toto statement with SLSA v1 provenance, using in-toto's own classes."""

import json
from collections.abc import Mapping, Sequence

from krepro.common import Json

VERSION = 1
BUILD_TYPE = "urn:krepro:shard:v"
_PREDICATE_TYPE = "https://slsa.dev/provenance/v1"


def build_statement(
    *,
    arch: str,
    commit: str,
    folders: Sequence[str],
    files: Mapping[str, str],
    sources: Mapping[str, str],
    krepro_version: str,
) -> Json:
    """Return the statement of one shard as a JSON document.

    `files` maps the shard's files to their SHA-256. `sources` does the same for the files that
    the shard was built from.
    """
    from google.protobuf import json_format
    from in_toto_attestation.predicates.provenance.v1.provenance_pb2 import Provenance
    from in_toto_attestation.v1.resource_descriptor import ResourceDescriptor
    from in_toto_attestation.v1.statement import Statement

    dependencies: list[Json] = [{"name": "workspace", "digest": {"gitCommit": commit}}]
    for path, digest in sources.items():
        dependencies.append({"name": path, "digest": {"sha256": digest}})
    provenance = {
        "buildDefinition": {
            "buildType": f"{BUILD_TYPE}{VERSION}",
            "externalParameters": {"commit": commit, "arch": arch, "folders": list(folders)},
            "resolvedDependencies": dependencies,
        },
        "runDetails": {
            "builder": {"id": "urn:krepro:builder", "version": {"krepro": krepro_version}}
        },
    }
    predicate = json_format.MessageToDict(json_format.ParseDict(provenance, Provenance()))
    subjects = [
        ResourceDescriptor(name=name, digest={"sha256": digest}).pb
        for name, digest in files.items()
    ]
    statement = Statement(subjects, _PREDICATE_TYPE, predicate)
    if subjects:
        statement.validate()
    # Protocol buffers keep a mapping's keys in no fixed order, and leave an empty list out.
    document: Json = json.loads(json.dumps(json_format.MessageToDict(statement.pb), sort_keys=True))
    document.setdefault("subject", [])
    return document
