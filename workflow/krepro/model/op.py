"""`op.yaml`: one operation, its targets and its instances."""

import functools
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Protocol

from krepro.common import Json
from krepro.common.digests import digest_of
from krepro.common.orders import Limits
from krepro.errors import FormatError, KreproError
from krepro.formats.amdgpu import TARGETS
from krepro.formats.paths import stays_inside
from krepro.formats.text import decode
from krepro.formats.yaml_text import Node
from krepro.model import attributes, contract, instances, shipping, tuning, tuning_file
from krepro.model.attributes import AttributeTable
from krepro.model.authored import Authored
from krepro.model.contract import Contract
from krepro.model.idle_settings import IdleSetting, idle_settings_in
from krepro.model.instances import Instance
from krepro.model.lock import BuiltObject, Lock
from krepro.model.old_formats import old_text_as_utf8
from krepro.model.params import Params, read_versioned, target_names
from krepro.model.shipping import Derived, Engine, Form
from krepro.model.toolchain import LibrarySetting, ToolchainSettings
from krepro.model.tuning_file import Tuning
from krepro.producers import PRODUCERS
from krepro.producers.declaration import Producer

FILE = "op.yaml"
VERSION = 1
NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")
_CREDIT = ("origin", "license")
# The keys that reach only the manifest and the check of each object.
_CONTRACT_KEYS = ("kernels", "spills", "grid_rule")
_NEED_A_SOURCE = ("name", "pinned", "skip_refused", "kept", *_CONTRACT_KEYS)
_RESERVED_VARIABLES = ("ARCH", "FLYDSL_GPU_ARCH", "ROCM_PATH", "COMPILE_ONLY")


@dataclass(frozen=True)
class Pin:
    """A stored object to keep, because its compile does not always give the same bytes."""

    sha256: str
    reason: str
    place: str


@dataclass(frozen=True)
class Op:
    """One operation: how its objects are made, which ones, and what they must be like."""

    path: str  # of its folder, from the workspace's root
    producer: Producer
    targets: tuple[str, ...]
    instances: tuple[Instance, ...]
    defaults: Json  # the fields that every row starts from; of a list, its first
    settings: Json  # its producer's own keys; a change to one makes every object stale
    toolchain: ToolchainSettings
    toolchain_keys: tuple[str, ...]  # those that it sets itself
    limits: Limits
    contract: Contract
    grid_rule: str | None
    contract_sha256: str
    engine: Engine
    form: Form
    attributes: AttributeTable
    features: frozenset[str]  # the settings of xnack and sramecc that its objects may need
    reference: str | None
    needs_no_reference: bool  # op.yaml says `reference: false`
    pins: dict[tuple[str, str], Pin]  # by target and name
    skips_refused_rows: bool
    kept: dict[str, str] | None  # each adopted object that stays: its SHA-256 by `<target>/<file>`
    tunings: dict[str, Tuning]  # by target
    ships_only_winners: bool
    origin: str | None
    notice: str | None  # for a third party's kernels
    other_files: tuple[str, ...]  # those that op.yaml names, and its tunings
    idle_settings: tuple[IdleSetting, ...]

    @property
    def knob_fields(self) -> list[str]:
        """The spec's fields behind the engine's knobs, which descriptors may call otherwise."""
        rules = self.form.fields if isinstance(self.form, Derived) else {}
        return [
            (rules[knob].source or knob) if knob in rules else knob for knob in self.engine.knobs
        ]

    @property
    def has_source(self) -> bool:
        return self.producer.has_source

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def file(self) -> str:
        return f"{self.path}/{FILE}"

    @property
    def shipped_files(self) -> list[str]:
        """Its own files that go into shards, as they are or packed."""
        if isinstance(self.form, Authored):
            return [f"{self.form.folder}/{name}" for name in self.form.files]
        if isinstance(self.form, Derived):
            return [f"{self.path}/{name}" for name in self.form.files]
        return []

    def tuning_file(self, target: str) -> str:
        return f"{self.path}/{target}{tuning_file.SUFFIX}"

    def as_shipped(self, target: str, lock: Lock) -> Mapping[str, BuiltObject]:
        """A folder's objects, with what tuning has found applied."""
        if target not in self.tunings:
            return lock.objects
        won = tuning.winners(
            self.tunings[target].timings, tuning.requests_in(lock, self.knob_fields)
        )
        return tuning.as_tuned(lock, won, keeps_losers=not self.ships_only_winners)

    def failed_candidates(self, target: str, lock: Lock) -> dict[str, str]:
        """Return the SHA-256 of each object that gave wrong results on the GPU, by its name."""
        failed = self.tunings[target].failed if target in self.tunings else {}
        return {
            name: built.sha256
            for name, built in lock.objects.items()
            if failed.get(name) == built.sha256
        }

    def is_pinned(self, target: str, built: BuiltObject) -> bool:
        pin = self.pins.get((target, built.name))
        return pin is not None and pin.sha256 == built.sha256

    def libraries(self) -> dict[str, LibrarySetting]:
        """Those of the toolchain that this op's compiles can reach."""
        reached = {}
        for library in self.producer.libraries:
            setting = self.toolchain.libraries.get(library.key)
            if library.chosen_by:
                option, value = library.chosen_by
                if self.toolchain.options.get(option) != value:
                    continue
                if setting is None:
                    raise KreproError(
                        f"params.yaml: {self.path} has {option}: {value}, so add "
                        f"toolchain.{library.key} with the library's path and sha256"
                    )
            if setting is not None:
                reached[library.key] = setting
        return reached

    def options(self) -> dict[str, str]:
        """Those of the toolchain that this op's lock records, and its adapter is given."""
        recorded = {}
        for option in self.producer.options:
            has_effect = option.only_with is None or option.only_with in self.libraries()
            if option.is_recorded and has_effect and option.key in self.toolchain.options:
                recorded[option.key] = self.toolchain.options[option.key]
        return recorded

    def architectures(self, target: str) -> tuple[str, ...]:
        """Those into whose shards a target's folder goes."""
        members = TARGETS[target].members
        if not isinstance(self.form, Authored):
            return members
        served = {
            arch for row in self.attributes.rows if target in row.targets for arch in row.arches
        }
        return tuple(arch for arch in members if arch in served)

    @property
    def awaits_attaching(self) -> bool:
        """It was given a source, but nobody has said which of its adopted objects may be replaced."""
        return self.has_source and isinstance(self.form, Authored) and self.kept is None

    def kept_in(self, target: str) -> dict[str, str]:
        """By file."""
        start = f"{target}/"
        kept = (self.kept or {}).items()
        return {path.removeprefix(start): digest for path, digest in kept if path.startswith(start)}

    def instances_for(self, target: str) -> list[Instance]:
        """Those that a regeneration builds."""
        kept = self.kept_in(target)
        chosen = (
            each for each in self.instances if target in each.targets and each.file not in kept
        )
        return sorted(chosen, key=lambda instance: instance.name)


