"""Check that others can get what a release names: its commit's files, and the published objects."""

import os
import shlex
from collections.abc import Iterable, Iterator

from krepro.common.input_tree import input_digest
from krepro.common.inputs import Inputs, files_of
from krepro.model.finding import Code, Finding, warning
from krepro.model.repairs import Advice
from krepro.model.workspace import Workspace
from krepro.provenance.temporary_copy import Copy
from krepro.remote.verify_blobs import Remotes
from krepro.storage.checkout import Checkout
from krepro.storage.git import data_folder
from krepro.workspace.folder_state import FolderState
from krepro.workspace.stored_objects import prepare_dvc_project

_MOST_NAMED_FILES = 20


def check_clean(workspace: Workspace) -> Iterator[Finding]:
    """Yield an error for the files and submodules that differ from HEAD, or that git does not track."""
    paths = Checkout(workspace.root).uncommitted()
    advice = Advice(
        "commit what belongs in the release, and move the rest out of the workspace, "
        "as `git stash --include-untracked` does"
    )
    for number, path in enumerate(paths[:_MOST_NAMED_FILES], start=1):
        message = "is not committed as it is here"
        if number == _MOST_NAMED_FILES < len(paths):
            message += f", and neither are {len(paths) - number:,} more files"
        yield Finding(Code.UNCOMMITTED, path, message, advice)


def check_shipped_files(
    workspace: Workspace, head: Copy, paths: Iterable[str]
) -> Iterator[Finding]:
    """Yield an error for each of these files that differs from HEAD's in any byte.

    Git takes a file with other line endings for unchanged, but a shard holds its very bytes.
    """
    for path in paths:
        if workspace.read(path) != head.read(path):
            message = (
                "goes into the tarballs, but has other bytes than in HEAD, such as CRLF for LF"
            )
            # The file may lie behind a link or in a submodule, and `git cat-file` follows neither.
            real = os.path.relpath(os.path.realpath(workspace.root / path), workspace.root)
            folder, name = os.path.split(real)
            git = f"git -C {shlex.quote(folder or '.')}"
            restore = f"{git} cat-file blob {shlex.quote(f'HEAD:./{name}')} >{shlex.quote(real)}"
            advice = Advice(f"run `{restore} && {git} add -- {shlex.quote(name)}`")
            yield Finding(Code.UNCOMMITTED, path, message, advice)


def check_reference_inputs(head: Copy, runs: Iterable[Inputs]) -> Iterator[Finding]:
    """Yield an error for each file that a reference read, unless HEAD has it with that content.

    Such a file may be ignored, or lie above the workspace, where `check_clean` does not look.
    """
    for path, digest in sorted({pair for inputs in runs for pair in files_of(inputs).items()}):
        content = head.read(path) if head.contains(path) else None
        if content is None or input_digest(content) != digest:
            message = "was read by a reference, but is not committed as it was read"
            advice = Advice(
                "commit the file itself, and not a link out of the repository or a DVC pointer; "
                "use `git add --force` if git ignores it"
            )
            yield Finding(Code.UNCOMMITTED, path, message, advice)


def check_remotes(workspace: Workspace, states: list[FolderState]) -> Iterator[Finding]:
    """Yield the findings about folders that are on no remote, or on one that only this clone has.

    The audit has already read every blob of the other folders.
    """
    pointers = []
    for state in states:
        if state.pointer and state.pointer.is_pushed:
            pointers.append(state.pointer)
        elif state.pointer:
            message = "says `push: false`, so its objects are on no remote"
            advice = Advice(
                f"remove `push: false` from {state.folder.pointer}, commit, and run "
                f"`krepro publish`; or release with `--without {state.folder.path}`"
            )
            yield Finding(Code.NOT_PUSHED, state.folder.pointer, message, advice)
    yield from Remotes(workspace).check_before_push(pointers)

    project = prepare_dvc_project(workspace)
    own_data = data_folder(workspace.root)
    for name in sorted({project.remote_name(pointer) for pointer in pointers}):
        settings = project.remote(name)
        folder = settings.folder.resolve() if settings and settings.folder else None
        if folder and own_data and folder.is_relative_to(own_data.parent):
            message = f"is the remote {name!r}, so the objects are published only in this clone"
            advice = Advice(
                f"before you delete the clone, run `dvc remote modify {name} url URL` and "
                "`krepro publish`"
            )
            yield warning(
                Code.REMOTE_PRIVATE, os.path.relpath(folder, workspace.root), message, advice
            )
