"""Compare an adopted op's objects with the source that it has been given.

One that comes out the same becomes an ordinary object. The others are listed under `kept` in
op.yaml, and stay as they shipped until their new bytes are accepted.
"""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from krepro.common import Json
from krepro.common.answers import Compiled, Failed
from krepro.common.cache import Cache
from krepro.common.digests import sha256
from krepro.common.orders import Row
from krepro.errors import CheckFailedError, KreproError
from krepro.formats import code_object, yaml_edit, yaml_text
from krepro.history.recompile import differences_between, keep_both
from krepro.model.authored import Authored
from krepro.model.filters import Filters
from krepro.model.finding import Code, Finding, warning
from krepro.model.folder import Folder
from krepro.model.op import Op
from krepro.model.progress import Progress, Step
from krepro.model.repairs import Advice, command, pull
from krepro.model.workspace import Workspace
from krepro.regen import object_cache, steps
from krepro.regen.check_object import examine
from krepro.regen.imported_folders import recorded_digests
from krepro.regen.plan import Goal
from krepro.regen.record import Summary
from krepro.regen.stable_answers import verified_answers
from krepro.storage.files import cache_folder, write_atomically
from krepro.toolchain.batches import in_parallel
from krepro.toolchain.client import Task, scratch_worker
from krepro.toolchain.setup import require_unchanged, setup_for
from krepro.workspace.quarantine import move_to_quarantine
from krepro.workspace.stored_objects import stored_object

_LINKER_COMMENT = "linker_comment"

_Shipped = dict[tuple[str, str], bytes]  # by target and file


@dataclass
class Attached:
    """What became of each adopted object. They are named `<target>/<file>`."""

    linker_comment: str | None = None  # if it was taken from the objects just now
    identical: list[str] = field(default_factory=list)
    accepted: list[str] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)  # each with its SHA-256
    findings: list[Finding] = field(default_factory=list)
    summary: Summary = field(default_factory=Summary)


def attach(
    workspace: Workspace,
    name: str,
    accepted: Filters | None,
    jobs: int | None,
    progress: Progress,
) -> Attached:
    op = _op_called(workspace, name)
    shipped = _shipped(workspace, op)
    if accepted:
        folders = {Folder(op.path, target) for target in op.targets}
        accepted.require_known(folders)
        accepted = accepted.widened(folders)
        accepted.require_names_among({file.removesuffix(".hsaco") for _, file in shipped})
    result = Attached(linker_comment=_linker_comment(op, shipped.values()))
    if result.linker_comment:
        op = replace(
            op, toolchain=op.toolchain.overridden({_LINKER_COMMENT: result.linker_comment})
        )

    rebuilt = dict(_compiled(workspace, op, shipped, jobs, progress))
    for (target, file), content in sorted(shipped.items()):
        folder, label, new = (
            Folder(op.path, target),
            f"{target}/{file}",
            rebuilt.get((target, file)),
        )
        name = file.removesuffix(".hsaco")
        if new == content:
            result.identical.append(label)
        elif (
            isinstance(new, bytes)
            and accepted
            and accepted.includes(folder)
            and accepted.includes_name(name)
        ):
            result.accepted.append(label)
        else:
            result.kept[label] = sha256(content)
            result.findings.append(_why_it_is_kept(workspace.root, folder, file, content, new))

    as_it_was = workspace.read(op.file) or b""
    quarantined = _note_in_op_yaml(workspace, op, as_it_was, result)
    is_recorded = False
    try:
        work = steps.prepare(workspace.root, Goal(Filters(ops=(op.path,))))
        result.summary = steps.complete(work)
        is_recorded = not result.summary.failures
    finally:
        if not is_recorded:  # with `kept`, a regeneration would take the others for compared
            write_atomically(workspace.root / op.file, as_it_was)
    result.summary.quarantined += quarantined
    return result


def _op_called(workspace: Workspace, name: str) -> Op:
    paths = {folder.op_path for folder in Filters(ops=(name,)).among(workspace)}
    if len(paths) > 1:
        raise KreproError(f"{name!r} fits {' and '.join(sorted(paths))}; give one's path")
    op = workspace.ops[paths.pop()]
    if not isinstance(op.form, Authored):
        raise KreproError(f"{op.path}: was not adopted; `krepro adopt` comes first")
    if not op.has_source:
        raise KreproError(
            f"{op.file}: has no source; set its `producer`, `source`, `builder`, `name` and "
            "`instances` as for any op, and run this again"
        )
    return op


