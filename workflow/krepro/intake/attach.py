"""Compare an adopted op's objects with the objects that its newly added source compiles to.

An object that compiles to the same bytes becomes an ordinary object. The others are listed under
`kept` in op.yaml, and stay as they shipped until the user accepts their new bytes.
"""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from krepro.common import Json
from krepro.common.digests import sha256
from krepro.common.requests import Row
from krepro.common.responses import Compiled, Failed
from krepro.errors import CheckFailedError, KreproError
from krepro.formats import code_object, yaml_edit, yaml_text
from krepro.model.authored import Authored
from krepro.model.filters import Filters
from krepro.model.finding import Code, Finding, warning
from krepro.model.folder import Folder
from krepro.model.op import Op
from krepro.model.progress import Progress, Step
from krepro.model.repairs import Advice, command, pull
from krepro.model.workspace import Workspace
from krepro.provenance.mismatch import differences_between, keep_both
from krepro.regen import object_cache, steps
from krepro.regen.check_object import check_object
from krepro.regen.imported_folders import read_recorded_digests
from krepro.regen.plan import Goal
from krepro.regen.record import Summary
from krepro.regen.stability import compile_verified
from krepro.storage.cache.session import open_cache
from krepro.storage.files import write_atomically
from krepro.toolchain.batches import run_in_parallel
from krepro.toolchain.client import Task, scratch_worker
from krepro.toolchain.setup import require_unchanged, setup_for
from krepro.workspace.quarantine import move_to_quarantine
from krepro.workspace.stored_objects import find_stored_object

_LINKER_COMMENT = "linker_comment"

_ObjectKey = tuple[str, str]  # an object's target and file name


@dataclass
class Attached:
    """The outcome for each adopted object. Objects are named `<target>/<file>`."""

    linker_comment: str | None = None  # set if this run copied it from the objects to op.yaml
    identical: list[str] = field(default_factory=list)
    accepted: list[str] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)  # each kept object's SHA-256
    findings: list[Finding] = field(default_factory=list)
    summary: Summary = field(default_factory=Summary)


def attach(
    workspace: Workspace,
    name: str,
    accepted: Filters | None,
    jobs: int | None,
    progress: Progress,
) -> Attached:
    """Compile an adopted op's source, compare each object, update op.yaml and regenerate the op.

    `accepted` selects the objects whose new bytes replace the shipped bytes if the two differ.
    """
    op = _find_adopted_op(workspace, name)
    shipped = _read_shipped_objects(workspace, op)
    if accepted:
        folders = {Folder(op.path, target) for target in op.targets}
        accepted.require_known(folders)
        accepted = accepted.with_serving_targets(folders)
        accepted.require_known_names({file.removesuffix(".hsaco") for _, file in shipped})
    result = Attached(linker_comment=_infer_linker_comment(op, shipped.values()))
    if result.linker_comment:
        toolchain = op.toolchain.overridden({_LINKER_COMMENT: result.linker_comment})
        op = replace(op, toolchain=toolchain)

    compiled = dict(_compile_shipped_rows(workspace, op, shipped, jobs, progress))
    for (target, file), content in sorted(shipped.items()):
        folder = Folder(op.path, target)
        label = f"{target}/{file}"
        new = compiled.get((target, file))
        if new == content:
            result.identical.append(label)
        elif isinstance(new, bytes) and _is_accepted(accepted, folder, file):
            result.accepted.append(label)
        else:
            result.kept[label] = sha256(content)
            result.findings.append(_report_kept_object(workspace.root, folder, file, content, new))

    original_op_text = workspace.read(op.file) or b""
    quarantined = _update_op_file(workspace, op, original_op_text, result)
    is_recorded = False
    try:
        work = steps.plan_work(workspace.root, Goal(Filters(ops=(op.path,))))
        result.summary = steps.run_to_completion(work)
        is_recorded = not result.summary.failures
    finally:
        # If `kept` stayed, a later regeneration would assume that all other objects were compared.
        if not is_recorded:
            write_atomically(workspace.root / op.file, original_op_text)
    result.summary.quarantined += quarantined
    return result


def _find_adopted_op(workspace: Workspace, name: str) -> Op:
    """Return the op with this name or path, and raise unless it was adopted and has a source."""
    paths = {folder.op_path for folder in Filters(ops=(name,)).among(workspace)}
    if len(paths) > 1:
        raise KreproError(f"{name!r} matches {' and '.join(sorted(paths))}; give the op's path")
    op = workspace.ops[paths.pop()]
    if not isinstance(op.form, Authored):
        raise KreproError(f"{op.path}: was not adopted; run `krepro adopt` first")
    if not op.has_source:
        raise KreproError(
            f"{op.file}: has no source; set its `producer`, `source`, `builder`, `name` and "
            "`instances` as for any op, and run this again"
        )
    return op


