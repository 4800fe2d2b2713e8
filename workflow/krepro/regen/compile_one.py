"""Build one row in the foreground, for someone who is working on its kernel. Nothing is recorded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from krepro.common import Json
from krepro.common.answers import Compiled, Failed
from krepro.common.orders import Row
from krepro.errors import CheckFailedError, KreproError
from krepro.formats import yaml_text
from krepro.model.filters import Filters
from krepro.model.folder import Folder
from krepro.model.instances import Instance
from krepro.model.lock import BuiltObject
from krepro.model.op import Op
from krepro.model.spelling import suggest
from krepro.model.workspace import Workspace
from krepro.regen.check_object import as_built, examine
from krepro.toolchain.client import Task, scratch_worker
from krepro.toolchain.setup import require_unchanged, setup_for


@dataclass(frozen=True)
class Request:
    """Which row, and what to show of it."""

    name: str  # of an object, with as much of its path as it takes; or of an op
    settings: Sequence[str]  # each `FIELD=VALUE`
    filters: Filters
    listings: tuple[str, ...]
    terminal: int  # the descriptor that the source prints to
    debugs_errors: bool


@dataclass(frozen=True)
class Outcome:
    """An object that compiled. It may still be one that a regeneration would refuse."""

    folder: Folder
    built: BuiltObject
    code: bytes
    listings: dict[str, str]
    breach: str | None


def compile_one(workspace: Workspace, request: Request, remark: Callable[[str], None]) -> Outcome:
    op, folder, instance = _row_for(workspace, request, remark)
    setup = setup_for(workspace, op)
    require_unchanged([setup])
    row = Row(instance.row, instance.cells, is_recorded=False)
    task = Task(folder, instance.name, row, setup, listings=request.listings)
    with scratch_worker(workspace.root) as plain:
        worker = replace(plain, terminal=request.terminal, debugs_errors=request.debugs_errors)
        ((_, answer),) = worker.compile([task])
    if isinstance(answer, Failed):
        refused = "refused: " if answer.is_refusal else ""
        raise CheckFailedError(f"{task.label}: {refused}{answer.cause}")
    assert isinstance(answer, Compiled)

    built = examine(op, folder.target, instance, answer, answer.code)
    if isinstance(built, Failed):  # that is just when its listing is wanted
        unchecked = as_built(op, instance, answer, answer.code)
        return Outcome(folder, unchecked, answer.code, answer.listings, built.cause)
    return Outcome(folder, built, answer.code, answer.listings, breach=None)


def _row_for(
    workspace: Workspace, request: Request, remark: Callable[[str], None]
) -> tuple[Op, Folder, Instance]:
    folders = request.filters.among(workspace)
    name = request.name.removesuffix(".hsaco").rstrip("/")
    fields = dict(map(_field, request.settings))
    found = [
        (folder, each)
        for folder in folders
        for each in workspace.ops[folder.op_path].instances
        if folder.target in each.targets and _fits(name, folder, f"/{each.name}")
    ]
    found = found or [
        (folder, _blank_row(workspace.ops[folder.op_path], fields))
        for folder in folders
        if _fits(name, folder, "")
    ]
    if not found:
        names = {each.name for op in workspace.ops.values() for each in op.instances}
        raise KreproError(f"no row and no op is called {name!r}; {suggest(name, names)}")
    folder, instance = found[0]
    if others := {each.op_path for each, _ in found} - {folder.op_path}:
        raise KreproError(f"{name!r} is in {folder.op_path} and in {min(others)}; add --ops")
    if len(found) > 1:
        targets = ", ".join(each.target for each, _ in found[1:])
        remark(f"compiling for {folder.target}; --targets chooses {targets}")
    cells = {key: text for key, text in instance.cells.items() if key not in fields}
    assumed = {key: value for key, value in instance.assumed.items() if key not in fields}
    changed = replace(instance, row=instance.row | fields, cells=cells, assumed=assumed)
    return workspace.ops[folder.op_path], folder, changed


def _fits(name: str, folder: Folder, ending: str) -> bool:
    return any(f"/{start}{ending}".endswith(f"/{name}") for start in (folder.path, folder.op_path))


def _blank_row(op: Op, fields: Json) -> Instance:
    """It has only the op's defaults, and of a list of those the first."""
    if not op.has_source:
        raise KreproError(f"{op.path}: has no source to compile")
    if not fields and len(op.instances) == 1:
        return op.instances[0]
    return Instance(op.name, op.defaults, 0, op.targets, op.file, {}, {}, {})


def _field(setting: str) -> tuple[str, object]:
    field, is_a_pair, text = setting.partition("=")
    if not (is_a_pair and field):
        raise KreproError(f"{setting!r} is no FIELD=VALUE, such as n=1024")
    return field, yaml_text.read(f"value: {text}".encode(), f"the value of {field}").plain()[
        "value"
    ]
