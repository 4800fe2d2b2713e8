"""The inputs of a compile: the facts that it can learn from a workspace.

Paths are relative to the workspace's root and use `/`. The root itself is `.`.
"""

import enum
import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from krepro.common import Json

_EXTENSION_MODULE = re.compile(r"([^.]+)(\.[^.]+)?\.so")
FOLDER_MARK, LINK_MARK = "/", "/link"  # A listing appends these to folders and links.


class Kind(enum.StrEnum):
    """The kind of fact that a compile learned about a path."""

    FILE = "file"  # a file was read or found; the value is its digest
    EXACT = "exact"  # a text file was read as bytes, so its line endings count in this digest
    ABSENT = "absent"
    FOLDER = "folder"  # a folder was found
    LINK = "link"  # a link was followed or read; the value is its target
    EXIT = "exit"  # a link out of the workspace was read; the value is its target's digest
    LISTING = "listing"  # a folder was listed; the value is the names in it
    IMPORT = "import"  # `folder/name`: each file that could provide that module is an input too


_KEYS_OF_TEXT_VALUES = {Kind.EXACT: "exact", Kind.LINK: "links", Kind.EXIT: "exits"}


class Input(NamedTuple):
    """One fact that a compile learned about a path."""

    path: str
    kind: Kind
    value: str | tuple[str, ...] = ""


Inputs = frozenset[Input]


class Gap(enum.StrEnum):
    """A reason why an object may depend on more than its recorded inputs."""

    UNOBSERVED = "unobserved"
    # Only the locks of an earlier release record the next two.
    OUTSIDE = "outside"  # the compile read a file outside the workspace
    CREATED = "created"  # it created a file that it had looked for, so the next compile differs


class Event(enum.StrEnum):
    """What has happened to an input since it was recorded. The values appear in messages."""

    CHANGED = "changed"
    APPEARED = "has appeared"
    DELETED = "was deleted"


class Change(NamedTuple):
    """A path that differs from what a compile saw."""

    path: str
    event: Event


def files_of(inputs: Iterable[Input]) -> dict[str, str]:
    """Return the digest of each file that was read or found, by path."""
    return {path: str(digest) for path, kind, digest in sorted(inputs) if kind is Kind.FILE}


def without_implied(inputs: Inputs) -> Inputs:
    """Return the inputs without those that follow from other inputs.

    Versions of Python differ in how many such redundant lookups they make.
    """
    modules = {path for path, kind, _ in inputs if kind is Kind.IMPORT}
    listed = {path for path, kind, _ in inputs if kind is Kind.LISTING}
    known_folders = {"."} | listed
    for path, kind, _ in inputs:
        if kind not in (Kind.ABSENT, Kind.IMPORT):
            known_folders.update(parents(path))

    def is_implied(candidate: Input) -> bool:
        if candidate.kind not in (Kind.ABSENT, Kind.FOLDER):
            return False
        folder, file = posixpath.split(candidate.path)
        # A listing omits some names that start with a dot, and the root's listing omits more.
        if folder and folder in listed and not file.startswith("."):
            return True
        if candidate.kind is Kind.FOLDER:
            return candidate.path in known_folders
        name = module_in(file)
        if name is None:
            return False
        module = folder if name == "__init__" else join(folder, name)
        return module in modules

    return frozenset(candidate for candidate in inputs if not is_implied(candidate))


def to_json(inputs: Iterable[Input]) -> Json:
    """Return the inputs as a lock and a worker's response store them, omitting empty keys."""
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
    """Return the inputs that `to_json` stored under these keys."""
    inputs = [Input(path, Kind.FOLDER) for path in keys.get("folders", ())]
    for path, digest in keys.get("inputs", {}).items():
        if digest is None:
            inputs.append(Input(path, Kind.ABSENT))
        else:
            inputs.append(Input(path, Kind.FILE, digest))
    for kind, key in _KEYS_OF_TEXT_VALUES.items():
        inputs += [Input(path, kind, value) for path, value in keys.get(key, {}).items()]
    for path, names in keys.get("listings", {}).items():
        inputs.append(Input(path, Kind.LISTING, tuple(names)))
    for folder, names in keys.get("imports", {}).items():
        inputs += [Input(join(folder, name), Kind.IMPORT) for name in names]
    return frozenset(inputs)


def join(folder: str, name: str) -> str:
    """Join a folder and a name, with no `./` for the root."""
    return name if folder in ("", ".") else f"{folder}/{name}"


def parents(path: str) -> Iterator[str]:
    """Yield the folders above a path, nearest first, without the root."""
    while path := path.rpartition("/")[0]:
        yield path


def bare_name(listed: str) -> str:
    """Return a name from a listing without its FOLDER_MARK or LINK_MARK."""
    return listed.partition("/")[0]


def module_in(file: str) -> str | None:
    """Return the name of the module that a file would provide, or None if it is no module."""
    if file.endswith(".py"):
        return file.removesuffix(".py")
    extension = _EXTENSION_MODULE.fullmatch(file)
    return extension[1] if extension else None
