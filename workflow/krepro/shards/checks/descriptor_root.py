"""Compare a descriptor root on disk with what `krepro descriptors` would write."""

from dataclasses import replace

from krepro.descriptors.authored_root import authored_root_files
from krepro.descriptors.base import Content, digest_of_content
from krepro.errors import KreproError, NewerFormatError
from krepro.model.finding import Code, Finding
from krepro.model.folder import Folder
from krepro.model.repairs import Command, command, regenerate
from krepro.model.shard_layout import DESCRIPTORS
from krepro.model.workspace import Workspace
from krepro.shards.checks.packed_selection import has_records
from krepro.shards.foreign_files import FilesOnDisk, advise_removal, hash_files, unlisted_files
from krepro.shards.output_folder import DESCRIPTORS_STAMP, Ledger, OutputFolder, read_ledger
from krepro.shards.outputs import display_path, is_stamp
from krepro.workspace.selection import Selection, select


def compare_descriptor_root(
    workspace: Workspace, selection: Selection, output: OutputFolder
) -> list[Finding]:
    """Return a finding for each file that is missing, changed or extra.

    If the root also holds unselected folders, their files are compared with their locks too, and
    the repair keeps them.
    """
    on_disk = hash_files(output.root)
    flags = selection.flags
    if not on_disk:
        where = display_path(workspace, output.root)
        repair = _write_again(where, flags)
        return [Finding(Code.DESCRIPTOR_MISSING, where, "has not been written", repair)]

    expected = authored_root_files(workspace, selection.folders)
    extra = {path: on_disk[path] for path in on_disk.keys() - {*expected, DESCRIPTORS_STAMP}}
    ledger = read_ledger(output)
    uncertain: list[Folder] = []
    if extra and flags:
        written, uncertain = _find_unselected(workspace, selection, extra, ledger)
        if written:
            expected = authored_root_files(workspace, sorted([*selection.folders, *written]))
            flags = []

    findings = _find_differences(workspace, output, expected, on_disk, flags)
    if uncertain:
        findings = [_blame_lock(finding, uncertain[0]) for finding in findings]
    if findings and not output.is_default:
        foreign = set(unlisted_files(extra, ledger)) - expected.keys()
        findings = _adjust_for_foreign_files(workspace, output, findings, foreign)
    return findings


def _find_unselected(
    workspace: Workspace, selection: Selection, extra: FilesOnDisk, ledger: Ledger
) -> tuple[list[Folder], list[Folder]]:
    """Return the unselected folders that are in the root, and those that lack a valid lock.

    A folder is in the root if one of its files is among `extra`, and that file is in the ledger or
    has the right bytes.
    """
    written, uncertain = [], []
    for folder in sorted(set(select(workspace).folders) - set(selection.folders)):
        files = _known_files(workspace, folder)
        if files is None:
            uncertain.append(folder)
            continue
        for path in files.keys() & extra.keys():
            if path in ledger or extra[path] == digest_of_content(files[path]):
                written.append(folder)
                break
    return written, uncertain


def _known_files(workspace: Workspace, folder: Folder) -> dict[str, Content] | None:
    """Return a folder's files in the root, or None if it lacks a valid lock."""
    if not has_records(workspace, folder):
        return {}
    try:
        if workspace.lock(folder):
            return authored_root_files(workspace, [folder])
    except NewerFormatError:
        raise
    except KreproError:
        pass
    return None


def _find_differences(
    workspace: Workspace,
    output: OutputFolder,
    expected: dict[str, Content],
    on_disk: FilesOnDisk,
    flags: list[str],
) -> list[Finding]:
    where = display_path(workspace, output.root)
    repair = _write_again(where, flags)
    findings = []
    for path in [DESCRIPTORS_STAMP, *expected]:
        if path not in on_disk:
            findings.append(
                Finding(Code.DESCRIPTOR_MISSING, f"{where}/{path}", "is missing", repair)
            )
            continue
        if path == DESCRIPTORS_STAMP:
            # Only its start is compared, because in a user's folder the ledger follows.
            is_right = on_disk[path] is not None and is_stamp(output.stamp)
        else:
            is_right = on_disk[path] == digest_of_content(expected[path])
        if not is_right:
            message = "differs from what the objects and their specs give"
            findings.append(Finding(Code.DESCRIPTOR_CHANGED, f"{where}/{path}", message, repair))
    for path in on_disk:
        if path not in expected and path != DESCRIPTORS_STAMP:
            message = "belongs to no selected object"
            findings.append(Finding(Code.DESCRIPTOR_EXTRA, f"{where}/{path}", message, repair))
    return findings


def _write_again(where: str, flags: list[str]) -> Command:
    """Return the command that writes the descriptor root at `where`."""
    out_flag = [] if where == DESCRIPTORS else ["--out", where]
    return command("krepro", "descriptors", *flags, *out_flag)


def _blame_lock(finding: Finding, folder: Folder) -> Finding:
    """Turn a finding about an extra file into one about the lock that might explain the file."""
    if finding.code is not Code.DESCRIPTOR_EXTRA:
        return finding
    message = f"cannot be compared: it may belong to {folder.path}, which has no valid lock"
    return replace(finding, message=message, repair=regenerate(folder))


def _adjust_for_foreign_files(
    workspace: Workspace, output: OutputFolder, findings: list[Finding], foreign: set[str]
) -> list[Finding]:
    """Drop the findings about hidden foreign files, and advise removing the other foreign files.

    Upstream's packer skips dot files, so a user's folder may well be a git checkout.
    """
    hidden = {display_path(workspace, output.root / path) for path in foreign if "/." in f"/{path}"}
    findings = [finding for finding in findings if finding.path not in hidden]
    return advise_removal(
        findings, {display_path(workspace, output.root / path) for path in foreign}
    )
