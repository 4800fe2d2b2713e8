"""Expands the `instances` of an `op.yaml` into one named row for each object."""

import functools
import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from krepro.common import Json
from krepro.common.digests import canonical
from krepro.errors import FormatError
from krepro.formats.yaml_text import Node, key_text
from krepro.model import tables
from krepro.model.op_files import ReadFile
from krepro.model.params import target_names
from krepro.model.spelling import suggest

MAX_INSTANCES = 100_000
_RESERVED_KEYS = ("name", "priority", "targets")  # every other key of a row is a field of the spec
_MERGE_ADVICE = ", or give a table `merge: true`"
_SLOT = re.compile(r"\{([^{}]*)\}")
_SAFE_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.+=-]{0,199}")

_Choices = dict[str, list[Any]]  # the values that each field of a row takes


@dataclass(frozen=True, slots=True)
class Instance:
    """An expanded row with its name, which stands for one object on each of its targets."""

    name: str
    row: Json  # the fields, with one value from each list
    priority: int
    targets: tuple[str, ...]
    place: str  # the file and line of the row
    cells: dict[str, str]  # the text of each table cell that was read as a number, bool or null
    places: Mapping[str, str]  # where `priority` is set, and each key that is not set at `place`
    assumed: Json  # the spec's defaults that fill slots of the name; the compile confirms them
    filter_cells: Json = field(default_factory=dict)  # the table cells that only `where` uses

    @property
    def as_written(self) -> Json:
        """The fields, with each table cell as its original text."""
        return self.row | self.cells

    @property
    def file(self) -> str:
        """The name of the object's file in a target's folder."""
        return f"{self.name}.hsaco"


class Line(NamedTuple):
    """A row of op.yaml or of a table, before its lists are expanded."""

    node: Node
    keys: dict[str, Node]  # including those from the op's `defaults`
    merges: bool  # whether it merges with other rows that have the same fields
    filter_cells: Json  # the table cells that only `where` uses


def expand(
    op: Node, targets: tuple[str, ...], read_file: ReadFile, spec_defaults: Callable[[], Json]
) -> tuple[Instance, ...]:
    """Return all instances of an op. Raise FormatError for an invalid or duplicate row.

    `spec_defaults` parses the op's source, so it is called only if a name needs a default.
    """
    labels = {key: node.plain() for key, node in op.get("labels", {}).items()}
    source = op["source"]
    default_name = Node(PurePosixPath(source.value).stem, source.file, source.line)
    defaults = {"name": op.value.get("name", default_name)} | op.get("defaults", {})

    instances: list[Instance] = []
    mergeable: list[Instance] = []
    for line, choices in _read_validated_lines(op, defaults, read_file):
        expanded = _expand_line(line, choices, labels, targets, spec_defaults)
        if line.merges:
            mergeable += expanded
        else:
            instances += expanded
    instances += _merge_equal_rows(mergeable)
    _refuse_duplicates(instances)

    # An op with authored descriptors may have a target that holds only adopted objects.
    if "authored" not in op.get("descriptors", {}):
        for target in targets:
            if not any(target in instance.targets for instance in instances):
                raise op["targets"].error(f"no row is built for {target}; remove the target")
    return tuple(instances)


def default_row(op: Node) -> Json:
    """Return the fields under an op's `defaults`, taking the first value of each list."""
    defaults = {key: node for key, node in op.get("defaults", {}).items() if key != "table"}
    return {key: values[0] for key, values in _values_by_field(defaults).items()}


def read_lines(op: Node, defaults: dict[str, Node], read_file: ReadFile) -> Iterator[Line]:
    """Yield each row under `instances` with the defaults applied, and each row of its tables."""
    one_empty_row = [Node({}, op.file, op.line)]
    for node in op.get("instances", one_empty_row):
        keys = defaults | node.value
        if "table" not in keys:
            yield Line(node, keys, merges=False, filter_cells={})
            continue
        table = keys.pop("table")
        merges = tables.allows_merging(table)
        for table_row, filter_cells in tables.read_rows(table, read_file):
            if repeated := table_row.value.keys() & node.value.keys():
                raise table_row.error(f"{min(repeated)} is also set at {node.place}; keep one")
            yield Line(table_row, keys | table_row.value, merges, filter_cells)


def _read_validated_lines(
    op: Node, defaults: dict[str, Node], read_file: ReadFile
) -> list[tuple[Line, _Choices]]:
    """Return an op's rows with their values, after checking `unsupported` and the limit on instances."""
    unsupported = op.get("unsupported", {})
    lines = []
    instance_count = 0
    for line in read_lines(op, defaults, read_file):
        if refused := line.keys.keys() & unsupported.keys():
            key = min(refused)
            raise line.node.error(f"refused: the row sets {key}, but {unsupported[key].value}")
        choices = _values_by_field(line.keys)
        instance_count += math.prod(map(len, choices.values()))
        if instance_count > MAX_INSTANCES:
            raise line.node.error(f"expands to more than {MAX_INSTANCES:,} instances; split the op")
        lines.append((line, choices))
    return lines


