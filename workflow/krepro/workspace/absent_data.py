"""Say why a folder's objects are absent: not pulled yet, never published, or the remote cannot tell.

Only `status` and the CMake module ask a server, and only about folders that lack their data. Every
other check keeps to this machine.
"""

import enum
import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from krepro.errors import KreproError
from krepro.formats.pointer import Pointer
from krepro.model.finding import Code, Finding
from krepro.model.folder import Folder
from krepro.model.repairs import Advice, CheckOut, Pull, command, regenerate
from krepro.model.workspace import Workspace
from krepro.storage.dvc.project import DvcProject
from krepro.storage.remote import CONNECTIONS, Remote, WithheldError, open_remote
from krepro.workspace import default_remote
from krepro.workspace.checks.records import check_records
from krepro.workspace.stored_objects import prepare_dvc_project

TIMEOUT_VARIABLE = "KREPRO_REMOTE_TIMEOUT"
_DEFAULT_SECONDS = 10
_MAX_SECONDS = 3600
# The other plugins may prompt, open a browser, or look for credentials at a cloud's metadata service.
_QUIET_PROTOCOLS = ("s3", "http", "https")
_CODES = (Code.DATA_NOT_PULLED, Code.DATA_OTHER_REVISION)


class _Answer(enum.Enum):
    """What a remote says about one version of a folder."""

    PRESENT = enum.auto()
    ABSENT = enum.auto()
    NOT_SHARED = enum.auto()  # it is absent from the default remote, which no other clone has
    WITHHELD = enum.auto()
    NOT_ASKED = enum.auto()


def explain_absent_data(workspace: Workspace, findings: Sequence[Finding]) -> list[Finding]:
    """Return the findings, with what its remote says added to each one about a folder's absent data."""
    paths = {
        finding.path
        for finding in findings
        if finding.code in _CODES and not isinstance(finding.repair, CheckOut)
    }
    if not paths:
        return list(findings)
    folders = {folder.path: folder for folder in workspace.folders() if folder.path in paths}
    pointers = {}
    for folder in folders.values():
        if tracked := check_records(workspace, folder).pointer:
            pointers[folder] = tracked
    answers = _ask_remotes(workspace, pointers)

    explained = []
    for finding in findings:
        if finding.code in _CODES and folders.get(finding.path) in answers:
            folder = folders[finding.path]
            finding = _explain(workspace, finding, folder, pointers[folder], answers[folder])
        explained.append(finding)
    return explained


def _explain(
    workspace: Workspace, finding: Finding, folder: Folder, tracked: Pointer, answer: _Answer | str
) -> Finding:
    """Return a folder's finding in the light of its remote's answer, or of why it gave none."""
    remote = f"the remote {prepare_dvc_project(workspace).remote_name(tracked)!r}"
    has_other_data = finding.code is Code.DATA_OTHER_REVISION
    state = finding.message if has_other_data else "has not been pulled"
    if answer is _Answer.PRESENT:
        return finding
    if answer is _Answer.NOT_SHARED:
        message = f"was never published to a remote that this clone has. It {finding.message}"
        return replace(finding, message=message)
    if isinstance(answer, str):
        return replace(
            finding, message=f"{state}, and whether it was published is unknown: {answer}"
        )

    op, lock = workspace.ops[folder.op_path], workspace.lock(folder)
    objects = lock.objects.values() if lock else ()
    can_be_built = op.has_source and not any(
        built.is_kept or op.is_pinned(folder.target, built) for built in objects
    )
    if can_be_built:
        publishing = "a maintainer runs `krepro publish --from-source`"
    else:
        publishing = (
            f"whoever has its objects runs `{command('krepro', 'publish', '--ops', op.path)}`"
        )

    if answer is not _Answer.ABSENT:
        if answer is _Answer.WITHHELD:
            doubt = f"{remote} denies access to it. Either you may not read it, or it was never published"
        else:
            doubt = "if the pull cannot find it on the remote, it was never published"
        message = f"{state}; {doubt}. Then {publishing}"
        if can_be_built:
            message += f", or you build it in a full install with `{regenerate(folder)}`"
        return replace(finding, message=message)

    if tracked.is_pushed:
        message = f"was never published to {remote}, or `krepro gc` has freed it. To publish it, {publishing}"
    else:
        message = "is never published, since its pointer says `push: false`"
    if has_other_data:
        message = f"holds the objects of another revision. This one {message}"
    repair = finding.repair
    if can_be_built:
        message += ". To get the objects now, build them"
        repair = regenerate(folder)
    elif isinstance(repair, Pull):
        repair = Advice(f"ask whoever committed {folder.pointer} for its objects")
    return replace(finding, message=message, repair=repair)


