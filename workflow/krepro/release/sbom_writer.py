"""Write a shard's SBOM with the CycloneDX library, and validate it against CycloneDX's schema.

The library's `Bom` and the schema's `uniqueItems` both compare each component with all the others.
So the components are serialised one by one, and are validated a few at a time.
"""

import functools
import json
import uuid
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from cyclonedx.contrib.license.factories import LicenseFactory
from cyclonedx.model import HashAlgorithm, HashType, Property
from cyclonedx.model.bom import Bom, BomMetaData
from cyclonedx.model.component import Component, ComponentType
from cyclonedx.model.tool import ToolRepository
from cyclonedx.output.json import JsonV1Dot6
from cyclonedx.schema import SchemaVersion
from cyclonedx.schema.schema import SchemaVersion1Dot6
from cyclonedx.validation.json import JsonStrictValidator

from krepro import __version__
from krepro.common import Json
from krepro.common.digests import digest_of
from krepro.errors import KreproError
from krepro.formats import json_text
from krepro.release import layout
from krepro.release.inventory import Item
from krepro.release.sbom_reader import CHECK_PREFIX, ENTRY

_BATCH = 25  # components
_Pair = tuple[str, str]


def write(arch: str, commit: str, time: int, tarball_sha256: str, items: Sequence[Item]) -> bytes:
    """Return the SBOM of a tarball. It depends on nothing but the arguments and krepro's version."""
    components = [_component(item) for item in items]
    # Objects share their sources, so each source's digest is stated only once.
    sources = {pair for item in items for pair in item.sources.items()}
    metadata = BomMetaData(
        timestamp=datetime.fromtimestamp(time, UTC),
        component=Component(
            type=ComponentType.LIBRARY,
            name=layout.tarball_name(arch),
            bom_ref=layout.tarball_name(arch),
            version=commit,
            hashes=[HashType(alg=HashAlgorithm.SHA_256, content=tarball_sha256)],
        ),
        tools=ToolRepository(
            components=[
                Component(type=ComponentType.APPLICATION, name="krepro", version=__version__)
            ]
        ),
        properties=[
            Property(name="krepro:source-digest", value=f"{digest} {path}")
            for path, digest in sources
        ],
    )
    content_digest = digest_of([__version__, commit, tarball_sha256, components])
    serial_number = uuid.uuid5(uuid.NAMESPACE_URL, f"urn:krepro:sbom:{content_digest}")
    head = json.loads(
        JsonV1Dot6(Bom(serial_number=serial_number, metadata=metadata)).output_as_string()
    )
    del head["dependencies"]  # The library would state that the tarball depends on nothing.
    document = dict(sorted(head.items())) | {"components": components}
    validate(document, layout.sbom_name(arch))
    return json_text.outline(document, depth=2)


def validate(document: Json, where: str) -> None:
    """Raise KreproError unless an SBOM follows the schema, and its components are distinct."""
    components = document["components"]
    if len({component["bom-ref"] for component in components}) < len(components):
        raise KreproError(f"{where}: lists an object twice; report this as a bug of krepro")
    for part in _parts_to_validate(document):
        if error := _validator().validate_str(json.dumps(part)):
            raise KreproError(
                f"{where}: would not follow CycloneDX's schema: {error.data.message[:200]}; "
                "report this as a bug of krepro"
            )


def _parts_to_validate(document: Json) -> Iterator[Json]:
    """Yield small SBOMs that are all valid only if the whole one is.

    The schema judges each property, and each list of licences, on its own. So one that an earlier
    component has is not validated again.
    """
    yield document | {"components": []}
    head = {key: document[key] for key in ("bomFormat", "specVersion")}
    components = document["components"]
    seen: set[str] = set()

    def is_new(value: object) -> bool:
        count = len(seen)
        seen.add(repr(value))
        return len(seen) > count

    for start in range(0, len(components), _BATCH):
        batch = [dict(component) for component in components[start : start + _BATCH]]
        for component in batch:
            component["properties"] = list(filter(is_new, component["properties"]))
            if not is_new(component["licenses"]):
                del component["licenses"]
        yield head | {"components": batch}


@functools.cache
def _validator() -> JsonStrictValidator:
    return JsonStrictValidator(SchemaVersion.V1_6)


def _component(item: Item) -> Json:
    folder, _, file = item.path.rpartition("/")
    component = Component(
        type=ComponentType.LIBRARY,
        bom_ref=item.path,
        group=folder,
        name=file,
        hashes=[HashType(alg=HashAlgorithm.SHA_256, content=item.sha256)],
    )
    properties = [_property(pair) for pair in _properties(item)]
    return _as_json(component) | {"licenses": _licenses(item.license), "properties": properties}


def _properties(item: Item) -> Iterator[_Pair]:
    yield "krepro:origin", item.origin.value
    if item.supplier:
        yield "krepro:supplier", item.supplier
    yield "krepro:target", item.target
    for compiler in item.compilers:
        yield "krepro:compiler", compiler
    for path in item.sources:
        yield "krepro:source", path
    for check, result in item.results.items():
        yield CHECK_PREFIX + check, result.value
    for entry in item.entries:
        yield ENTRY, entry


@functools.lru_cache(maxsize=4096)
def _property(pair: _Pair) -> Json:
    name, value = pair
    return _as_json(Property(name=name, value=value))


@functools.cache
def _licenses(text: str) -> Any:
    """Return a licence as an SPDX identifier or expression if it is one, and otherwise as a name."""
    holder = Component(name="any", licenses=[LicenseFactory().make_from_string(text)])
    return _as_json(holder)["licenses"]


def _as_json(model: Any) -> Json:
    document: Json = json.loads(model.as_json(view_=SchemaVersion1Dot6))
    return dict(sorted(document.items()))
