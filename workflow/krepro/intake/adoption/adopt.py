"""Adopt every op of a directory that can be adopted completely, and report the others.

The directory itself is only read.
"""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from krepro.common import Json
from krepro.errors import FormatError, KreproError
from krepro.formats.descriptor_rules import kind_of
from krepro.intake.adoption.candidate import Candidate, read_candidate
from krepro.intake.adoption.descriptor_root import DescriptorRoot, FoundOp
from krepro.intake.adoption.upstream_records import check_pointer
from krepro.intake.attribution import Attribution, NewText, plan_op_files
from krepro.intake.incoming_op import EXTERNAL_ROOT, IncomingOp, require_importable, write_ops
from krepro.model import op as op_file
from krepro.model.authored import Authored
from krepro.model.finding import Code, Finding, Severity, warning
from krepro.model.folder import POINTER_SUFFIX, Folder
from krepro.model.repairs import Advice
from krepro.model.workspace import Workspace
from krepro.workspace.folder_state import inspect_folder
from krepro.workspace.stored_objects import prepare_dvc_project

_AUTHORED_FOLDER = "authored"
_GIT_FILES = {
    ".gitattributes": b"# These files ship byte for byte, line ends included.\n* -text\n",
    ".gitignore": b"# These files ship, so every clone needs them.\n!*\n",
}


@dataclass(frozen=True)
class Request:
    """The arguments of `krepro adopt`."""

    directory: Path
    root: Path | None  # the descriptor root that holds `directory`, if the user named it
    name: str | None  # the op's name in the workspace, if the directory holds a single op
    credit: Attribution
    replace: bool  # whether the op may lose objects that the directory lacks


@dataclass(frozen=True)
class AdoptedOp:
    """One op that was adopted. The field names are keys of the JSON output."""

    op: str  # its path in the workspace
    folder: str  # its path in the shards
    objects: dict[str, int]  # the number of objects, by target


@dataclass
class Adopted:
    """The result of an adoption: the adopted ops, and findings about what was not adopted."""

    ops: list[AdoptedOp] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    quarantined: list[str] = field(default_factory=list)


def adopt(workspace: Workspace, request: Request) -> Adopted:
    """Copy the adoptable ops of a directory into the workspace, and record their folders."""
    require_importable(workspace, request.directory)
    root = DescriptorRoot(request.directory, request.root)
    found_ops = root.find_ops()
    result = Adopted(findings=list(_report_unowned_files(root, found_ops)))
    has_records = any(kind_of(path) or path.endswith(POINTER_SUFFIX) for path in root.files)
    if not (found_ops or has_records):
        raise KreproError(
            f"{request.directory}: holds no descriptor; for objects without descriptors, "
            "use `krepro import`"
        )
    if request.name and len(found_ops) > 1:
        raise KreproError(
            f"--op names one op, but {request.directory} holds {len(found_ops)}; "
            "give the folder of a single op, or drop --op"
        )

    incoming_ops = []
    for found in found_ops:
        candidate = read_candidate(root, found)
        if candidate.obstacles:
            result.findings += _report_obstacles(root, found, candidate)
            continue
        op_path = _choose_op_path(workspace, request, found, found_ops)
        source = root.top / found.folder
        incoming, warnings = _create_incoming_op(workspace, request, source, op_path, candidate)
        incoming_ops.append(incoming)
        counts = {target: len(files) for target, files in sorted(incoming.objects.items())}
        result.ops.append(AdoptedOp(op_path, found.folder, counts))
        result.warnings += warnings
        for path, dependent in root.find_dependents(found).items():
            result.warnings.append(
                f"{path}: keep it in the original tree for as long as {dependent} is packed from there"
            )
    if incoming_ops:
        result.quarantined = write_ops(incoming_ops)
        result.findings += _inspect_adopted_ops(Workspace(workspace.root), result.ops)
    return result


def _report_obstacles(root: DescriptorRoot, found: FoundOp, candidate: Candidate) -> list[Finding]:
    advice = Advice(f"leave {found.folder} with its present packer, or fix that and adopt it again")
    return [
        Finding(Code.NOT_ADOPTED, str(root.top / path), message, advice)
        for path, message in candidate.obstacles
    ]


def _choose_op_path(
    workspace: Workspace, request: Request, found: FoundOp, found_ops: list[FoundOp]
) -> str:
    """Return the path that an op gets in the workspace.

    An op that was adopted before is recognised by where its packs ship, even if it was renamed.
    """
    adopted = {path: op.form for path, op in workspace.ops.items() if isinstance(op.form, Authored)}
    earlier_paths = []
    for path, form in adopted.items():
        if any(pack.path.startswith(f"{found.folder}/") for pack in form.packs):
            earlier_paths.append(path)
    if earlier_paths and not request.name:
        return earlier_paths[0]
    op_path = f"{EXTERNAL_ROOT}/{request.name or _default_name(found, found_ops)}"
    if op_path in adopted and op_path not in earlier_paths and not request.replace:
        raise KreproError(
            f"{op_path}: is another op, which ships {adopted[op_path].packs[0].path}; "
            f"give {found.folder} another name with --op"
        )
    return op_path


