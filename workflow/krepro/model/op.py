"""Defines `Op`, the record of one `op.yaml`, and assembles it from that file.

`op_keys` parses the individual keys, and `op_files` reads the files that they name.
"""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from krepro.common import Json
from krepro.common.requests import Limits
from krepro.errors import KreproError
from krepro.formats.amdgpu import TARGETS
from krepro.model import contract, instances, op_keys, shipping, tuning, tuning_file
from krepro.model.attributes import AttributeTable
from krepro.model.authored import Authored
from krepro.model.contract import Contract
from krepro.model.ignored_settings import IgnoredSetting, find_ignored_settings
from krepro.model.instances import Instance
from krepro.model.lint_acceptance import Acceptance, read_acceptances
from krepro.model.lock import BuiltObject, Lock
from krepro.model.old_formats import old_text_as_utf8
from krepro.model.op_files import FileSource, OpFiles
from krepro.model.op_keys import Pin
from krepro.model.params import Params, read_versioned
from krepro.model.shipping import Derived, Engine, Form
from krepro.model.toolchain import LibrarySetting, ToolchainSettings
from krepro.model.tuning_file import Tuning
from krepro.producers.declaration import Producer

FILE = "op.yaml"
VERSION = 1
NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")


@dataclass(frozen=True)
class Op:
    """A record of one op: which objects it has, how they are made and checked, and how they ship."""

    path: str  # the op's folder, relative to the workspace's root
    producer: Producer
    targets: tuple[str, ...]
    instances: tuple[Instance, ...]
    defaults: Json  # the fields that every row starts from, with the first value of each list
    settings: Json  # the producer's own keys; changing one makes every object stale
    toolchain: ToolchainSettings
    toolchain_keys: tuple[str, ...]  # the keys of `toolchain` that op.yaml sets itself
    limits: Limits
    contract: Contract
    grid_rule: str | None
    contract_sha256: str
    engine: Engine
    form: Form  # the form in which the objects ship
    attributes: AttributeTable  # for imported and adopted objects
    features: frozenset[str]  # the xnack and sramecc settings that the objects may need
    reference: str | None
    needs_no_reference: bool  # whether op.yaml says `reference: false`
    lint_acceptances: tuple[Acceptance, ...]
    pins: dict[tuple[str, str], Pin]  # by target and name
    skips_refused_rows: bool
    kept: dict[str, str] | None  # the SHA-256 of each kept object, by `<target>/<file>`
    tunings: dict[str, Tuning]  # by target
    ships_only_winners: bool
    origin: str | None
    license: str | None
    notice: str | None  # the text of the `NOTICE` for a third party's kernels
    other_files: tuple[str, ...]  # the files that op.yaml names, and the tuning files
    ignored_settings: tuple[IgnoredSetting, ...]

    @property
    def name(self) -> str:
        """The name of the op's folder."""
        return posixpath.basename(self.path)

    @property
    def file(self) -> str:
        """The path of the op's op.yaml."""
        return f"{self.path}/{FILE}"

    @property
    def has_source(self) -> bool:
        """Whether the op's objects are compiled, and not imported."""
        return self.producer.has_source

    @property
    def is_own(self) -> bool:
        """Whether the op's kernels were written in this workspace, and credit no third party."""
        return self.has_source and self.origin is None and not isinstance(self.form, Authored)

    @property
    def needs_attach(self) -> bool:
        """Whether this adopted op was given a source, but `krepro attach` has not run yet."""
        return self.has_source and isinstance(self.form, Authored) and self.kept is None

    @property
    def knob_fields(self) -> list[str]:
        """The spec's names for the engine's knobs, which `descriptors.fields` may have renamed."""
        rules = self.form.fields if isinstance(self.form, Derived) else {}
        fields = []
        for knob in self.engine.knobs:
            source = rules[knob].source if knob in rules else None
            fields.append(source or knob)
        return fields

    @property
    def shipped_files(self) -> list[str]:
        """The paths of the op's own files that go into shards, such as authored descriptors."""
        if isinstance(self.form, Authored):
            return [f"{self.form.folder}/{name}" for name in self.form.files]
        if isinstance(self.form, Derived):
            return [f"{self.path}/{name}" for name in self.form.files]
        return []

    def instances_for(self, target: str) -> list[Instance]:
        """Return the instances that a regeneration builds for a target, sorted by name."""
        kept = self.kept_in(target)
        built = [row for row in self.instances if target in row.targets and row.file not in kept]
        return sorted(built, key=lambda instance: instance.name)

    def kept_in(self, target: str) -> dict[str, str]:
        """Return the SHA-256 of each kept object of a target, by its file."""
        prefix = f"{target}/"
        digests = {}
        for path, digest in (self.kept or {}).items():
            if path.startswith(prefix):
                digests[path.removeprefix(prefix)] = digest
        return digests

    def is_pinned(self, target: str, built: BuiltObject) -> bool:
        """Return whether `pinned` lists an object with the SHA-256 that it has now."""
        pin = self.pins.get((target, built.name))
        return pin is not None and pin.sha256 == built.sha256

    def architectures(self, target: str) -> tuple[str, ...]:
        """Return the architectures whose shards get the objects of a target's folder."""
        members = TARGETS[target].members
        if not isinstance(self.form, Authored):
            return members
        served: set[str] = set()
        for row in self.attributes.rows:
            if target in row.targets:
                served |= row.arches
        return tuple(arch for arch in members if arch in served)

    def libraries(self) -> dict[str, LibrarySetting]:
        """Return the toolchain's libraries that this op's compiles use, by key.

        Raise KreproError if an option selects a library that is not configured.
        """
        used = {}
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
                used[library.key] = setting
        return used

    def options(self) -> dict[str, str]:
        """Return the toolchain's options that this op's lock records and its adapter is given."""
        recorded = {}
        for option in self.producer.options:
            has_effect = option.only_with is None or option.only_with in self.libraries()
            if option.is_recorded and has_effect and option.key in self.toolchain.options:
                recorded[option.key] = self.toolchain.options[option.key]
        return recorded

    def tuning_file(self, target: str) -> str:
        """Return the path of a target's tuning file, which need not exist."""
        return f"{self.path}/{target}{tuning_file.SUFFIX}"

    def as_shipped(self, target: str, lock: Lock) -> Mapping[str, BuiltObject]:
        """Return the objects that a folder ships, with the results of tuning applied."""
        if target not in self.tunings:
            return lock.objects
        requests = tuning.find_requests(lock, self.knob_fields)
        by_winner = tuning.find_winners(self.tunings[target].timings, requests)
        return tuning.apply_winners(lock, by_winner, keeps_losers=not self.ships_only_winners)

    def failed_candidates(self, target: str, lock: Lock) -> dict[str, str]:
        """Return the SHA-256 of each object that gave wrong results on the GPU, by its name."""
        failed = self.tunings[target].failed if target in self.tunings else {}
        return {
            name: built.sha256
            for name, built in lock.objects.items()
            if failed.get(name) == built.sha256
        }