class Files(Protocol):
    """A workspace's files, now or at a commit."""

    def read(self, path: str) -> bytes | None: ...

    def files_in(self, folder: str) -> list[str]:
        """All below it, from that folder."""


def read(
    path: str, params: Params, source: Files, *, with_rows: bool = True, is_old: bool = False
) -> Op:
    """Read the op in a folder.

    A rebuild goes without the rows and takes the lock's, so that stricter rules bar no old commit.
    For the same reason, the text files of a commit that `is_old` need not be UTF-8.
    """
    content = source.read(f"{path}/{FILE}") or b""
    document = read_versioned(
        old_text_as_utf8(content) if is_old else content, f"{path}/{FILE}", "op", VERSION
    )
    values = document.plain()
    name = posixpath.basename(path)
    if not NAME.fullmatch(name):
        raise document.error("rename the op's folder, with letters, digits and `_.-` only")
    producer = PRODUCERS[values["producer"]]
    _require_fitting_keys(document, producer)
    is_authored = "authored" in values.get("descriptors", {})
    targets = _targets(document["targets"], may_overlap=is_authored)
    toolchain = params.toolchain.overridden(values.get("toolchain", {}))
    files = _NamedFiles(path, targets, source, is_old=is_old)

    expanded: tuple[Instance, ...] = ()
    if with_rows and producer.has_source:
        elsewhere = (f"{path}/{each}/{values['source']}" for each in values.get("import_path", ()))
        if not (_may_be_in_a_library(producer, toolchain) or any(map(source.read, elsewhere))):
            files.read(document["source"])
        spec_defaults = functools.cache(lambda: _spec_defaults(path, values, source))
        expanded = instances.expand(document, targets, files.read_text, spec_defaults)
    if values.get("reference") is True:
        raise document["reference"].error("reference must name a file, or be false")
    if with_rows and values.get("reference"):
        files.read(document["reference"])
    is_as_it_shipped = is_authored and "notice" not in values
    notice = None if is_as_it_shipped else _notice(document, files)
    form = shipping.read_form(document, name, producer, params, files.read, files.read_folder)
    tunings = files.read_tunings() if isinstance(form, Derived) else {}
    table = _attributes(document, producer, targets, form, files)
    return Op(
        path=path,
        producer=producer,
        targets=targets,
        instances=tuple(_with_authored_priorities(expanded, table)) if is_authored else expanded,
        defaults=instances.default_row(document),
        settings=_settings(document, producer),
        toolchain=toolchain,
        toolchain_keys=tuple(sorted(values.get("toolchain", ()))),
        limits=replace(params.limits, **values.get("limits", {})),
        contract=contract.read(document),
        grid_rule=values.get("grid_rule"),
        contract_sha256=_contract_digest(values),
        reference=values.get("reference") or None,
        needs_no_reference=values.get("reference") is False,
        pins=_pins(document, expanded) if with_rows else {},
        skips_refused_rows=values.get("skip_refused", False),
        kept=_kept(document, targets),
        form=form,
        attributes=table,
        features=frozenset(values.get("features", ())),
        engine=shipping.read_engine(values.get("engine", {}), f"{producer.name}_{name}"),
        tunings=tunings,
        ships_only_winners=values.get("ship") == "winners",
        origin=values.get("origin"),
        notice=notice,
        other_files=tuple(files.paths),
        idle_settings=tuple(idle_settings_in(document, producer, toolchain, expanded, table)),
    )