def _shipped(workspace: Workspace, op: Op) -> _Shipped:
    """Also those that were identical before, since the source may have changed."""
    shipped = {}
    for target in op.targets:
        folder = Folder(op.path, target)
        digests = {file: each[0] for file, each in recorded_digests(workspace, folder).items()}
        for file, digest in (digests | op.kept_in(target)).items():
            content = stored_object(workspace, folder, file, digest, search=True)
            if content is None:
                raise CheckFailedError(
                    f"{folder.path}/{file}: is not at hand; run `{pull(folder)}`"
                )
            shipped[target, file] = content
    return shipped


def _linker_comment(op: Op, objects: Iterable[bytes]) -> str | None:
    """The text that most of them have, unless the op has one already or cannot use one."""
    takes_one = any(option.key == _LINKER_COMMENT for option in op.producer.options)
    if _LINKER_COMMENT in op.toolchain.options or not takes_one:
        return None
    comments = Counter(
        code_object.unwrap(each).named_sections().get(".comment", b"") for each in objects
    )
    text = (
        max(comments, key=comments.__getitem__, default=b"")
        .removesuffix(b"\0")
        .decode(errors="replace")
    )
    return text if text and text.isprintable() else None


def _compiled(
    workspace: Workspace,
    op: Op,
    shipped: _Shipped,
    jobs: int | None,
    progress: Progress,
) -> Iterator[tuple[tuple[str, str], bytes | Failed]]:
    setup = setup_for(workspace, op)
    require_unchanged([setup])
    instances = {
        Task(
            Folder(op.path, target), each.name, Row(each.row, each.cells, is_recorded=False), setup
        ): each
        for target in op.targets
        for each in op.instances
        if target in each.targets and (target, each.file) in shipped
    }
    cache = Cache(cache_folder())
    with scratch_worker(workspace.root) as worker:
        answers = in_parallel(functools.partial(verified_answers, worker), list(instances), jobs)
        for done, (task, answer) in enumerate(answers, start=1):
            has_failed = isinstance(answer, Failed)
            progress(
                Step(
                    done,
                    len(instances),
                    "FAILED" if has_failed else "compiled",
                    task.label,
                    has_failed,
                )
            )
            key = (task.folder.target, instances[task].file)
            if isinstance(answer, Compiled):
                object_cache.remember(
                    cache, task, answer
                )  # so the regeneration records these very bytes
                built = examine(op, task.folder.target, instances[task], answer, answer.code)
                yield key, built if isinstance(built, Failed) else answer.code
            elif isinstance(answer, Failed):
                yield key, answer


def _why_it_is_kept(
    root: Path, folder: Folder, file: str, shipped: bytes, new: bytes | Failed | None
) -> Finding:
    path = f"{folder.path}/{file}"
    name = file.removesuffix(".hsaco")
    if new is None:
        advice = Advice(f"add a row that is called {name}, and attach again")
        return warning(Code.NO_SOURCE, path, "is kept, as no row has its name", advice)
    if isinstance(new, Failed):
        repair = command("krepro", "compile", f"{folder.path}/{name}")
        return Finding(
            Code.REBUILD_DIFFERS, path, f"is kept, as its row does not build: {new.cause}", repair
        )
    both = keep_both(root, f"{folder.path}/{name}", shipped, new)
    lines = ["is kept, as its source gives other bytes", *differences_between(shipped, new)]
    lines.append(f"compare {' with '.join(both)}")
    accept = command(
        "krepro", "attach", folder.op_path, "--accept", name, "--targets", folder.target
    )
    return warning(Code.REBUILD_DIFFERS, path, "\n    ".join(lines), accept)


def _note_in_op_yaml(workspace: Workspace, op: Op, content: bytes, result: Attached) -> list[str]:
    """Returns the files that were displaced."""
    keys: Json = {"kept": result.kept}
    if result.linker_comment:
        own = yaml_text.read(content, op.file).plain().get("toolchain", {})
        keys["toolchain"] = own | {_LINKER_COMMENT: result.linker_comment}
    edited = yaml_edit.with_values(content, keys)
    if edited.loses_comments:
        move_to_quarantine(workspace.root, workspace.root / op.file, op.file)
    if edited.content != content:
        write_atomically(workspace.root / op.file, edited.content)
    return [op.file] if edited.loses_comments else []
