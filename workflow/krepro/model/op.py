"""`op.yaml`: one operation, its targets and its instances."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass

from krepro.common import Json
from krepro.common.digests import digest_of
from krepro.formats.amdgpu import TARGETS
from krepro.formats.text import decode
from krepro.formats.yaml_text import Node
from krepro.model import contract, instances
from krepro.model.contract import Contract
from krepro.model.instances import Instance
from krepro.model.lock import BuiltObject
from krepro.model.params import Params, read_versioned, target_names

FILE = "op.yaml"
VERSION = 1
NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")
_CREDIT = ("origin", "license")
# The keys that each producer's lock records. A change to one makes every object of the op stale.
_SETTINGS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("flydsl", "rocke"), ("source", "builder", "import_path", "environment")),
    **dict.fromkeys(("hip", "assembly"), ("source", "include_path", "options")),
    "prebuilt": _CREDIT,
}
_REQUIRED: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("flydsl", "rocke"), ("source", "builder", "name", "instances")),
    **dict.fromkeys(("hip", "assembly"), ("source",)),
    "prebuilt": _CREDIT,
}
# The keys that reach only the manifest and the check of each object.
_DECLARATIONS = ("kernels", "spills", "grid_rule")
_RESERVED_VARIABLES = ("ARCH", "FLYDSL_GPU_ARCH", "ROCM_PATH", "COMPILE_ONLY")


@dataclass(frozen=True)
class Engine:
    """How descriptors present the op to hipDNN."""

    name: str
    symbols: str  # the prefix of the native symbols that the provider registers
    knobs: tuple[str, ...]
    defaults: Json
    sdk_version: str | None


@dataclass(frozen=True)
class Pin:
    """A stored object to keep, because its compile does not always give the same bytes."""

    sha256: str
    reason: str
    place: str


@dataclass(frozen=True)
class Op:
    path: str  # of its folder, from the workspace's root
    producer: str
    targets: tuple[str, ...]
    instances: tuple[Instance, ...]
    settings: Json
    toolchain: Json
    limits: Json
    contract: Contract
    grid_rule: str | None
    declarations_sha256: str
    engine: Engine
    reference: str | None
    pinned: dict[tuple[str, str], Pin]  # by target and name
    notice: str | None  # for a third party's kernels
    other_files: tuple[str, ...]  # those that op.yaml names

    @property
    def has_source(self) -> bool:
        return self.producer != "prebuilt"

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def file(self) -> str:
        return f"{self.path}/{FILE}"

    def is_pinned(self, target: str, built: BuiltObject) -> bool:
        pin = self.pinned.get((target, built.name))
        return pin is not None and pin.sha256 == built.sha256

    def instances_for(self, target: str) -> list[Instance]:
        chosen = (instance for instance in self.instances if target in instance.targets)
        return sorted(chosen, key=lambda instance: instance.name)


def read(
    path: str, params: Params, read_file: Callable[[str], bytes | None], *, with_rows: bool = True
) -> Op:
    """A rebuild takes its rows from the lock, so that stricter rules never bar an old commit."""
    document = read_versioned(read_file(f"{path}/{FILE}") or b"", f"{path}/{FILE}", "op", VERSION)
    values, name = document.plain(), posixpath.basename(path)
    producer, other_files = values["producer"], []
    if not NAME.fullmatch(name):
        raise document.error("rename the op's folder, with letters, digits and `_.-` only")
    _require_fitting_keys(document, producer)
    targets = _targets(document["targets"])

    def named_file(node: Node) -> tuple[str, bytes]:
        file = posixpath.normpath(f"{path}/{node.value}")
        content = read_file(file)
        if content is None:
            raise node.error(f"{file} does not exist; paths start at the op's folder")
        _refuse_in_a_target(node, path, targets)
        other_files.append(file)
        return file, content

    toolchain = params.toolchain | values.get("toolchain", {})
    expanded: tuple[Instance, ...] = ()
    if with_rows and "source" in values:
        import_path = values.get("import_path", ())
        elsewhere = (f"{path}/{each}/{values['source']}" for each in import_path)
        may_be_in_rocke = producer == "rocke" and "rocke" in toolchain
        if not (may_be_in_rocke or any(map(read_file, elsewhere))):
            named_file(document["source"])
        if "reference" in values:
            named_file(document["reference"])
        expanded = instances.expand(document, targets, named_file)
    notice = _notice(document, named_file)
    return Op(
        path=path,
        producer=producer,
        targets=targets,
        instances=expanded,
        settings=_settings(document, producer),
        toolchain=toolchain,
        limits=params.limits | values.get("limits", {}),
        contract=contract.read(document),
        grid_rule=values.get("grid_rule"),
        declarations_sha256=digest_of(_declarations(values)),
        reference=values.get("reference"),
        pinned=_pinned(document, expanded) if with_rows else {},
        engine=_engine(values.get("engine", {}), f"{producer}_{name}"),
        notice=notice,
        other_files=tuple(other_files),
    )


def _require_fitting_keys(document: Node, producer: str) -> None:
    for key in _REQUIRED[producer]:
        if key not in document.value:
            raise document.error(f"add the key {key!r}, which a {producer} op needs")
    foreign = {key for keys in _SETTINGS.values() for key in keys} - {
        *_SETTINGS[producer],
        *_CREDIT,
    }
    if producer == "prebuilt":
        foreign |= {"name", "instances", "defaults", "reference", "pinned", *_DECLARATIONS}
    for key in sorted(foreign & document.value.keys()):
        raise document[key].error(f"{key} has no meaning for a {producer} op; remove it")


def _refuse_in_a_target(node: Node, op_path: str, targets: tuple[str, ...]) -> None:
    file = posixpath.normpath(f"{op_path}/{node.value}")
    for target in targets:
        if file.startswith(f"{op_path}/{target}/"):
            raise node.error(
                f"{file} lies in a target's folder, which holds only what krepro writes; "
                "move it out"
            )


def _notice(document: Node, named_file: Callable[[Node], tuple[str, bytes]]) -> str | None:
    lines = [
        f"{key.capitalize()}: {document[key].value}" for key in _CREDIT if key in document.value
    ]
    if "notice" in document.value:
        lines += ["", decode(named_file(document["notice"])[1]).strip()]
    return "\n".join(lines).lstrip() + "\n" if lines else None


def _targets(node: Node) -> tuple[str, ...]:
    names = target_names(node)
    if not names:
        raise node.error("targets is empty; name at least one, such as gfx942")
    served: dict[str, str] = {}
    for name in names:
        for arch in TARGETS[name].members:
            if arch in served:
                raise node.error(f"targets: {served[arch]} and {name} overlap on {arch}; keep one")
            served[arch] = name
    return names


def _pinned(document: Node, expanded: tuple[Instance, ...]) -> dict[tuple[str, str], Pin]:
    pinned = {}
    for node in document["pinned"].value if "pinned" in document.value else ():
        values = node.plain()
        target, name = key = values["target"].lower(), values["name"]
        known = [instance.name for instance in expanded if target in instance.targets]
        if name not in known or key in pinned:
            raise node.error(
                f"pinned: {name!r} is pinned twice, or is not built for {target}; remove it"
            )
        pinned[key] = Pin(values["sha256"].lower(), values["reason"], node.place)
    return pinned


def _settings(document: Node, producer: str) -> Json:
    settings = {key: document[key].plain() for key in _SETTINGS[producer] if key in document.value}
    for variable, value in settings.get("environment", {}).items():
        if variable in _RESERVED_VARIABLES or not variable.isidentifier():
            raise document["environment"][variable].error(f"an op cannot set {variable}; remove it")
        settings["environment"][variable] = str(int(value) if type(value) is bool else value)
    return {key: value for key, value in settings.items() if value}


def _declarations(values: Json) -> list[object]:
    declared = {key: values[key] for key in _DECLARATIONS if key in values}
    # The order of arguments matters, and digests sort a mapping's keys.
    order = [list(kernel.get("arguments", ())) for kernel in values.get("kernels", ())]
    return [declared, order]


def _engine(values: Json, stem: str) -> Engine:
    return Engine(
        name=values.get("name", f"hipkernel:{stem}"),
        symbols=values.get("symbols", f"hipkernel.{stem}"),
        knobs=tuple(dict.fromkeys(values.get("knobs", ()))),
        defaults=values.get("defaults", {}),
        sdk_version=values.get("sdk_version"),
    )
