"""Find the settings of an `op.yaml` that would have no effect.

A regeneration refuses them. They do not stop the file from being read, since an earlier release
accepted them, and its commits must still pack and rebuild.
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

# Python and the dynamic loader read theirs before any op's are set, and krepro sets the others.
_FIXED_VARIABLES = ("PYTHON*", "LD_*", "HOME", "TMPDIR")
_LINKER_OPTIONS = ("-Wl,", "-Xlinker", "-Xoffload-linker", "-fuse-ld", "-static", "-l", "-L", "-z")


class IdleSetting(NamedTuple):
    """A setting with no effect, and what to do about it."""

    place: str
    message: str
    advice: str = "remove it"


def idle_settings_in(
    op: Node,
    producer: Producer,
    toolchain: ToolchainSettings,
    instances: Sequence[Instance],
    authored: AttributeTable,
) -> Iterator[IdleSetting]:
    yield from _of_the_toolchain(op, producer, toolchain)
    yield from _of_the_compile(op, producer)
    yield from _of_the_rows(op, producer)
    yield from _of_the_descriptors(op)
    if "authored" in op.get("descriptors", {}):
        yield from _of_authored_priorities(instances, authored)


def _of_the_toolchain(
    op: Node, producer: Producer, toolchain: ToolchainSettings
) -> Iterator[IdleSetting]:
    """Only the op's own keys count, since those of `params.yaml` may be meant for other ops."""
    libraries = {each.key: each for each in producer.libraries}
    options = {each.key: each for each in producer.options}
    for key, node in op.get("toolchain", {}).items():
        if key not in (*libraries, *options, "lock"):
            yield IdleSetting(node.place, f"toolchain.{key} has no effect on a {producer.name} op")
        elif key in libraries and (chosen_by := libraries[key].chosen_by):
            option, value = chosen_by
            if toolchain.options.get(option) != value:
                message = f"toolchain.{key} has no effect without `{option}: {value}`"
                yield IdleSetting(node.place, message, "add that, or remove it")
    for key, each in options.items():
        if (
            key in toolchain.options
            and each.only_with
            and each.only_with not in toolchain.libraries
        ):
            place = op["toolchain"][key].place if key in op.get("toolchain", {}) else "params.yaml"
            yield IdleSetting(
                place, f"toolchain.{key} has no effect without toolchain.{each.only_with}"
            )


def _of_the_compile(op: Node, producer: Producer) -> Iterator[IdleSetting]:
    fixed = (*_FIXED_VARIABLES, *producer.fixed_variables)
    for name, node in op.get("environment", {}).items():
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in fixed):
            yield IdleSetting(node.place, f"an op cannot set the variable {name}")
    for node in op.get("options", ()):
        if node.value.startswith(_LINKER_OPTIONS):
            yield IdleSetting(node.place, f"the option {node.value} would not reach the linker")
    if "skip_refused" in op.value and op["skip_refused"].value and "builder" not in producer.keys:
        message = f"skip_refused has no effect, as a {producer.name} op has no predicate"
        yield IdleSetting(op["skip_refused"].place, message)


def _of_the_rows(op: Node, producer: Producer) -> Iterator[IdleSetting]:
    if not producer.has_source:
        for key in op.value.keys() & {"labels", "unsupported"}:
            yield IdleSetting(op[key].place, f"{key} has no effect on a {producer.name} op")
        return
    defaults = op.get("defaults", {})
    if "name" in op.value and "name" in defaults:
        yield IdleSetting(op["name"].place, "name has no effect beside defaults.name", "keep one")
    for row in op.get("instances", ()):
        for key, node in row.value.items():
            default = defaults[key].value if key in defaults else None
            are_mappings = isinstance(default, dict) and isinstance(node.value, dict)
            if default and are_mappings and (lost := default.keys() - node.value.keys()):
                message = f"{key} replaces the whole mapping under `defaults`, and so drops its {min(lost)}"
                yield IdleSetting(node.place, message, f"set {min(lost)} here too")
    mappings = [op.value, defaults, *(row.value for row in op.get("instances", ()))]
    templates = [str(each["name"].value) for each in mappings if "name" in each]
    has_a_table = any("table" in each for each in mappings)  # which may have a column of names
    for key, node in op.get("labels", {}).items():
        if not has_a_table and not any(f"{{{key}}}" in each for each in templates):
            yield IdleSetting(node.place, f"labels.{key} has no effect, as no name has {{{key}}}")


def _of_the_descriptors(op: Node) -> Iterator[IdleSetting]:
    engine, descriptors = op.get("engine", {}), op.get("descriptors", {})
    if op.get("ship", "") == "winners" and not ("knobs" in engine and engine["knobs"].value):
        message = "`ship: winners` has no effect, as the op has no engine.knobs to tune"
        yield IdleSetting(op["ship"].place, message)
    for key in engine.keys() & (descriptors["ued"].value.keys() if "ued" in descriptors else set()):
        yield IdleSetting(
            engine[key].place, f"descriptors.ued.{key} replaces engine.{key}", "keep one"
        )
    roles = Counter(each.get("role", None) for each in op.get("kernels", ()))
    for role in (role for role, count in roles.items() if count > 1):
        message = f"two kernels have the role {role}, so only one gets into the metadata"
        yield IdleSetting(op["kernels"].place, message, "give each its own")


def _of_authored_priorities(
    instances: Sequence[Instance], authored: AttributeTable
) -> Iterator[IdleSetting]:
    places = set()
    for instance in instances:
        rows = filter(None, (authored.of(target, instance.file) for target in instance.targets))
        if "priority" in instance.places and any(row.priority != instance.priority for row in rows):
            places.add(instance.places["priority"])
    for place in sorted(places):
        message = "priority has no effect, as the authored descriptors give another"
        yield IdleSetting(place, message, "remove it, and edit the descriptor instead")