def _default_name(found: FoundOp, found_ops: list[FoundOp]) -> str:
    """Return the name of an op's folder or, if another op shares that, a name from its whole path."""
    name = posixpath.basename(found.folder)
    all_names = [posixpath.basename(other.folder).lower() for other in found_ops]
    if all_names.count(name.lower()) == 1:
        return name
    return found.folder.replace("/", "_")


def _create_incoming_op(
    workspace: Workspace, request: Request, source: Path, op_path: str, candidate: Candidate
) -> tuple[IncomingOp, list[str]]:
    """Return the op that adopting a candidate would create, and the warnings about it."""
    if not op_file.NAME.fullmatch(op_path.removeprefix(f"{EXTERNAL_ROOT}/")):
        raise KreproError(
            f"{source}: needs a name of up to 100 letters, digits and `_.-`; give one with --op"
        )
    destination = (workspace.root / op_path).resolve()
    if source.resolve().is_relative_to(destination) or destination.is_relative_to(source.resolve()):
        raise KreproError(
            f"{source}: overlaps {op_path}, where the op would go; move it elsewhere first"
        )

    objects = candidate.group_objects_by_target()
    keys: Json = {"targets": sorted(objects), "descriptors": {"authored": _AUTHORED_FOLDER}}
    old_op_text = workspace.read(f"{op_path}/{op_file.FILE}") or b""
    if candidate.built_with or b"built_with" in old_op_text:
        keys["built_with"] = candidate.built_with
    contents = [one.content for of_target in objects.values() for one in of_target.values()]
    files = plan_op_files(
        workspace, op_path, keys, source, request.credit, contents, copies_licence=False
    )
    authored_texts = _plan_authored_files(workspace, f"{op_path}/{_AUTHORED_FOLDER}", candidate)
    dvc = prepare_dvc_project(workspace)
    remotes = {target: name for target, name in candidate.remotes.items() if dvc.remote(name)}
    incoming = IncomingOp(workspace, op_path, objects, files.texts | authored_texts, remotes)
    if not request.replace:
        incoming.require_nothing_dropped(source)
    return incoming, files.warnings


def _plan_authored_files(
    workspace: Workspace, folder: str, candidate: Candidate
) -> dict[str, NewText | None]:
    """Return the files of an op's authored folder that must change, with None for those to remove.

    Someone may have edited an existing file, so a file that is replaced moves to the quarantine.
    """
    wanted = candidate.texts | _GIT_FILES
    texts: dict[str, NewText | None] = {}
    for name in workspace.files_in(folder):
        if name not in wanted:
            texts[f"{folder}/{name}"] = None
    for name, content in wanted.items():
        existing = workspace.read(f"{folder}/{name}")
        if existing != content:
            texts[f"{folder}/{name}"] = NewText(content, loses_text=existing is not None)
    return texts


def _report_unowned_files(root: DescriptorRoot, found_ops: list[FoundOp]) -> Iterator[Finding]:
    """Yield a finding for each file that belongs to no op, and so is not adopted.

    Pointers are checked here too. A pack lies in its target's folder, so an op whose data was never
    pulled has no pack, and only its pointer shows what is wrong.
    """
    owned: set[str] = set()
    for found in found_ops:
        owned.update(found.own, found.borrowed)
    unowned = [path for path in root.files if path not in owned]
    faulty = set()
    for path in unowned:
        if fault := _find_file_fault(root, path):
            faulty.add(path)
            advice = Advice("fix that, and adopt it again")
            yield Finding(Code.NOT_ADOPTED, str(root.top / path), fault, advice)
    if faulty and not found_ops:
        return

    severity = Severity.WARNING if found_ops else Severity.ERROR
    for path in sorted(set(unowned) - faulty):
        message = "belongs to no op that has a pack"
        advice = Advice("leave it with its present packer")
        yield Finding(Code.NOT_ADOPTED, str(root.top / path), message, advice, severity)
    for path in root.hidden:
        message = "is hidden, and upstream's packer skips it too"
        advice = Advice("keep it if you need it")
        yield warning(Code.NOT_ADOPTED, str(root.top / path), message, advice)


def _find_file_fault(root: DescriptorRoot, path: str) -> str | None:
    """Return what is wrong with a pointer or a descriptor, or None."""
    if path.endswith(POINTER_SUFFIX):
        try:
            check_pointer(root.top / path)
        except FormatError as error:
            return str(error)
    return root.unreadable.get(path)


def _inspect_adopted_ops(workspace: Workspace, ops: list[AdoptedOp]) -> Iterator[Finding]:
    for adopted in ops:
        for target in adopted.objects:
            folder = Folder(adopted.op, target)
            yield from inspect_folder(workspace, folder, with_data=False).findings
