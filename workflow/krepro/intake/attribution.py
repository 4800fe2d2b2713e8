"""Write an imported op's `op.yaml` and notice: where its objects come from, and under which licence."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from krepro.common import Json
from krepro.errors import KreproError
from krepro.formats import urls, yaml_edit, yaml_text
from krepro.model import op as op_file
from krepro.model.workspace import Workspace
from krepro.producers import prebuilt
from krepro.storage.checkout import Checkout
from krepro.storage.files import read_if_present
from krepro.storage.git import Git, repository_of

_NOTICE = "NOTICE"
_UNKNOWN_LICENCE = "NOASSERTION"
# Other licences, such as Boost's, begin with the same words.
_START_OF_MIT = re.compile(
    rb"Permission is hereby granted, free of charge(?!,\s+to\s+any\s+person\s+or)"
)
_DIRTY = " with uncommitted changes"
_FOUND_ORIGIN = re.compile(rf" at [0-9a-f]{{40,64}}({_DIRTY})?, \S+$")  # as `_origin` writes one
_LICENCE_FILE = re.compile(r"(LICEN[CS]E|COPYING|NOTICE)(\.(txt|md))?", re.IGNORECASE)


@dataclass(frozen=True)
class Attribution:
    """What the user said. Whatever is None is looked for beside the files."""

    origin: str | None = None
    license: str | None = None
    notice: Path | None = None


@dataclass(frozen=True)
class NewText:
    """What a file has to become."""

    content: bytes
    loses_text: bool  # of the file that is there, which is therefore displaced


@dataclass
class OpFiles:
    """The op's files that have to change, by path."""

    texts: dict[str, NewText] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def op_files(
    workspace: Workspace,
    op_path: str,
    keys: Json,
    tree: Path,
    credit: Attribution,
    *,
    looks_for_a_notice: bool = True,
) -> OpFiles:
    """`keys` are set in op.yaml, besides the credit."""
    file = f"{op_path}/{op_file.FILE}"
    content = workspace.read(file)
    if content is None:
        content = f"producer: {prebuilt.PRODUCER.name}\n".encode()
    old = yaml_text.read(content, file).plain()
    if not isinstance(old, dict) or old.get("producer") != prebuilt.PRODUCER.name:
        raise KreproError(f"{file}: is an op that is built from source; choose another --op")

    result = OpFiles()
    notice = credit.notice.read_bytes() if credit.notice else _licence_text(tree, workspace.root)
    guessed_licence = "MIT" if notice and _START_OF_MIT.search(notice) else _UNKNOWN_LICENCE
    origin = credit.origin or _origin(tree, workspace.root)
    values: Json = {
        **keys,
        "origin": urls.without_credentials(str(origin or old.get("origin") or tree.resolve().name)),
        "license": credit.license or old.get("license") or guessed_licence,
    }
    if values["license"] == _UNKNOWN_LICENCE:
        result.warnings.append(f"no licence is known; give --license and --notice, or edit {file}")
    if notice and (credit.notice or looks_for_a_notice):
        values["notice"] = _NOTICE if credit.notice else old.get("notice", _NOTICE)
        path = f"{op_path}/{values['notice']}"
        present = workspace.read(path)
        if present is None or (credit.notice and present != notice):
            result.texts[path] = NewText(notice, loses_text=present is not None)
        elif present != notice:
            result.warnings.append(
                f"{path}: is kept, but differs from the licence beside {tree}; --notice replaces it"
            )
    if changed := {key: value for key, value in values.items() if old.get(key) != value}:
        edited = yaml_edit.with_values(content, changed)
        is_unasked = "origin" in changed and "origin" in old and not credit.origin
        loses_origin = is_unasked and not _FOUND_ORIGIN.search(str(old["origin"]))
        result.texts[file] = NewText(edited.content, edited.loses_comments or loses_origin)
    return result


def _own_repository(tree: Path, workspace_root: Path) -> Path | None:
    """The checkout that the files come from, unless it is the workspace's own."""
    top = repository_of(tree.resolve())
    return None if top is None or workspace_root.is_relative_to(top) else top


def _licence_text(tree: Path, workspace_root: Path) -> bytes | None:
    for folder in filter(None, (tree, _own_repository(tree, workspace_root))):
        files = [path for path in sorted(folder.iterdir()) if _LICENCE_FILE.fullmatch(path.name)]
        if text := b"\n".join(filter(None, map(read_if_present, files))):
            return text
    return None


def _origin(tree: Path, workspace_root: Path) -> str | None:
    top = _own_repository(tree, workspace_root)
    git = Git(tree)
    try:
        commit = git.head() if top else None
    except KreproError as error:
        raise KreproError(f"{error}\nOr say where the objects come from, with --origin.") from None
    if top is None or commit is None:
        return None
    state = _DIRTY if Checkout(tree).uncommitted() else ""
    return f"{git.public_url() or top.name} at {commit}{state}, {(git.prefix or './').rstrip('/')}"
