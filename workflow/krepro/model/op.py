"""`op.yaml`: one operation, its targets and its instances."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass

from krepro.formats.amdgpu import TARGETS
from krepro.formats.json_text import Json
from krepro.formats.yaml_text import Node
from krepro.model import contract, instances
from krepro.model.contract import Contract
from krepro.model.instances import Instance
from krepro.model.params import Params, read_versioned, target_names
from krepro.model.record import BuiltObject
from krepro.worker.protocol import digest_of

FILE = "op.yaml"
VERSION = 1
NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")
# The keys that reach the compiler. A change to one makes every object of the op stale.
_SETTINGS = ("source", "builder", "import_path", "environment")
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


def read(path: str, params: Params, read_file: Callable[[str], bytes | None]) -> Op:
    document = read_versioned(read_file(f"{path}/{FILE}") or b"", f"{path}/{FILE}", "op", VERSION)
    values = document.plain()
    name = posixpath.basename(path)
    if not NAME.fullmatch(name):
        raise document.error("rename the op's folder, with letters, digits and `_.-` only")
    for key in ("source", "builder", "name", "instances"):
        if key not in values:
            raise document.error(f"add the key {key!r}, which a {values['producer']} op needs")

    def named_file(node: Node) -> tuple[str, bytes]:
        file = posixpath.normpath(f"{path}/{node.value}")
        content = read_file(file)
        if content is None:
            raise node.error(f"{file} does not exist; paths start at the op's folder")
        return file, content

    toolchain = params.toolchain | values.get("toolchain", {})
    elsewhere = (f"{path}/{each}/{values['source']}" for each in values.get("import_path", ()))
    may_be_in_rocke = values["producer"] == "rocke" and "rocke" in toolchain
    if not (may_be_in_rocke or any(map(read_file, elsewhere))):
        named_file(document["source"])
    if "reference" in values:
        named_file(document["reference"])
    targets = _targets(document["targets"])
    expanded = instances.expand(document, targets, named_file)
    for target in targets:
        if not any(target in instance.targets for instance in expanded):
            raise document["targets"].error(f"no row is built for {target}; remove the target")
    return Op(
        path=path,
        producer=values["producer"],
        targets=targets,
        instances=expanded,
        settings=_settings(document),
        toolchain=toolchain,
        limits=params.limits | values.get("limits", {}),
        contract=contract.read(document),
        grid_rule=values.get("grid_rule"),
        declarations_sha256=digest_of(_declarations(values)),
        reference=values.get("reference"),
        pinned=_pinned(document, expanded),
        engine=_engine(values.get("engine", {}), f"{values['producer']}_{name}"),
    )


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


def _settings(document: Node) -> Json:
    settings = {key: document[key].plain() for key in _SETTINGS if key in document.value}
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
