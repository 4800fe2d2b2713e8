"""Prepare an imported op's `op.yaml` and notice, which state its objects' origin and licence."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from krepro.common import Json
from krepro.common.digests import sha256
from krepro.errors import KreproError
from krepro.formats import urls, yaml_edit, yaml_text
from krepro.formats.amdgpu import TARGETS
from krepro.model import op as op_file
from krepro.model.folder import Folder
from krepro.model.workspace import Workspace
from krepro.producers import prebuilt
from krepro.regen.imported_folders import read_recorded_digests
from krepro.storage.checkout import Checkout
from krepro.storage.files import read_if_present
from krepro.storage.git import Git, find_repository_root

_NOTICE = "NOTICE"
_UNKNOWN = "NOASSERTION"  # SPDX's word for a fact that nobody has stated
# The lookahead excludes other licences, such as Boost's, that begin with the same words.
_START_OF_MIT = re.compile(
    rb"Permission is hereby granted, free of charge(?!,\s+to\s+any\s+person\s+or)"
)
_NO_URL = "a git repository with no public URL"
_DIRTY = " with uncommitted changes"
# This matches an origin that `_detect_origin` wrote, as opposed to one that a user wrote.
_DETECTED_ORIGIN = re.compile(rf" at [0-9a-f]{{40,64}}({_DIRTY})?, \S+$")
_LICENCE_FILE = re.compile(r"(LICEN[CS]E|COPYING|NOTICE)(\.(txt|md))?", re.IGNORECASE)


@dataclass(frozen=True)
class Attribution:
    """The origin, licence and notice that the user gave. krepro tries to detect any that is None."""

    origin: str | None = None
    license: str | None = None
    notice: Path | None = None


@dataclass(frozen=True)
class NewText:
    """The new content of a text file."""

    content: bytes
    loses_text: bool  # if so, the existing file moves to the quarantine first


@dataclass
class OpFiles:
    """The files of an op that must change, by path, and the warnings about them."""

    texts: dict[str, NewText] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def plan_op_files(
    workspace: Workspace,
    op_path: str,
    keys: Json,
    tree: Path,
    credit: Attribution,
    contents: Iterable[bytes],
    *,
    copies_licence: bool = True,
) -> OpFiles:
    """Return the new op.yaml and notice of an op that is imported from `tree`, without writing them.

    op.yaml gets `keys` as well as the attribution. With `copies_licence`, a licence file that is
    found with the objects becomes the op's notice, unless the user gave a notice. `contents`
    are the incoming objects: the op's old origin holds only for the bytes that it was stated for.
    """
    file = f"{op_path}/{op_file.FILE}"
    content = workspace.read(file)
    if content is None:
        content = f"producer: {prebuilt.PRODUCER.name}\n".encode()
    old = yaml_text.read(content, file).plain()
    if not isinstance(old, dict) or old.get("producer") != prebuilt.PRODUCER.name:
        raise KreproError(f"{file}: is an op that is built from source; choose another --op")

    result = OpFiles()
    notice = credit.notice.read_bytes() if credit.notice else _find_licence(tree, workspace.root)
    guessed_licence = "MIT" if notice and _START_OF_MIT.search(notice) else _UNKNOWN
    origin = credit.origin or _detect_origin(tree, workspace.root)
    old_origin = old.get("origin") or _UNKNOWN
    is_detected_again = not credit.origin and _is_same_repository(origin, old_origin)
    is_vouched_for = origin == old_origin or is_detected_again
    if not is_vouched_for and _has_other_bytes(workspace, op_path, contents):
        if origin is None and old_origin != _UNKNOWN:
            origin = _UNKNOWN
            result.warnings.append(f"{file}: its origin was stated for other bytes, and is dropped")
        if not credit.license and old.get("license", _UNKNOWN) != _UNKNOWN:
            result.warnings.append(
                f"{file}: keeps the licence {old['license']}, which was stated for other bytes; "
                "--license replaces it"
            )
    values: Json = {
        **keys,
        "origin": urls.without_credentials(str(origin or old_origin)),
        "license": credit.license or old.get("license") or guessed_licence,
    }
    if values["origin"] == _UNKNOWN:
        result.warnings.append(f"no origin is known; give --origin, or edit {file}")
    if values["license"] == _UNKNOWN:
        result.warnings.append(f"no licence is known; give --license and --notice, or edit {file}")

    if notice and (credit.notice or copies_licence):
        values["notice"] = _NOTICE if credit.notice else old.get("notice", _NOTICE)
        path = f"{op_path}/{values['notice']}"
        existing = workspace.read(path)
        if existing is None or (credit.notice and existing != notice):
            result.texts[path] = NewText(notice, loses_text=existing is not None)
        elif existing != notice:
            result.warnings.append(
                f"{path}: is kept, but differs from the licence beside {tree}; --notice replaces it"
            )

    changed = {key: value for key, value in values.items() if old.get(key) != value}
    if changed:
        edited = yaml_edit.with_values(content, changed)
        had_origin = old_origin != _UNKNOWN
        replaces_origin_unasked = "origin" in changed and had_origin and not credit.origin
        loses_origin = replaces_origin_unasked and not _DETECTED_ORIGIN.search(str(old["origin"]))
        result.texts[file] = NewText(edited.content, edited.loses_comments or loses_origin)
    return result


def _has_other_bytes(workspace: Workspace, op_path: str, contents: Iterable[bytes]) -> bool:
    """Return whether an op has objects already, and some of `contents` are not among them."""
    recorded = {
        digest
        for target in TARGETS
        for versions in read_recorded_digests(workspace, Folder(op_path, target)).values()
        for digest in versions
    }
    return bool(recorded) and any(sha256(content) not in recorded for content in contents)


def _find_source_checkout(tree: Path, workspace_root: Path) -> Path | None:
    """Return the git checkout that holds `tree`, or None if there is none or it is the workspace's.

    A single file counts only if git tracks it, since a download can land in any checkout.
    """
    folder = tree if tree.is_dir() else tree.parent
    checkout = find_repository_root(folder.resolve())
    if checkout is None or workspace_root.is_relative_to(checkout):
        return None
    if not (tree.is_dir() or Checkout(folder).tracked([tree.name])):
        return None
    return checkout


def _find_licence(tree: Path, workspace_root: Path) -> bytes | None:
    """Return the joined text of the licence files in `tree`, or else at the top of its checkout."""
    folders = [tree] if tree.is_dir() else []
    if checkout := _find_source_checkout(tree, workspace_root):
        folders.append(checkout)
    for folder in folders:
        files = [path for path in sorted(folder.iterdir()) if _LICENCE_FILE.fullmatch(path.name)]
        texts = [text for text in map(read_if_present, files) if text]
        if texts:
            return b"\n".join(texts)
    return None


def _is_same_repository(origin: object, other: object) -> bool:
    """Return whether two detected origins start with the URL of one repository."""
    url, other_url = (str(each).partition(" at ")[0] for each in (origin, other))
    return url == other_url != _NO_URL


def _detect_origin(tree: Path, workspace_root: Path) -> str | None:
    """Return the repository, commit and subfolder of `tree`, or None if it has no commit of its own."""
    checkout = _find_source_checkout(tree, workspace_root)
    if checkout is None:
        return None
    folder = tree if tree.is_dir() else tree.parent
    git = Git(folder)
    try:
        commit = git.head()
    except KreproError as error:
        raise KreproError(f"{error}\nOr say where the objects come from, with --origin.") from None
    if commit is None:
        return None
    dirty = _DIRTY if Checkout(folder).uncommitted() else ""
    repository = git.public_url() or _NO_URL
    subfolder = f"{git.prefix or ''}{'' if tree.is_dir() else tree.name}".rstrip("/") or "."
    return f"{repository} at {commit}{dirty}, {subfolder}"
