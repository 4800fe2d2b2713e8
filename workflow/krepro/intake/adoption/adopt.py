"""Adopt each op of a directory that can be taken whole, and name all that cannot. It is only read."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from krepro.common import Json
from krepro.errors import FormatError, KreproError
from krepro.formats.descriptor_rules import kind_of
from krepro.intake.adoption.candidate import Candidate, read_candidate
from krepro.intake.adoption.descriptor_root import FoundOp, Root
from krepro.intake.adoption.upstream_records import check_pointer
from krepro.intake.attribution import Attribution, NewText, op_files
from krepro.intake.incoming_op import ROOT, IncomingOp, require_room, write
from krepro.model import op as op_file
from krepro.model.authored import Authored
from krepro.model.finding import Code, Finding, Severity, warning
from krepro.model.folder import POINTER_SUFFIX, Folder
from krepro.model.repairs import Advice
from krepro.model.workspace import Workspace
from krepro.workspace.folder_state import inspect_folder
from krepro.workspace.stored_objects import dvc_of

_AUTHORED = "authored"
_FOR_GIT = {
    ".gitattributes": b"# These files ship byte for byte, line ends included.\n* -text\n",
    ".gitignore": b"# These files ship, so every clone needs them.\n!*\n",
}


@dataclass(frozen=True)
class Request:
    """What to adopt, and how."""

    directory: Path
    root: Path | None
    name: str | None  # for a single op
    credit: Attribution
    replace: bool


@dataclass(frozen=True)
class AdoptedOp:
    """An op that the workspace now has."""

    op: str
    folder: str  # in the shards
    objects: dict[str, int]  # by target


@dataclass
class Adopted:
    """What was taken, and what was left with its packer."""

    ops: list[AdoptedOp] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    quarantined: list[str] = field(default_factory=list)


def adopt(workspace: Workspace, request: Request) -> Adopted:
    require_room(workspace, request.directory)
    root = Root(request.directory, request.root)
    found = root.ops()
    result = Adopted(findings=list(_left_over(root, found)))
    if not (found or any(kind_of(path) or path.endswith(POINTER_SUFFIX) for path in root.files)):
        raise KreproError(
            f"{request.directory}: holds no descriptor; `krepro import` takes objects alone"
        )
    if request.name and len(found) > 1:
        raise KreproError(
            f"--op names one op, but {request.directory} holds {len(found)}; name one's folder"
        )

    arrivals = []
    for each in found:
        candidate = read_candidate(root, each)
        advice = Advice(
            f"leave {each.folder} with its present packer, or mend that and adopt it again"
        )
        for path, message in candidate.obstacles:
            result.findings.append(Finding(Code.NOT_ADOPTED, str(root.top / path), message, advice))
        if not candidate.obstacles:
            op_path = _place_for(workspace, request, each, found)
            arrival = _arrival(
                workspace, request, root.top / each.folder, op_path, candidate, result
            )
            arrivals.append(arrival)
            counts = {target: len(files) for target, files in sorted(arrival.objects.items())}
            result.ops.append(AdoptedOp(op_path, each.folder, counts))
            for path, user in root.lent(each).items():
                result.warnings.append(
                    f"{path}: keep it for as long as {user} is packed from there"
                )
    if arrivals:
        result.quarantined = write(arrivals)
        result.findings += _as_they_stand(Workspace(workspace.root), result.ops)
    return result


def _place_for(workspace: Workspace, request: Request, one: FoundOp, found: list[FoundOp]) -> str:
    """An op is known by where it ships, whatever it is called here."""
    adopted = {
        path: each.form for path, each in workspace.ops.items() if isinstance(each.form, Authored)
    }
    inside = f"{one.folder}/"
    same = [
        path
        for path, form in adopted.items()
        if any(pack.path.startswith(inside) for pack in form.packs)
    ]
    if same and not request.name:
        return same[0]
    op_path = f"{ROOT}/{request.name or _name_for(one, found)}"
    if op_path in adopted and op_path not in same and not request.replace:
        raise KreproError(
            f"{op_path}: is another op, which ships {adopted[op_path].packs[0].path}; "
            f"give {one.folder} another name with --op"
        )
    return op_path


def _name_for(one: FoundOp, found: list[FoundOp]) -> str:
    name = posixpath.basename(one.folder)
    namesakes = [each for each in found if posixpath.basename(each.folder).lower() == name.lower()]
    return name if len(namesakes) == 1 else one.folder.replace("/", "_")


def _arrival(
    workspace: Workspace,
    request: Request,
    source: Path,
    op_path: str,
    candidate: Candidate,
    result: Adopted,
) -> IncomingOp:
    if not op_file.NAME.fullmatch(op_path.removeprefix(f"{ROOT}/")):
        raise KreproError(
            f"{source}: needs a name of up to 100 letters, digits and `_.-`; give one with --op"
        )
    place = (workspace.root / op_path).resolve()
    if source.resolve().is_relative_to(place) or place.is_relative_to(source.resolve()):
        raise KreproError(
            f"{source}: overlaps {op_path}, where the op would go; move it elsewhere first"
        )

    objects = candidate.by_target()
    keys: Json = {"targets": sorted(objects), "descriptors": {"authored": _AUTHORED}}
    if candidate.built_with or b"built_with" in (
        workspace.read(f"{op_path}/{op_file.FILE}") or b""
    ):
        keys["built_with"] = candidate.built_with
    files = op_files(workspace, op_path, keys, source, request.credit, looks_for_a_notice=False)
    result.warnings += files.warnings
    texts = {**files.texts, **_authored_texts(workspace, f"{op_path}/{_AUTHORED}", candidate)}
    dvc = dvc_of(workspace)
    remotes = {target: name for target, name in candidate.remotes.items() if dvc.remote(name)}
    arrival = IncomingOp(workspace, op_path, objects, texts, remotes)
    if not request.replace:
        arrival.require_nothing_dropped(source)
    return arrival


def _authored_texts(
    workspace: Workspace, folder: str, candidate: Candidate
) -> dict[str, NewText | None]:
    """Only those that have to change. Someone may have edited the ones that are there."""
    wanted = candidate.texts | _FOR_GIT
    texts: dict[str, NewText | None] = {
        f"{folder}/{name}": None for name in workspace.files_in(folder) if name not in wanted
    }
    for name, content in wanted.items():
        present = workspace.read(f"{folder}/{name}")
        if present != content:
            texts[f"{folder}/{name}"] = NewText(content, loses_text=present is not None)
    return texts


def _left_over(root: Root, found: list[FoundOp]) -> Iterator[Finding]:
    """A pack lies in its target's folder, so an op that was never pulled looks like none."""
    taken = {path for each in found for path in (*each.own, *each.borrowed)}
    left = {path: _fault_of(root, path) for path in root.files if path not in taken}
    faults = {path: fault for path, fault in left.items() if fault}
    for path, fault in faults.items():
        advice = Advice("mend that, and adopt it again")
        yield Finding(Code.NOT_ADOPTED, str(root.top / path), fault, advice)
    if faults and not found:
        return
    advice = Advice("leave it with its present packer")
    severity = Severity.WARNING if found else Severity.ERROR
    for path in sorted(left.keys() - faults.keys()):
        message = "belongs to no op that has a pack"
        yield Finding(Code.NOT_ADOPTED, str(root.top / path), message, advice, severity)
    for path in root.hidden:
        message = "is hidden, and upstream's packer skips it too"
        yield warning(
            Code.NOT_ADOPTED, str(root.top / path), message, Advice("keep it if you need it")
        )


def _fault_of(root: Root, path: str) -> str | None:
    if path.endswith(POINTER_SUFFIX):
        try:
            check_pointer(root.top / path)
        except FormatError as error:
            return str(error)
    return root.unreadable.get(path)


def _as_they_stand(workspace: Workspace, ops: list[AdoptedOp]) -> Iterator[Finding]:
    for each in ops:
        for target in each.objects:
            yield from inspect_folder(workspace, Folder(each.op, target), with_data=False).findings
