"""Finds the settings of an `op.yaml` that would have no effect.

A regeneration refuses such a setting. Reading the file does not, because krepro 0.1.0 accepted
these settings, and its commits must still pack and rebuild.
"""

import fnmatch
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from krepro.formats.yaml_text import Node
from krepro.model.attributes import AttributeTable
from krepro.model.instances import Instance
from krepro.model.toolchain import ToolchainSettings
from krepro.producers.declaration import Producer

# Python and the dynamic loader read their variables before an op's `environment` is applied, and
# krepro sets HOME and TMPDIR itself.
_FIXED_VARIABLES = ("PYTHON*", "LD_*", "HOME", "TMPDIR")
_LINKER_OPTIONS = ("-Wl,", "-Xlinker", "-Xoffload-linker", "-fuse-ld", "-static", "-l", "-L", "-z")


class IgnoredSetting(NamedTuple):
    """A setting that has no effect, with advice on what to do about it."""

    place: str
    message: str
    advice: str = "remove it"


def find_ignored_settings(
    op: Node,
    producer: Producer,
    toolchain: ToolchainSettings,
    instances: Sequence[Instance],
    attributes: AttributeTable,
) -> Iterator[IgnoredSetting]:
    """Yield each setting of an op that would have no effect."""
    yield from _check_toolchain_keys(op, producer, toolchain)
    yield from _check_toolchain_options(op, producer, toolchain)
    yield from _check_compile_keys(op, producer)
    if producer.has_source:
        yield from _check_defaults(op)
        yield from _check_labels(op)
    else:
        yield from _check_prebuilt_keys(op, producer)
    yield from _check_descriptor_keys(op)
    if "authored" in op.get("descriptors", {}):
        yield from _check_authored_priorities(instances, attributes)


def _check_toolchain_keys(
    op: Node, producer: Producer, toolchain: ToolchainSettings
) -> Iterator[IgnoredSetting]:
    """Yield the keys of the op's `toolchain` that its compiles do not use.

    The keys in `params.yaml` are not checked, since they may be meant for other ops.
    """
    libraries = {library.key: library for library in producer.libraries}
    known_keys = {"lock", *libraries, *(option.key for option in producer.options)}
    for key, node in op.get("toolchain", {}).items():
        chosen_by = libraries[key].chosen_by if key in libraries else None
        if key not in known_keys:
            message = f"toolchain.{key} has no effect on a {producer.name} op"
            yield IgnoredSetting(node.place, message)
        elif chosen_by:
            option, value = chosen_by
            if toolchain.options.get(option) != value:
                message = f"toolchain.{key} has no effect without `{option}: {value}`"
                yield IgnoredSetting(node.place, message, f"add that setting, or remove {key}")


def _check_toolchain_options(
    op: Node, producer: Producer, toolchain: ToolchainSettings
) -> Iterator[IgnoredSetting]:
    """Yield the toolchain options, from either file, that are set without the library they need."""
    own_keys = op.get("toolchain", {})
    for option in producer.options:
        lacks_library = option.only_with and option.only_with not in toolchain.libraries
        if option.key in toolchain.options and lacks_library:
            place = own_keys[option.key].place if option.key in own_keys else "params.yaml"
            message = f"toolchain.{option.key} has no effect without toolchain.{option.only_with}"
            yield IgnoredSetting(place, message)


def _check_compile_keys(op: Node, producer: Producer) -> Iterator[IgnoredSetting]:
    """Yield the parts of `environment`, `options` and `skip_refused` that a compile ignores."""
    fixed_variables = (*_FIXED_VARIABLES, *producer.fixed_variables)
    for name, node in op.get("environment", {}).items():
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in fixed_variables):
            yield IgnoredSetting(node.place, f"an op cannot set the variable {name}")
    for node in op.get("options", ()):
        if node.value.startswith(_LINKER_OPTIONS):
            yield IgnoredSetting(node.place, f"the option {node.value} would not reach the linker")
    if op.get("skip_refused", False) and "builder" not in producer.keys:
        message = f"skip_refused has no effect, as a {producer.name} op has no predicate"
        yield IgnoredSetting(op["skip_refused"].place, message)


def _check_prebuilt_keys(op: Node, producer: Producer) -> Iterator[IgnoredSetting]:
    """Yield the keys that only apply to rows that are compiled."""
    for key in ("labels", "unsupported"):
        if key in op.value:
            yield IgnoredSetting(op[key].place, f"{key} has no effect on a {producer.name} op")


def _check_defaults(op: Node) -> Iterator[IgnoredSetting]:
    """Yield a `name` that `defaults` overrides, and each row that drops keys of a default mapping."""
    defaults = op.get("defaults", {})
    if "name" in op.value and "name" in defaults:
        message = "name has no effect beside defaults.name"
        yield IgnoredSetting(op["name"].place, message, "keep one")
    for row in op.get("instances", ()):
        for key, node in row.value.items():
            default = defaults[key].value if key in defaults else None
            if not (isinstance(default, dict) and isinstance(node.value, dict)):
                continue
            if lost_keys := default.keys() - node.value.keys():
                lost = min(lost_keys)
                message = (
                    f"{key} replaces the whole mapping under `defaults`, and so drops its {lost}"
                )
                yield IgnoredSetting(node.place, message, f"set {lost} here too")


def _check_labels(op: Node) -> Iterator[IgnoredSetting]:
    """Yield the `labels` of fields that appear in no name template."""
    rows = [row.value for row in op.get("instances", ())]
    mappings = [op.value, op.get("defaults", {}), *rows]
    if any("table" in mapping for mapping in mappings):
        return  # A table may have a column of name templates.
    templates = [str(mapping["name"].value) for mapping in mappings if "name" in mapping]
    for key, node in op.get("labels", {}).items():
        slot = f"{{{key}}}"
        if not any(slot in template for template in templates):
            yield IgnoredSetting(node.place, f"labels.{key} has no effect, as no name has {slot}")


def _check_descriptor_keys(op: Node) -> Iterator[IgnoredSetting]:
    """Yield the parts of `ship`, `engine` and `kernels` that would not reach a descriptor."""
    engine = op.get("engine", {})
    has_knobs = "knobs" in engine and engine["knobs"].value
    if op.get("ship", "") == "winners" and not has_knobs:
        message = "`ship: winners` has no effect, as the op has no engine.knobs to tune"
        yield IgnoredSetting(op["ship"].place, message)

    descriptors = op.get("descriptors", {})
    ued = descriptors["ued"].value if "ued" in descriptors else {}
    for key, node in engine.items():
        if key in ued:
            message = f"descriptors.ued.{key} replaces engine.{key}"
            yield IgnoredSetting(node.place, message, "keep one")

    role_counts = Counter(kernel.get("role", None) for kernel in op.get("kernels", ()))
    for role, count in role_counts.items():
        if count > 1:
            message = f"two kernels have the role {role}, so only one gets into the metadata"
            yield IgnoredSetting(op["kernels"].place, message, "give each kernel its own role")


def _check_authored_priorities(
    instances: Sequence[Instance], attributes: AttributeTable
) -> Iterator[IgnoredSetting]:
    """Yield each `priority` of a row that differs from that in the authored descriptors."""
    places = set()
    for instance in instances:
        if "priority" not in instance.places:
            continue
        for target in instance.targets:
            authored = attributes.of(target, instance.file)
            if authored and authored.priority != instance.priority:
                places.add(instance.places["priority"])
    for place in sorted(places):
        message = "priority has no effect, as the authored descriptors set a different one"
        yield IgnoredSetting(place, message, "remove it, and edit the descriptor instead")
