"""What a compile can learn from a workspace.

A path is named from the workspace's root, with `/`, and the root itself is `.`.
"""

import enum
import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from krepro.common import Json

_EXTENSION_MODULE = re.compile(r"([^.]+)(\.[^.]+)?\.so")
FOLDER_MARK, LINK_MARK = "/", "/link"  # after a name in a listing


class Kind(enum.StrEnum):
    """What a compile learned of a path."""

    FILE = "file"  # was read or found; its value is the digest
    EXACT = "exact"  # a text file was read as bytes, so its line endings count in this digest
    ABSENT = "absent"
    FOLDER = "folder"  # was found
    LINK = "link"  # was followed or read; its value is where it leads
    EXIT = "exit"  # a link out of the workspace was read; its value is the digest of its target
    LISTING = "listing"  # its value is the names
    IMPORT = "import"  # `folder/name`: each file that could provide that module is an input too


_KEYS_OF_TEXT_VALUES = {Kind.EXACT: "exact", Kind.LINK: "links", Kind.EXIT: "exits"}


class Input(NamedTuple):
    """One thing that a compile learned."""

    path: str
    kind: Kind
    value: str | tuple[str, ...] = ""


Inputs = frozenset[Input]


class Gap(enum.StrEnum):
    """Why an object may depend on more than its recorded inputs."""

    UNOBSERVED = "unobserved"
    # Only an earlier release recorded these two.
    OUTSIDE = "outside"  # it read a file from beyond the workspace
    CREATED = "created"  # it made a file that it had looked for, which the next compile will find


class Event(enum.StrEnum):
    """What has happened to an input since, in the words of a message."""

    CHANGED = "changed"
    APPEARED = "has appeared"
    DELETED = "was deleted"


class Change(NamedTuple):
    """A path that is no longer as a compile saw it."""

    path: str
    event: Event


def files_of(inputs: Iterable[Input]) -> dict[str, str]:
    """The digest of each file that was read or found."""
    return {each.path: str(each.value) for each in sorted(inputs) if each.kind is Kind.FILE}


def without_implied(inputs: Inputs) -> Inputs:
    """Leave out what other inputs already say, since Pythons differ in how much of it they ask."""
    modules = {each.path for each in inputs if each.kind is Kind.IMPORT}
    listed = {each.path for each in inputs if each.kind is Kind.LISTING}
    folders = {"."} | listed
    for each in inputs:
        if each.kind not in (Kind.ABSENT, Kind.IMPORT):
            folders.update(parents(each.path))

    def is_implied(each: Input) -> bool:
        if each.kind not in (Kind.ABSENT, Kind.FOLDER):
            return False
        folder, file = posixpath.split(each.path)
        # A listing leaves out some names that start with a dot. The root's leaves out more.
        if folder and folder in listed and not file.startswith("."):
            return True
        if each.kind is Kind.FOLDER:
            return each.path in folders
        name = module_in(file)
        return (
            name is not None and (folder if name == "__init__" else join(folder, name)) in modules
        )

    return frozenset(each for each in inputs if not is_implied(each))


def to_json(inputs: Iterable[Input]) -> Json:
    """The keys that a lock and a worker's answer hold them under. An empty one is left out."""
    keys: Json = {
        "inputs": {},
        "exact": {},
        "folders": [],
        "links": {},
        "exits": {},
        "listings": {},
        "imports": {},
    }
    for path, kind, value in sorted(inputs):
        match kind:
            case Kind.FILE | Kind.ABSENT:
                keys["inputs"][path] = value or None
            case Kind.FOLDER:
                keys["folders"].append(path)
            case Kind.EXACT | Kind.LINK | Kind.EXIT:
                keys[_KEYS_OF_TEXT_VALUES[kind]][path] = value
            case Kind.LISTING:
                keys["listings"][path] = list(value)
            case Kind.IMPORT:
                folder, name = posixpath.split(path)
                keys["imports"].setdefault(folder or ".", []).append(name)
    return {key: value for key, value in keys.items() if value}


def from_json(keys: Json) -> Inputs:
    found = [Input(path, Kind.FOLDER) for path in keys.get("folders", ())]
    for path, digest in keys.get("inputs", {}).items():
        found.append(Input(path, Kind.ABSENT) if digest is None else Input(path, Kind.FILE, digest))
    for kind, key in _KEYS_OF_TEXT_VALUES.items():
        found += [Input(path, kind, value) for path, value in keys.get(key, {}).items()]
    for path, names in keys.get("listings", {}).items():
        found.append(Input(path, Kind.LISTING, tuple(names)))
    for folder, names in keys.get("imports", {}).items():
        found += [Input(join(folder, name), Kind.IMPORT) for name in names]
    return frozenset(found)


def join(folder: str, name: str) -> str:
    return name if folder in ("", ".") else f"{folder}/{name}"


def parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def bare_name(listed: str) -> str:
    return listed.partition("/")[0]


def module_in(file: str) -> str | None:
    """The module that a file of this name would provide."""
    if file.endswith(".py"):
        return file.removesuffix(".py")
    extension = _EXTENSION_MODULE.fullmatch(file)
    return extension[1] if extension else None
