"""Expand the `instances` of an `op.yaml` into one named spec for each object."""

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
from krepro.model.schema import suggest, validate_row

MOST_INSTANCES = 100_000
_ROW_KEYS = ("name", "priority", "targets")
_SLOT = re.compile(r"\{([^{}]*)\}")
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.+=-]{0,199}")

Row = dict[str, Node]


@dataclass(frozen=True, slots=True)
class Instance:
    name: str
    spec: Json
    priority: int
    targets: tuple[str, ...]
    place: str  # the file and line of its row
    cells: dict[str, str]  # how a table spells each value that was not read as text

    @property
    def file(self) -> str:
        return f"{self.name}.hsaco"


def expand(
    op: Node, targets: tuple[str, ...], read_file: Callable[[Node], tuple[str, bytes]]
) -> tuple[Instance, ...]:
    defaults: Row = op["defaults"].value if "defaults" in op.value else {}
    labels: Json = op["labels"].plain() if "labels" in op.value else {}
    unsupported: Json = op["unsupported"].plain() if "unsupported" in op.value else {}
    source = op["source"]
    name = op.value.get("name") or Node(PurePosixPath(source.value).stem, source.file, source.line)
    rows, total = [], 0
    for origin, row in _rows(op, {"name": name} | defaults, read_file):
        rows.append((origin, row))
        for key in row.keys() & unsupported.keys():
            raise origin.error(f"refused: the row sets {key}, but {unsupported[key]}")
        total += math.prod(len(choices) for choices in _choices(row).values())
        if total > MOST_INSTANCES:
            raise origin.error(f"expands to more than {MOST_INSTANCES:,} instances; split the op")
    instances = [
        instance for origin, row in rows for instance in _instances(origin, row, labels, targets)
    ]
    _refuse_twins(instances)
    for target in set(targets).difference(*{instance.targets for instance in instances}):
        raise op["targets"].error(f"no row is built for {target}; remove the target")
    return tuple(instances)


def _rows(
    op: Node, defaults: Row, read_file: Callable[[Node], tuple[str, bytes]]
) -> Iterator[tuple[Node, Row]]:
    """Each row with the line that it stands on, in op.yaml or in a table."""
    for node in op["instances"].value if "instances" in op.value else [Node({}, op.file, op.line)]:
        row = defaults | node.value
        if "table" not in row:
            yield node, row
            continue
        file, content = read_file(row.pop("table"))
        for line in table.read(content, file):
            validate_row(line)
            for key in line.value.keys() & node.value.keys():
                raise line.error(f"{key} is also set at {node.place}; keep one")
            yield line, row | line.value


def _choices(row: Row) -> dict[str, list[Any]]:
    choices = {}
    for key, node in sorted(row.items()):
        if key not in _ROW_KEYS:
            choices[key] = node.plain() if isinstance(node.value, list) else [node.plain()]
            if not choices[key]:
                raise node.error(f"{key} is an empty list, so the row builds nothing; remove it")
    return choices


def _instances(
    origin: Node, row: Row, labels: Json, op_targets: tuple[str, ...]
) -> Iterator[Instance]:
    targets = target_names(row["targets"]) if "targets" in row else op_targets
    for target in targets:
        if target not in op_targets:
            raise row["targets"].error(f"{target} is not among the op's targets; add it there")
    priority = row["priority"].value if "priority" in row else 0
    choices = _choices(row)
    cells = {key: row[key].cell for key in choices if row[key].cell}
    template = row["name"]
    for slot in _SLOT.findall(template.value):
        if slot not in choices:
            raise origin.error(f"the row gives the name no {slot!r}; {suggest(slot, choices)}")
    for values in itertools.product(*choices.values()):
        spec = dict(zip(choices, values, strict=True))
        name = _name(template.value, spec, labels)
        if not _NAME.fullmatch(name):
            odd = [key for key, value in spec.items() if not _NAME.fullmatch(f"_{key_text(value)}")]
            cause = "".join(
                f", as {key} is {spec[key]!r} instead of one plain value" for key in odd[:1]
            )
            raise origin.error(
                f"the name {name[:80]!r} is not a safe file name{cause}; "
                "use up to 200 letters, digits and `_.+=-`, and no leading dot"
            )
        yield Instance(name, spec, priority, targets, origin.place, cells)


def _name(template: str, spec: Json, labels: Json) -> str:
    def fill(slot: re.Match[str]) -> str:
        text = key_text(spec[slot[1]])
        return str(labels.get(slot[1], {}).get(text, text))

    return _SLOT.sub(fill, template)


def _refuse_twins(instances: list[Instance]) -> None:
    # Names that differ only in case are one file on Windows and macOS.
    seen: dict[tuple[str, str], Instance] = {}
    for instance in instances:
        spec = canonical(instance.spec)
        for target in instance.targets:
            for key, fault in (
                (instance.name.lower(), "name is also given to the row at {}; make them differ"),
                (spec, "spec is also that of the row at {}; remove one"),
            ):
                first = seen.setdefault((target, key), instance)
                if first is not instance:
                    message = (
                        f"duplicate instance {instance.name!r}: its {fault.format(first.place)}"
                    )
                    raise FormatError(f"{instance.place}: {message}")