def read(
    path: str, params: Params, source: FileSource, *, with_rows: bool = True, is_old: bool = False
) -> Op:
    """Read and validate the op in the folder `path`.

    Two flags keep today's stricter rules from refusing an old commit. Without `with_rows`, the rows
    and pins are skipped, since a rebuild takes its rows from the lock. With `is_old`, text files
    need not be UTF-8.
    """
    content = source.read(f"{path}/{FILE}") or b""
    if is_old:
        content = old_text_as_utf8(content)
    document = read_versioned(content, f"{path}/{FILE}", "op", VERSION)
    values = document.plain()
    name = posixpath.basename(path)
    if not NAME.fullmatch(name):
        raise document.error("rename the op's folder, with letters, digits and `_.-` only")
    producer = op_keys.read_producer(document)
    targets = op_keys.read_targets(document)
    toolchain = params.toolchain.overridden(values.get("toolchain", {}))
    files = OpFiles(path, targets, source, is_old=is_old)

    # Reading the source and the reference checks that they exist, and adds them to `files.paths`.
    rows: tuple[Instance, ...] = ()
    if with_rows and producer.has_source:
        if not op_keys.may_have_source_elsewhere(document, path, toolchain, source):
            files.read(document["source"])
        rows = op_keys.read_instances(document, path, targets, files, source)
    reference = op_keys.read_reference(document)
    if with_rows and reference:
        files.read(document["reference"])

    notice = op_keys.read_notice(document, files)
    form = shipping.read_form(document, name, producer, params, files)
    tunings = files.read_tunings() if isinstance(form, Derived) else {}
    attributes = op_keys.read_attributes(document, producer, targets, form, files)
    prioritized_rows = rows
    if isinstance(form, Authored):
        prioritized_rows = op_keys.apply_authored_priorities(rows, attributes)
    return Op(
        path=path,
        producer=producer,
        targets=targets,
        instances=prioritized_rows,
        defaults=instances.default_row(document),
        settings=op_keys.read_settings(document, producer),
        toolchain=toolchain,
        toolchain_keys=tuple(sorted(values.get("toolchain", ()))),
        limits=replace(params.limits, **values.get("limits", {})),
        contract=contract.read(document),
        grid_rule=values.get("grid_rule"),
        contract_sha256=op_keys.contract_digest(values),
        reference=reference,
        needs_no_reference=values.get("reference") is False,
        lint_acceptances=read_acceptances(document),
        pins=op_keys.read_pins(document, rows) if with_rows else {},
        skips_refused_rows=values.get("skip_refused", False),
        kept=op_keys.read_kept(document, targets),
        form=form,
        attributes=attributes,
        features=frozenset(values.get("features", ())),
        engine=shipping.read_engine(values.get("engine", {}), f"{producer.name}_{name}"),
        tunings=tunings,
        ships_only_winners=values.get("ship") == "winners",
        origin=values.get("origin"),
        license=values.get("license"),
        notice=notice,
        other_files=tuple(files.paths),
        ignored_settings=tuple(
            find_ignored_settings(document, producer, toolchain, rows, attributes)
        ),
    )
