"""Reads the keys of `op.yaml` that say how an op ships: `engine`, `descriptors` and `archive`.

None of these keys changes an object.
"""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from krepro.common import Json
from krepro.errors import FormatError
from krepro.formats.paths import stays_inside
from krepro.formats.yaml_text import Node
from krepro.model import authored
from krepro.model.authored import Authored
from krepro.model.op_files import OpFiles
from krepro.model.params import Params
from krepro.producers.declaration import Producer

_DESCRIPTOR_KINDS = ("ued", "kmd", "umd", "udd", "uhd", "kdp", "ukd")
_SCORER_LABELS = {"id", "name"}


@dataclass(frozen=True)
class Engine:
    """The settings of the engine that an op's derived descriptors declare to hipDNN."""

    name: str
    symbols: str  # the prefix of the native symbols that the provider registers
    knobs: tuple[str, ...]  # the fields that hipDNN's users may tune
    defaults: Json  # the default values of metadata fields
    sdk_version: str | None


@dataclass(frozen=True)
class FieldRule:
    """A rule under `descriptors.fields`, which changes, adds or drops one field of the metadata."""

    place: str
    is_dropped: bool = False
    source: str | None = None  # the spec's field, if it has another name
    constant: Any = None  # the value of a field that no spec has
    type: str | None = None
    translations: Json = field(default_factory=dict)  # by the spec's value, written as a YAML key


@dataclass(frozen=True)
class Derived:
    """The settings of an op whose descriptors krepro derives from its objects."""

    folder: str  # the descriptors' folder in a shard
    heuristics: str  # `portable`, `a` or `b`
    fields: Mapping[str, FieldRule]
    keys: Mapping[str, Json]  # the keys that replace derived ones, by kind of descriptor
    files: Mapping[str, bytes]  # the op's extra files to ship, by path relative to `folder`


@dataclass(frozen=True)
class OwnArchive:
    """The settings of an op that ships in its own archive, keyed by path and with no descriptors."""

    name: str
    group: str
    prefix: str  # the start of each entry's key
    install_to: str | None  # a folder under `arch_content` to install to, instead of the shard


# An op ships in one of these three forms.
Form = Derived | Authored | OwnArchive


def read_engine(values: Json, stem: str) -> Engine:
    """Read the keys under `engine`. `stem` is the `<producer>_<op>` in the default names."""
    return Engine(
        name=values.get("name", f"hipkernel:{stem}"),
        symbols=values.get("symbols", f"hipkernel.{stem}"),
        knobs=tuple(dict.fromkeys(values.get("knobs", ()))),
        defaults=values.get("defaults", {}),
        sdk_version=values.get("sdk_version"),
    )


def read_form(op: Node, name: str, producer: Producer, params: Params, files: OpFiles) -> Form:
    """Return the form in which the op called `name` ships, from its `archive` and `descriptors`."""
    settings: dict[str, Node] = op.get("descriptors", {})
    if "archive" in op.value:
        _refuse_beside("archive", op.value, ("descriptors", "engine"))
        return _read_own_archive(op["archive"], params)
    if "authored" in settings:
        other_keys = settings.keys() - {"authored"}
        _refuse_beside("descriptors.authored", op.value | settings, ("engine", *other_keys))
        return _read_authored(settings["authored"], files)
    return _read_derived(settings, f"{producer.shard_folder}/{name}", params, files)


def _read_derived(
    settings: dict[str, Node], default_folder: str, params: Params, files: OpFiles
) -> Derived:
    _refuse_derived_keys(settings)
    folder = _read_shard_path(settings["folder"]) if "folder" in settings else default_folder
    extra_files = {}
    if "files" in settings:
        for node in settings["files"].value:
            _, content = files.read(node)
            extra_files[_read_shard_path(node)] = content
    fields = settings["fields"].value if "fields" in settings else {}
    keys = {kind: settings[kind].plain() for kind in _DESCRIPTOR_KINDS if kind in settings}
    heuristics = settings["heuristics"].value if "heuristics" in settings else params.heuristics
    if heuristics == "auto":
        heuristics = params.provider.dialect
        # An id and a name only label the native scorer, for the providers that get one. Any other
        # key describes a scorer of the user's own, and stays, so that packing refuses to lose it.
        if heuristics == "portable" and keys.get("uhd", {}).keys() <= _SCORER_LABELS:
            keys.pop("uhd", None)
    return Derived(
        folder=folder,
        heuristics=heuristics,
        fields={key: _read_field_rule(key, node) for key, node in fields.items()},
        keys=keys,
        files=extra_files,
    )


def _refuse_derived_keys(settings: dict[str, Node]) -> None:
    """Raise FormatError for a descriptor key that only the objects can decide."""
    if "kmd" in settings and "fields" in settings["kmd"].value:
        raise settings["kmd"].error("kmd.fields follows from the objects; use descriptors.fields")
    packs = settings["kdp"].value if "kdp" in settings else {}
    for pack in packs.values():
        if keys := pack.value.keys() & {"arch", "kernelDescriptors"}:
            raise pack.error(f"a pack's {min(keys)} follows from its target's objects; remove it")


def _refuse_beside(key: str, present: Mapping[str, Node], others: tuple[str, ...]) -> None:
    """Raise FormatError if any of the keys `others`, which conflict with `key`, is present."""
    if conflicts := present.keys() & set(others):
        conflict = min(conflicts)
        raise present[conflict].error(f"{conflict} has no meaning beside {key}; remove one")


def _read_shard_path(node: Node) -> str:
    """Return a normalized path, after checking that a shard may hold it."""
    path = posixpath.normpath(node.value)
    if not stays_inside(path) or path.split("/")[0].lower() == "kpack" or "/." in f"/{path}":
        raise node.error(f"{node.value!r} must not hold `..` or a hidden name, or start with kpack")
    return str(path)


def _read_own_archive(node: Node, params: Params) -> OwnArchive:
    values = node.plain()
    if values["name"].lower() == params.archive.lower():
        raise node["name"].error(
            "archive: the workspace's own archives have that name; choose another"
        )
    prefix = _read_shard_path(node["prefix"]) + "/" if "prefix" in values else ""
    return OwnArchive(
        values["name"], values.get("group", values["name"]), prefix, values.get("install_to")
    )


def _read_authored(node: Node, files: OpFiles) -> Authored:
    """Read the folder that `descriptors.authored` names, and raise FormatError at its first fault."""
    folder, contents = files.read_folder(node)
    root = authored.read(folder, contents)
    if not root.packs:
        raise node.error(f"{folder} holds no .kdp.json file; restore it from git")
    if fault := next(authored.find_faults(root), None):
        path, message = fault
        raise FormatError(f"{folder}/{path}: {message}; correct it")
    return root


def _read_field_rule(name: str, node: Node) -> FieldRule:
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
