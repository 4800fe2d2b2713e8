"""How an op ships: the keys `engine`, `descriptors`, `archive` and `features` of its `op.yaml`.

None of them changes an object.
"""

import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from krepro.common import Json
from krepro.errors import FormatError
from krepro.formats.paths import stays_inside
from krepro.formats.yaml_text import Node
from krepro.model import authored
from krepro.model.authored import Authored
from krepro.model.params import Params
from krepro.producers.declaration import Producer

_KINDS = ("ued", "kmd", "umd", "udd", "uhd", "kdp", "ukd")


@dataclass(frozen=True)
class Engine:
    """How descriptors present the op to hipDNN."""

    name: str
    symbols: str  # the prefix of the native symbols that the provider registers
    knobs: tuple[str, ...]  # the fields that hipDNN's users may tune
    defaults: Json
    sdk_version: str | None


@dataclass(frozen=True)
class FieldRule:
    """How one field of the metadata differs from the spec's."""

    place: str
    is_dropped: bool = False
    source: str | None = None  # the spec's field, if it has another name
    constant: Any = None  # of a field that no spec has
    type: str | None = None
    translations: Json = field(default_factory=dict)  # by the value, spelt as a key


@dataclass(frozen=True)
class Derived:
    """Descriptors that krepro derives from the objects."""

    folder: str  # in a shard
    heuristics: str
    fields: Mapping[str, FieldRule]
    keys: Mapping[str, Json]  # by kind: what is set in place of the derived
    files: Mapping[str, bytes]  # the op's own, from `folder`


@dataclass(frozen=True)
class OwnArchive:
    """An archive of the op's own, keyed by each object's path. No descriptor names it."""

    name: str
    group: str
    prefix: str  # of each key
    install_to: str | None  # a folder of `arch_content`, in place of the shard


Form = Derived | Authored | OwnArchive


def read_engine(values: Json, stem: str) -> Engine:
    return Engine(
        name=values.get("name", f"hipkernel:{stem}"),
        symbols=values.get("symbols", f"hipkernel.{stem}"),
        knobs=tuple(dict.fromkeys(values.get("knobs", ()))),
        defaults=values.get("defaults", {}),
        sdk_version=values.get("sdk_version"),
    )


def read_form(
    op: Node,
    name: str,
    producer: Producer,
    params: Params,
    read_file: Callable[[Node], tuple[str, bytes]],
    read_folder: Callable[[Node], tuple[str, dict[str, bytes]]],
) -> Form:
    settings: dict[str, Node] = op.get("descriptors", {})
    if "archive" in op.value:
        _refuse_beside("archive", op.value, ("descriptors", "engine"))
        return _own_archive(op["archive"], params)
    if "authored" in settings:
        _refuse_beside(
            "descriptors.authored",
            op.value | settings,
            ("engine", *(settings.keys() - {"authored"})),
        )
        return _authored(settings["authored"], read_folder)

    _refuse_derived_keys(settings)
    folder = f"{producer.shard_folder}/{name}"
    if "folder" in settings:
        folder = _path_in_a_shard(settings["folder"])
    files = {}
    for node in settings["files"].value if "files" in settings else ():
        files[_path_in_a_shard(node)] = read_file(node)[1]
    fields = settings["fields"].value if "fields" in settings else {}
    return Derived(
        folder=folder,
        heuristics=settings["heuristics"].value if "heuristics" in settings else params.heuristics,
        fields={key: _field_rule(key, node) for key, node in fields.items()},
        keys={kind: settings[kind].plain() for kind in _KINDS if kind in settings},
        files=files,
    )


def _refuse_derived_keys(settings: dict[str, Node]) -> None:
    if "kmd" in settings and "fields" in settings["kmd"].value:
        raise settings["kmd"].error("kmd.fields follows from the objects; use descriptors.fields")
    for pack in settings["kdp"].value.values() if "kdp" in settings else ():
        if keys := pack.value.keys() & {"arch", "kernelDescriptors"}:
            raise pack.error(f"a pack's {min(keys)} follows from its target's objects; remove it")


def _refuse_beside(key: str, present: Mapping[str, Node], others: tuple[str, ...]) -> None:
    if unfit := present.keys() & set(others):
        raise present[min(unfit)].error(f"{min(unfit)} has no meaning beside {key}; remove one")


def _path_in_a_shard(node: Node) -> str:
    path = posixpath.normpath(node.value)
    if not stays_inside(path) or path.split("/")[0].lower() == "kpack" or "/." in f"/{path}":
        raise node.error(f"{node.value!r} must not hold `..` or a hidden name, or start with kpack")
    return str(path)


def _own_archive(node: Node, params: Params) -> OwnArchive:
    values = node.plain()
    if values["name"].lower() == params.archive.lower():
        raise node["name"].error(
            "archive: the workspace's own archives have that name; choose another"
        )
    prefix = _path_in_a_shard(node["prefix"]) + "/" if "prefix" in values else ""
    return OwnArchive(
        values["name"], values.get("group", values["name"]), prefix, values.get("install_to")
    )


def _authored(node: Node, read_folder: Callable[[Node], tuple[str, dict[str, bytes]]]) -> Authored:
    found = authored.read(*read_folder(node))
    if not found.packs:
        raise node.error(f"{found.folder} holds no .kdp.json file; restore it from git")
    if fault := next(authored.faults(found), None):
        path, message = fault
        raise FormatError(f"{found.folder}/{path}: {message}; correct it")
    return found


def _field_rule(name: str, node: Node) -> FieldRule:
    if not isinstance(node.value, dict):
        if node.value != "drop":
            raise node.error(f"fields.{name} must be `drop`, or a mapping such as {{type: int}}")
        return FieldRule(node.place, is_dropped=True)
    values = node.plain()
    if "value" in values and values.keys() & {"from", "translate"}:
        raise node.error(f"fields.{name} has a fixed `value`, so remove `from` and `translate`")
    return FieldRule(
        place=node.place,
        source=values.get("from"),
        constant=values.get("value"),
        type=values.get("type"),
        translations=values.get("translate", {}),
    )