def _read_shipped_objects(workspace: Workspace, op: Op) -> dict[_ObjectKey, bytes]:
    """Return the bytes of all of an op's recorded objects.

    Objects that an earlier attach found identical are included, as the source may have changed.
    """
    shipped = {}
    for target in op.targets:
        folder = Folder(op.path, target)
        recorded = read_recorded_digests(workspace, folder)
        digests = {file: versions[0] for file, versions in recorded.items()}
        for file, digest in (digests | op.kept_in(target)).items():
            content = find_stored_object(workspace, folder, file, digest, search=True)
            if content is None:
                raise CheckFailedError(
                    f"{folder.path}/{file}: is not on this machine; run `{pull(folder)}`"
                )
            shipped[target, file] = content
    return shipped


def _infer_linker_comment(op: Op, objects: Iterable[bytes]) -> str | None:
    """Return the `.comment` text that most of the objects have, for use as `linker_comment`.

    The result is None if the op sets that option already, or its producer does not support it.
    """
    is_supported = any(option.key == _LINKER_COMMENT for option in op.producer.options)
    if _LINKER_COMMENT in op.toolchain.options or not is_supported:
        return None
    comments: Counter[bytes] = Counter()
    for content in objects:
        sections = code_object.unwrap(content).named_sections()
        comments[sections.get(".comment", b"")] += 1
    most_common = max(comments, key=comments.__getitem__, default=b"")
    text = most_common.removesuffix(b"\0").decode(errors="replace")
    return text if text and text.isprintable() else None


def _compile_shipped_rows(
    workspace: Workspace,
    op: Op,
    shipped: dict[_ObjectKey, bytes],
    jobs: int | None,
    progress: Progress,
) -> Iterator[tuple[_ObjectKey, bytes | Failed]]:
    """Compile each row that has a shipped object, and yield its new bytes or its failure."""
    setup = setup_for(workspace, op)
    require_unchanged([setup])
    instances = {}
    for target in op.targets:
        for instance in op.instances:
            if target in instance.targets and (target, instance.file) in shipped:
                row = Row(instance.row, instance.cells, is_recorded=False)
                instances[Task(Folder(op.path, target), instance.name, row, setup)] = instance

    cache = open_cache()
    with scratch_worker(workspace.root) as worker:
        outcomes = run_in_parallel(
            functools.partial(compile_verified, worker), list(instances), jobs
        )
        for done, (task, outcome) in enumerate(outcomes, start=1):
            has_failed = isinstance(outcome, Failed)
            event = "FAILED" if has_failed else "compiled"
            progress(Step(done, len(instances), event, task.label, has_failed))
            key = (task.folder.target, instances[task].file)
            if isinstance(outcome, Compiled):
                built = check_object(op, task.folder.target, instances[task], outcome, outcome.code)
                # The cache makes the regeneration record exactly the bytes that were compared.
                has_passed = not isinstance(built, Failed)
                object_cache.store(cache, workspace, task, outcome, has_passed=has_passed)
                yield key, built if isinstance(built, Failed) else outcome.code
            elif isinstance(outcome, Failed):
                yield key, outcome


def _is_accepted(accepted: Filters | None, folder: Folder, file: str) -> bool:
    if accepted is None:
        return False
    return accepted.includes(folder) and accepted.includes_name(file.removesuffix(".hsaco"))


def _report_kept_object(
    root: Path, folder: Folder, file: str, shipped: bytes, new: bytes | Failed | None
) -> Finding:
    """Return the finding that says why an object is kept. `new` is None if it has no row.

    If the bytes differ, both versions are written to files for the user to compare.
    """
    path = f"{folder.path}/{file}"
    name = file.removesuffix(".hsaco")
    if new is None:
        advice = Advice(f"add a row that is called {name}, and attach again")
        return warning(Code.NO_SOURCE, path, "is kept, as no row has its name", advice)
    if isinstance(new, Failed):
        message = f"is kept, as its row does not build: {new.cause}"
        repair = command("krepro", "compile", f"{folder.path}/{name}")
        return Finding(Code.REBUILD_DIFFERS, path, message, repair)
    saved_files = keep_both(root, f"{folder.path}/{name}", shipped, new)
    lines = ["is kept, as its source gives other bytes", *differences_between(shipped, new)]
    lines.append(f"compare {' with '.join(saved_files)}")
    accept = command(
        "krepro", "attach", folder.op_path, "--accept", name, "--targets", folder.target
    )
    return warning(Code.REBUILD_DIFFERS, path, "\n    ".join(lines), accept)


def _update_op_file(workspace: Workspace, op: Op, content: bytes, result: Attached) -> list[str]:
    """Write `kept` and any linker comment to op.yaml, and return the files moved to the quarantine.

    The old op.yaml moves to the quarantine if the edit loses any of its comments.
    """
    keys: Json = {"kept": result.kept}
    if result.linker_comment:
        toolchain = yaml_text.read(content, op.file).plain().get("toolchain", {})
        keys["toolchain"] = toolchain | {_LINKER_COMMENT: result.linker_comment}
    edited = yaml_edit.with_values(content, keys)
    quarantined = []
    if edited.loses_comments:
        move_to_quarantine(workspace.root, workspace.root / op.file, op.file)
        quarantined.append(op.file)
    if edited.content != content:
        write_atomically(workspace.root / op.file, edited.content)
    return quarantined