class _NamedFiles:
    """Reads the files that op.yaml names, and remembers which those were."""

    def __init__(
        self, op_path: str, targets: tuple[str, ...], source: Files, *, is_old: bool
    ) -> None:
        self._is_old = is_old
        self._op_path = op_path
        self._targets = targets
        self._target_folders = tuple(f"{op_path}/{target}/" for target in targets)
        self._source = source
        self.paths: list[str] = []

    def read(self, node: Node) -> tuple[str, bytes]:
        path = posixpath.normpath(f"{self._op_path}/{node.value}")
        content = self._source.read(path)
        if content is None:
            raise node.error(
                f"{path} does not exist, or is no file; paths start at the op's folder"
            )
        if path.startswith(self._target_folders):
            raise node.error(
                f"{path} lies in a target's folder, which holds only what krepro writes; move it out"
            )
        self.paths.append(path)
        return path, content

    def read_text(self, node: Node) -> tuple[str, bytes]:
        path, content = self.read(node)
        return path, old_text_as_utf8(content) if self._is_old else content

    def read_tunings(self) -> dict[str, Tuning]:
        tunings = {}
        for target in self._targets:
            path = f"{self._op_path}/{target}{tuning_file.SUFFIX}"
            if (content := self._source.read(path)) is not None:
                tunings[target] = tuning_file.read(content, path)
                self.paths.append(path)
        return tunings

    def read_folder(self, node: Node) -> tuple[str, dict[str, bytes]]:
        """Without hidden files, which upstream's packer skips too."""
        folder = posixpath.normpath(f"{self._op_path}/{node.value}")
        files = {}
        for name in self._source.files_in(folder):
            if "/." not in f"/{name}":
                _, files[name] = self.read(replace(node, value=f"{node.value}/{name}"))
        return folder, files


def _attributes(
    document: Node, producer: Producer, targets: tuple[str, ...], form: Form, files: _NamedFiles
) -> AttributeTable:
    rows = {"instances", "defaults"} & document.value.keys()
    if isinstance(form, Authored):
        if rows and not producer.has_source:
            raise document[min(rows)].error(
                f"{min(rows)} has no meaning beside descriptors.authored; remove it"
            )
        table = attributes.from_descriptors(form, targets)
        for row in table.rows:
            if not row.targets:
                raise FormatError(
                    f"{row.place}: no target of the op serves all that {row.path} is listed for: "
                    f"{', '.join(sorted(row.arches))}; correct its `arch`"
                )
        if unserved := set(targets).difference(*(row.targets for row in table.rows)):
            raise document["targets"].error(
                f"no pack in {form.folder} has a kernel for {min(unserved)}; "
                "restore it from git, or remove the target"
            )
        return table
    if producer.has_source or not rows:
        return AttributeTable()
    if "instances" not in rows:
        raise document["defaults"].error("defaults has no meaning without instances; remove it")
    rules = form.fields if isinstance(form, Derived) else {}
    text_fields = [rule.source or name for name, rule in rules.items() if rule.type == "string"]
    return attributes.from_rows(document, targets, files.read_text, text_fields)


