"""Expand the `instances` of an `op.yaml` into one named row for each object."""

import itertools
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from krepro.common import Json
from krepro.common.digests import canonical
from krepro.errors import FormatError
from krepro.formats import table
from krepro.formats.yaml_text import Node, key_text
from krepro.model.params import target_names
from krepro.model.schema import validate_row
from krepro.model.spelling import suggest

MOST_INSTANCES = 100_000
_NO_FIELDS = ("name", "priority", "targets")
_SLOT = re.compile(r"\{([^{}]*)\}")
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.+=-]{0,199}")


@dataclass(frozen=True, slots=True)
class Instance:
    """One object that an op asks for, on each of some targets."""

    name: str
    row: Json  # its fields as they are written, with one value of each list
    priority: int
    targets: tuple[str, ...]
    place: str  # the file and line of its row
    cells: dict[str, str]  # how a table spells each value that was not read as text

    @property
    def file(self) -> str:
        return f"{self.name}.hsaco"


@dataclass(frozen=True)
class Line:
    """A row before its lists are expanded, in op.yaml or in a table."""

    node: Node
    keys: dict[str, Node]  # with the op's defaults


def expand(
    op: Node, targets: tuple[str, ...], read_file: Callable[[Node], tuple[str, bytes]]
) -> tuple[Instance, ...]:
    unsupported = op.get("unsupported", {})
    labels = {field: node.plain() for field, node in op.get("labels", {}).items()}
    source = op["source"]
    named_after_source = Node(PurePosixPath(source.value).stem, source.file, source.line)
    defaults = {"name": op.value.get("name", named_after_source)} | op.get("defaults", {})
    accepted = []
    total = 0
    for line in lines(op, defaults, read_file):
        if refused := line.keys.keys() & unsupported.keys():
            key = min(refused)
            raise line.node.error(f"refused: the row sets {key}, but {unsupported[key].value}")
        total += math.prod(map(len, _choices(line).values()))
        if total > MOST_INSTANCES:
            raise line.node.error(
                f"expands to more than {MOST_INSTANCES:,} instances; split the op"
            )
        accepted.append(line)

    instances: list[Instance] = []
    for line in accepted:
        instances += _instances(line, labels, targets)
    _refuse_twins(instances)
    for target in targets:
        if not any(target in instance.targets for instance in instances):
            raise op["targets"].error(f"no row is built for {target}; remove the target")
    return tuple(instances)


def lines(
    op: Node, defaults: dict[str, Node], read_file: Callable[[Node], tuple[str, bytes]]
) -> Iterator[Line]:
    one_empty_row = [Node({}, op.file, op.line)]
    for node in op.get("instances", one_empty_row):
        keys = defaults | node.value
        if "table" not in keys:
            yield Line(node, keys)
            continue
        file, content = read_file(keys.pop("table"))
        for in_table in table.read(content, file):
            validate_row(in_table)
            if twice := in_table.value.keys() & node.value.keys():
                raise in_table.error(f"{min(twice)} is also set at {node.place}; keep one")
            yield Line(in_table, keys | in_table.value)


def _choices(line: Line) -> dict[str, list[Any]]:
    """The values that each field takes."""
    choices = {}
    for key, node in sorted(line.keys.items()):
        if key not in _NO_FIELDS:
            choices[key] = node.plain() if isinstance(node.value, list) else [node.plain()]
            if not choices[key]:
                raise node.error(f"{key} is an empty list, so the row builds nothing; remove it")
    return choices


def _instances(line: Line, labels: Json, op_targets: tuple[str, ...]) -> Iterator[Instance]:
    keys = line.keys
    targets = target_names(keys["targets"]) if "targets" in keys else op_targets
    for target in targets:
        if target not in op_targets:
            raise keys["targets"].error(f"{target} is not among the op's targets; add it there")
    priority = keys["priority"].value if "priority" in keys else 0
    choices = _choices(line)
    cells = {key: keys[key].cell for key in choices if keys[key].cell}
    template = keys["name"].value
    for slot in _SLOT.findall(template):
        if slot not in choices:
            raise line.node.error(f"the row gives the name no {slot!r}; {suggest(slot, choices)}")
    for values in itertools.product(*choices.values()):
        row = dict(zip(choices, values, strict=True))
        name = _name(template, row, labels)
        if not _NAME.fullmatch(name):
            raise line.node.error(_unsafe_name(name, row))
        yield Instance(name, row, priority, targets, line.node.place, cells)


def _name(template: str, row: Json, labels: Json) -> str:
    def fill(slot: re.Match[str]) -> str:
        text = key_text(row[slot[1]])
        return str(labels.get(slot[1], {}).get(text, text))

    return _SLOT.sub(fill, template)


def _unsafe_name(name: str, row: Json) -> str:
    message = f"the name {name[:80]!r} is not a safe file name"
    for key, value in row.items():
        if not _NAME.fullmatch(f"_{key_text(value)}"):
            message += f", as {key} is {value!r} instead of one plain value"
            break
    return f"{message}; use up to 200 letters, digits and `_.+=-`, and no leading dot"


def _refuse_twins(instances: list[Instance]) -> None:
    by_name: dict[tuple[str, str], Instance] = {}
    by_row: dict[tuple[str, str], Instance] = {}
    for instance in instances:
        name = instance.name.lower()  # Windows and macOS take both cases for one file
        row = canonical(instance.row)
        for target in instance.targets:
            first = by_name.setdefault((target, name), instance)
            if first is not instance:
                fault = f"its name is also given to the row at {first.place}; make them differ"
                raise _duplicate(instance, fault)
            first = by_row.setdefault((target, row), instance)
            if first is not instance:
                fault = f"its fields are also those of the row at {first.place}; remove one"
                raise _duplicate(instance, fault)


def _duplicate(instance: Instance, fault: str) -> FormatError:
    return FormatError(f"{instance.place}: duplicate instance {instance.name!r}: {fault}")