def _ask_remotes(
    workspace: Workspace, pointers: Mapping[Folder, Pointer]
) -> dict[Folder, _Answer | str]:
    """Return each folder's answer, or the reason why its remote gave none.

    A folder is left out if its finding says all that there is to say.
    """
    dvc = prepare_dvc_project(workspace)
    answers: dict[Folder, _Answer | str] = {}
    on_servers = {}
    for folder, tracked in pointers.items():
        name = dvc.remote_name(tracked)
        if not dvc.is_installed:
            answers[folder] = _Answer.NOT_ASKED if tracked.is_pushed else _Answer.ABSENT
        elif not tracked.is_pushed:
            answers[folder] = _Answer.ABSENT
        elif (settings := dvc.remote(name)) is None:
            answers[folder] = f"DVC has no remote {name!r}; add it with `dvc remote add {name} URL`"
        elif settings.folder is None:
            if settings.protocol in _QUIET_PROTOCOLS and not settings.asks_for_password:
                on_servers[folder] = tracked
            else:
                answers[folder] = _Answer.NOT_ASKED
        elif default_remote.is_default(workspace.root, settings.folder):
            if dvc.lost_files(tracked) is None:
                answers[folder] = _Answer.NOT_SHARED
        elif not settings.folder.is_dir():
            answers[folder] = f"the remote {name!r} is {settings.folder}, which does not exist here"
        elif dvc.lost_files(tracked) is None:
            answers[folder] = _Answer.ABSENT
    return answers | _ask_servers(dvc, on_servers)


def _ask_servers(
    dvc: DvcProject, pointers: Mapping[Folder, Pointer]
) -> dict[Folder, _Answer | str]:
    """Look for each folder's listing on its server, and give up on all of them at one deadline.

    The plugins retry for minutes and cannot be interrupted, so they run in daemon threads.
    """
    if not pointers:
        return {}
    seconds = _read_timeout()
    if not seconds:
        return dict.fromkeys(pointers, _Answer.NOT_ASKED)
    # With no credentials, botocore would look for some at EC2's metadata service.
    os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    answers: dict[Folder, _Answer | str] = {}
    by_remote: dict[str, list[Folder]] = {}
    for folder, tracked in pointers.items():
        name = dvc.remote_name(tracked)
        by_remote.setdefault(name, []).append(folder)
        answers[folder] = (
            f"the remote {name!r} did not answer in {seconds} s; check its URL and the network"
        )

    def ask(remote: Remote, waiting: Iterator[Folder]) -> None:
        for folder in waiting:
            try:
                is_there = remote.get(pointers[folder].contents.md5) is not None
                answers[folder] = _Answer.PRESENT if is_there else _Answer.ABSENT
            except WithheldError:
                answers[folder] = _Answer.WITHHELD
            except KreproError as error:
                answers.update(dict.fromkeys([folder, *waiting], str(error)))

    threads = []
    for name, folders in by_remote.items():
        try:
            remote = open_remote(dvc, name)  # This does not connect yet.
        except KreproError as error:
            answers.update(dict.fromkeys(folders, str(error)))
            continue
        arguments = (remote, iter(folders))
        for _ in folders[:CONNECTIONS]:
            threads.append(threading.Thread(target=ask, args=arguments, daemon=True))
    deadline = time.monotonic() + seconds
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    return dict(answers)


def _read_timeout() -> int:
    text = os.environ.get(TIMEOUT_VARIABLE) or str(_DEFAULT_SECONDS)
    if not (text.isdecimal() and len(text) < 9 and int(text) <= _MAX_SECONDS):
        raise KreproError(
            f"{TIMEOUT_VARIABLE}: {text!r} is not a number of seconds from 0 to {_MAX_SECONDS}; "
            f"run `unset {TIMEOUT_VARIABLE}`"
        )
    return int(text)
