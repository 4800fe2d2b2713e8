"""Expand the `instances` of an `op.yaml` into one named row for each object."""

import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Any

from krepro.common import Json
from krepro.common.digests import canonical
from krepro.errors import FormatError
from krepro.formats.yaml_text import Node, key_text
from krepro.model import tables
from krepro.model.params import target_names
from krepro.model.spelling import suggest

MOST_INSTANCES = 100_000
_NO_FIELDS = ("name", "priority", "targets")
_OR_MERGE = ", or give a table `merge: true`"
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
    places: Mapping[str, str]  # where each field and the priority are set
    assumed: Json  # the spec's defaults that its name holds
    picked_by: Json = field(default_factory=dict)  # cells of its table that only `where` looked at

    @property
    def as_written(self) -> Json:
        return self.row | self.cells

    @property
    def file(self) -> str:
        return f"{self.name}.hsaco"


@dataclass(frozen=True)
class Line:
    """A row before its lists are expanded, in op.yaml or in a table."""

    node: Node
    keys: dict[str, Node]  # with the op's defaults
    merges: bool = False  # with other rows that have the same fields
    picked_by: Json = field(default_factory=dict)


def expand(
    op: Node,
    targets: tuple[str, ...],
    read_file: Callable[[Node], tuple[str, bytes]],
    spec_defaults: Callable[[], Json],
) -> tuple[Instance, ...]:
    unsupported = op.get("unsupported", {})
    labels = {key: node.plain() for key, node in op.get("labels", {}).items()}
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
    merging: list[Instance] = []
    for line in accepted:
        (merging if line.merges else instances).extend(
            _instances(line, labels, targets, spec_defaults)
        )
    instances += _merged(merging)
    _refuse_twins(instances)
    for target in targets:
        has_a_row = any(target in instance.targets for instance in instances)
        if not (has_a_row or "authored" in op.get("descriptors", {})):
            raise op["targets"].error(f"no row is built for {target}; remove the target")
    return tuple(instances)


def default_row(op: Node) -> Json:
    defaults = {key: node for key, node in op.get("defaults", {}).items() if key != "table"}
    return {key: values[0] for key, values in _choices(Line(op, defaults)).items()}


def lines(
    op: Node, defaults: dict[str, Node], read_file: Callable[[Node], tuple[str, bytes]]
) -> Iterator[Line]:
    one_empty_row = [Node({}, op.file, op.line)]
    for node in op.get("instances", one_empty_row):
        keys = defaults | node.value
        if "table" not in keys:
            yield Line(node, keys)
            continue
        table = keys.pop("table")
        for in_table, picked_by in tables.rows_of(table, read_file):
            if twice := in_table.value.keys() & node.value.keys():
                raise in_table.error(f"{min(twice)} is also set at {node.place}; keep one")
            yield Line(in_table, keys | in_table.value, tables.merges(table), picked_by)


def _choices(line: Line) -> dict[str, list[Any]]:
    """The values that each field takes."""
    choices = {}
    for key, node in sorted(line.keys.items()):
        if key not in _NO_FIELDS:
            choices[key] = node.plain() if isinstance(node.value, list) else [node.plain()]
            if not choices[key]:
                raise node.error(f"{key} is an empty list, so the row builds nothing; remove it")
    return choices


def _instances(
    line: Line, labels: Json, op_targets: tuple[str, ...], spec_defaults: Callable[[], Json]
) -> Iterator[Instance]:
    keys = line.keys
    targets = target_names(keys["targets"]) if "targets" in keys else op_targets
    for target in targets:
        if target not in op_targets:
            raise keys["targets"].error(
                f"{target} is not among the op's targets; add it there, or leave the row out"
            )
    priority = keys["priority"].value if "priority" in keys else 0
    choices = _choices(line)
    cells = {key: keys[key].cell for key in choices if keys[key].cell}
    template = keys["name"].value
    places = {key: node.place for key, node in keys.items()}
    assumed = {}
    for slot in _SLOT.findall(template):
        if slot not in choices:
            if slot not in spec_defaults():
                raise line.node.error(
                    f"`name` uses {{{slot}}}, but this row has no such field, and the spec class no "
                    f"constant default for it; {suggest(slot, {*choices, *spec_defaults()})}"
                )
            assumed[slot] = spec_defaults()[slot]
    for values in itertools.product(*choices.values()):
        row = dict(zip(choices, values, strict=True))
        name = _name(template, assumed | row, labels)
        if not _NAME.fullmatch(name):
            raise line.node.error(_unsafe_name(name, assumed | row))
        yield Instance(
            name, row, priority, targets, line.node.place, cells, places, assumed, line.picked_by
        )


def _merged(instances: list[Instance]) -> list[Instance]:
    """Of the rows for one object, the one with the highest priority stands for all."""
    best: dict[tuple[str, str], Instance] = {}
    for instance in instances:
        row = canonical(instance.row)
        for target in instance.targets:
            if instance.priority > best.setdefault((target, row), instance).priority:
                best[target, row] = instance
    return [replace(instance, targets=(target,)) for (target, _), instance in best.items()]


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
                keys = [
                    key for key, value in first.row.items() if instance.row.get(key, value) != value
                ]
                if first.place == instance.place and keys:
                    key = keys[0]
                    fault = f"several values of {key!r} give that name; add {{{key}}} to `name`"
                elif canonical(first.row) == row:
                    fault += _OR_MERGE
                raise _duplicate(instance, fault)
            first = by_row.setdefault((target, row), instance)
            if first is not instance:
                fault = (
                    f"its fields are also those of the row at {first.place}; remove one{_OR_MERGE}"
                )
                raise _duplicate(instance, fault)


def _duplicate(instance: Instance, fault: str) -> FormatError:
    return FormatError(f"{instance.place}: duplicate instance {instance.name!r}: {fault}")
