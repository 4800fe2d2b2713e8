"""`params.yaml`: the settings of a whole workspace."""

import re
from dataclasses import dataclass

from krepro.common import Json
from krepro.errors import NewerFormatError
from krepro.formats import yaml_text
from krepro.formats.amdgpu import TARGETS
from krepro.formats.paths import stays_inside
from krepro.formats.yaml_text import Node
from krepro.model import schema

FILE = "params.yaml"
VERSION = 1
DEFAULT_ROOTS = ("flydsl", "rocke", "external")
DEFAULT_LIMITS = {"seconds": 300, "memory_mb": 4096}


@dataclass(frozen=True)
class Params:
    roots: tuple[str, ...]
    toolchain: Json  # an op may override its keys, and those of `limits`
    limits: Json
    heuristics: str
    architectures: tuple[str, ...]  # empty: all that the ops serve
    zstd: str | None


def read_versioned(content: bytes, file: str, schema_name: str, known: int) -> Node:
    """A newer file is refused as such, before its unknown keys can be taken for mistakes."""
    document = yaml_text.read(content, file)
    stated = document.value.get("version") if isinstance(document.value, dict) else None
    if stated is not None and type(stated.value) is int and stated.value > known:
        raise NewerFormatError(stated.place, stated.value, known)
    schema.validate(document, schema_name)
    return document


def split_names(text: str) -> list[str]:
    """A list as people type one: with commas, semicolons or spaces."""
    return [name for name in re.split(r"[,;\s]+", text) if name]


def target_names(node: Node) -> tuple[str, ...]:
    names = []
    for item in node.value if isinstance(node.value, list) else [node]:
        for name in split_names(item.value.lower()):
            if name not in TARGETS:
                raise item.error(f"unknown target {name!r}; {schema.suggest(name, TARGETS)}")
            names.append(name)
    return tuple(names)


def read(content: bytes) -> Params:
    document = read_versioned(content, FILE, "params", VERSION)
    values = document.plain()
    roots = [root.strip().rstrip("/") for root in values.get("roots", DEFAULT_ROOTS)]
    for root in roots:
        if not stays_inside(root) or root.split("/")[0] == "build":
            raise document["roots"].error(
                f"roots: {root!r} must be inside the workspace, and not in build/"
            )
    pack = values.get("pack", {})
    return Params(
        roots=tuple(dict.fromkeys(roots)),
        toolchain=values["toolchain"],
        limits=DEFAULT_LIMITS | values.get("limits", {}),
        heuristics=values.get("descriptors", {}).get("heuristics", "portable"),
        architectures=(
            target_names(document["pack"]["architectures"]) if pack.get("architectures") else ()
        ),
        zstd=pack.get("zstd"),
    )