def _values_by_field(keys: dict[str, Node]) -> _Choices:
    """Return the list of values that each field of a row takes."""
    choices = {}
    for key, node in sorted(keys.items()):
        if key not in _RESERVED_KEYS:
            choices[key] = node.plain() if isinstance(node.value, list) else [node.plain()]
            if not choices[key]:
                raise node.error(f"{key} is an empty list, so the row builds nothing; remove it")
    return choices


def _expand_line(
    line: Line,
    choices: _Choices,
    labels: Json,
    op_targets: tuple[str, ...],
    spec_defaults: Callable[[], Json],
) -> Iterator[Instance]:
    """Yield one instance for each combination of the values in a row's lists."""
    keys = line.keys
    targets = target_names(keys["targets"]) if "targets" in keys else op_targets
    for target in targets:
        if target not in op_targets:
            raise keys["targets"].error(
                f"{target} is not among the op's targets; add it there, or leave the row out"
            )
    priority = keys["priority"].value if "priority" in keys else 0
    cells = {key: keys[key].cell for key in choices if keys[key].cell}
    template = keys["name"].value
    places = _places_of_keys(line)
    assumed = {}
    for slot in _split_template(template)[1::2]:
        if slot in choices:
            continue
        if slot not in spec_defaults():
            raise line.node.error(
                f"`name` uses {{{slot}}}, but this row has no such field, and the spec class has "
                f"no constant default for it; {suggest(slot, {*choices, *spec_defaults()})}"
            )
        assumed[slot] = spec_defaults()[slot]
    for values in itertools.product(*choices.values()):
        row = dict(zip(choices, values, strict=True))
        name = _fill_template(template, assumed | row, labels)
        if not _SAFE_NAME.fullmatch(name):
            raise line.node.error(_explain_unsafe_name(name, assumed | row))
        yield Instance(
            name, row, priority, targets, line.node.place, cells, places, assumed, line.filter_cells
        )


def _places_of_keys(line: Line) -> Mapping[str, str]:
    """Return the `places` of a row's instances. The rows of a table usually share the mapping."""
    row = line.node
    elsewhere = [
        (key, node.file, node.line)
        for key, node in line.keys.items()
        if node.line != row.line or node.file != row.file or key == "priority"
    ]
    return _format_places(*elsewhere)


@functools.lru_cache(maxsize=64)
def _format_places(*places: tuple[str, str, int]) -> Mapping[str, str]:
    return {key: f"{file}:{line}" for key, file, line in places}


def _merge_equal_rows(instances: list[Instance]) -> list[Instance]:
    """Return one instance for each target and set of fields: the one with the highest priority."""
    best: dict[tuple[str, str], Instance] = {}
    for instance in instances:
        row = canonical(instance.row)
        for target in instance.targets:
            current = best.get((target, row))
            if current is None or instance.priority > current.priority:
                best[target, row] = instance
    return [replace(instance, targets=(target,)) for (target, _), instance in best.items()]


def _fill_template(template: str, row: Json, labels: Json) -> str:
    """Replace each `{slot}` of a name template with the field's value, or with its label."""
    parts = list(_split_template(template))
    for index in range(1, len(parts), 2):
        key = parts[index]
        text = key_text(row[key])
        parts[index] = str(labels[key].get(text, text)) if key in labels else text
    return "".join(parts)


@functools.lru_cache(maxsize=64)
def _split_template(template: str) -> tuple[str, ...]:
    """Return a name template's texts, with the name of a slot between each two."""
    return tuple(_SLOT.split(template))


def _explain_unsafe_name(name: str, row: Json) -> str:
    """Return the error message for an unsafe name, naming the first field that could cause it."""
    message = f"the name {name[:80]!r} is not a safe file name"
    for key, value in row.items():
        if not _SAFE_NAME.fullmatch(f"_{key_text(value)}"):
            message += f", as {key} is {value!r} instead of one plain value"
            break
    return f"{message}; use up to 200 letters, digits and `_.+=-`, and no leading dot"


def _refuse_duplicates(instances: list[Instance]) -> None:
    """Raise FormatError if two instances for one target have the same name or the same fields."""
    by_name: dict[tuple[str, str], Instance] = {}
    by_row: dict[tuple[str, str], Instance] = {}
    for instance in instances:
        name = instance.name.lower()  # File names ignore case on Windows and macOS.
        row = canonical(instance.row)
        for target in instance.targets:
            first = by_name.setdefault((target, name), instance)
            if first is not instance:
                raise _duplicate_error(instance, _explain_duplicate_name(first, instance))
            first = by_row.setdefault((target, row), instance)
            if first is not instance:
                cause = f"its fields are also those of the row at {first.place}; remove one"
                raise _duplicate_error(instance, cause + _MERGE_ADVICE)


def _explain_duplicate_name(first: Instance, second: Instance) -> str:
    """Return why two instances have the same name, and how to fix that."""
    if first.place == second.place:
        for key, value in first.row.items():
            if second.row.get(key, value) != value:
                return f"several values of {key!r} give that name; add {{{key}}} to `name`"
    cause = f"its name is also given to the row at {first.place}; make them differ"
    if canonical(first.row) == canonical(second.row):
        cause += _MERGE_ADVICE
    return cause


def _duplicate_error(instance: Instance, cause: str) -> FormatError:
    return FormatError(f"{instance.place}: duplicate instance {instance.name!r}: {cause}")