def _with_authored_priorities(
    expanded: tuple[Instance, ...], table: AttributeTable
) -> Iterator[Instance]:
    for instance in expanded:
        for target in instance.targets:
            authored = table.of(target, instance.file)
            yield replace(
                instance, targets=(target,), priority=authored.priority if authored else 0
            )


def _may_be_in_a_library(producer: Producer, toolchain: ToolchainSettings) -> bool:
    return any(
        each.holds_sources and each.key in toolchain.libraries for each in producer.libraries
    )


def _require_fitting_keys(document: Node, producer: Producer) -> None:
    for key in producer.required_keys:
        if key not in document.value:
            raise document.error(f"add the key {key!r}, which a {producer.name} op needs")
    foreign = {
        key for other in PRODUCERS.values() for key in other.keys if key not in producer.keys
    }
    if not producer.has_source:
        foreign.update(_NEED_A_SOURCE)
    elif "authored" not in document.get("descriptors", {}):
        foreign.update(("built_with", "kept"))
    if unfit := foreign & document.value.keys():
        key = min(unfit)
        raise document[key].error(f"{key} has no meaning for a {producer.name} op; remove it")


def _notice(document: Node, files: _NamedFiles) -> str | None:
    lines = []
    for key in _CREDIT:
        if key in document.value:
            lines.append(f"{key.capitalize()}: {document[key].value}")
    if "notice" in document.value:
        path, content = files.read_text(document["notice"])
        lines += ["", decode(content, path).strip()]
    if not lines:
        return None
    return "\n".join(lines).lstrip() + "\n"


def _targets(node: Node, *, may_overlap: bool) -> tuple[str, ...]:
    names = target_names(node)
    if not names:
        raise node.error("targets is empty; name at least one, such as gfx942")
    if may_overlap:  # the descriptors say which object serves what
        return tuple(dict.fromkeys(names))
    served: dict[str, str] = {}
    for name in names:
        for arch in TARGETS[name].members:
            if arch in served:
                raise node.error(f"targets: {served[arch]} and {name} overlap on {arch}; keep one")
            served[arch] = name
    return names


def _spec_defaults(path: str, values: Json, source: Files) -> Json:
    from krepro.model.spec_defaults import SpecDefaults

    folders = [path, *(f"{path}/{each}" for each in values.get("import_path", ()))]
    return SpecDefaults(source.read, folders).of(values["source"], values.get("builder", ""))


def _kept(document: Node, targets: tuple[str, ...]) -> dict[str, str] | None:
    for path, node in document.get("kept", {}).items():
        if not (stays_inside(path) and path.startswith(tuple(f"{target}/" for target in targets))):
            raise node.error(f"kept: {path} lies in none of the op's targets; remove it")
    return document["kept"].plain() if "kept" in document.value else None


def _pins(document: Node, expanded: tuple[Instance, ...]) -> dict[tuple[str, str], Pin]:
    pins = {}
    for node in document.get("pinned", ()):
        values = node.plain()
        name = values["name"]
        target = values["target"].lower()
        is_built = any(each.name == name and target in each.targets for each in expanded)
        if not is_built or (target, name) in pins:
            raise node.error(
                f"pinned: {name!r} is pinned twice, or is not built for {target}; remove it"
            )
        pins[target, name] = Pin(values["sha256"].lower(), values["reason"], node.place)
    return pins


def _settings(document: Node, producer: Producer) -> Json:
    """With no source, what op.yaml claims is all that says where its objects come from."""
    settings = {}
    for key in (*(producer.keys if producer.has_source else _CREDIT), "built_with"):
        value = document[key].plain() if key in document.value else None
        if value not in (None, "", [], {}):
            settings[key] = value
    for variable, value in settings.get("environment", {}).items():
        if variable in _RESERVED_VARIABLES or not variable.isidentifier():
            raise document["environment"][variable].error(f"an op cannot set {variable}; remove it")
        settings["environment"][variable] = str(int(value) if type(value) is bool else value)
    return settings


def _contract_digest(values: Json) -> str:
    declared = {key: values[key] for key in _CONTRACT_KEYS if key in values}
    # The order of arguments matters, and digests sort a mapping's keys.
    order = [list(kernel.get("arguments", ())) for kernel in values.get("kernels", ())]
    return digest_of([declared, order])
