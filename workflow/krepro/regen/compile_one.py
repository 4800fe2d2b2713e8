"""Compile one row in the foreground, for `krepro compile`. Nothing is recorded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from krepro.common import Json
from krepro.common.requests import Row
from krepro.common.responses import Compiled, Failed
from krepro.errors import CheckFailedError, KreproError
from krepro.formats import yaml_text
from krepro.model.filters import Filters
from krepro.model.folder import Folder
from krepro.model.instances import Instance
from krepro.model.lock import BuiltObject
from krepro.model.op import Op
from krepro.model.spelling import suggest
from krepro.model.workspace import Workspace
from krepro.regen.check_object import check_object, create_unchecked_entry
from krepro.toolchain.client import Task, scratch_worker
from krepro.toolchain.setup import require_unchanged, setup_for


@dataclass(frozen=True)
class Request:
    """The row that `krepro compile` is asked to build, and the output to show."""

    name: str  # an op's or an object's name, with as much of its path as makes it unique
    settings: Sequence[str]  # overrides of the row's fields, written as `FIELD=VALUE`
    filters: Filters
    listings: tuple[str, ...]  # the kinds of listing to produce: `ir`, `isa` or both
    terminal: int  # the file descriptor that the kernel's source prints to
    debugs_errors: bool


@dataclass(frozen=True)
class Outcome:
    """An object that compiled, even if a regeneration would refuse it."""

    folder: Folder
    built: BuiltObject
    code: bytes
    listings: dict[str, str]
    breach: str | None  # why a regeneration would refuse the object


def compile_one(workspace: Workspace, request: Request, notify: Callable[[str], None]) -> Outcome:
    """Compile the requested row, and raise CheckFailedError if that fails.

    If the row has several targets, the first is compiled, and `notify` is told of the others.
    """
    op, folder, instance = _select_row(workspace, request, notify)
    setup = setup_for(workspace, op)
    require_unchanged([setup])
    row = Row(instance.row, instance.cells, is_recorded=False)
    task = Task(folder, instance.name, row, setup, listings=request.listings)
    with scratch_worker(workspace.root) as worker:
        foreground = replace(worker, terminal=request.terminal, debugs_errors=request.debugs_errors)
        ((_, outcome),) = foreground.compile([task])
    if isinstance(outcome, Failed):
        refused = "refused: " if outcome.is_refusal else ""
        raise CheckFailedError(f"{task.label}: {refused}{outcome.cause}")
    assert isinstance(outcome, Compiled)

    built = check_object(op, folder.target, instance, outcome, outcome.code)
    if isinstance(built, Failed):
        # The object is returned all the same, because its listing helps to find the fault.
        unchecked = create_unchecked_entry(op, instance, outcome)
        return Outcome(folder, unchecked, outcome.code, outcome.listings, built.cause)
    return Outcome(folder, built, outcome.code, outcome.listings, breach=None)


def _select_row(
    workspace: Workspace, request: Request, notify: Callable[[str], None]
) -> tuple[Op, Folder, Instance]:
    """Return the op, folder and row that a request names, with its field overrides applied."""
    folders = request.filters.among(workspace)
    name = request.name.removesuffix(".hsaco").rstrip("/")
    fields = dict(map(_parse_setting, request.settings))
    matches = _find_rows(workspace, folders, name, fields)
    if not matches:
        known_names: set[str] = set()
        for op in workspace.ops.values():
            known_names.update(instance.name for instance in op.instances)
        raise KreproError(f"no row and no op is called {name!r}; {suggest(name, known_names)}")

    folder, instance = matches[0]
    other_folders = [other for other, _ in matches[1:]]
    if other_ops := {other.op_path for other in other_folders} - {folder.op_path}:
        raise KreproError(f"{name!r} is in {folder.op_path} and in {min(other_ops)}; add --ops")
    if other_folders:
        targets = ", ".join(other.target for other in other_folders)
        notify(f"compiling for {folder.target}; --targets chooses {targets}")
    cells = {key: text for key, text in instance.cells.items() if key not in fields}
    assumed = {key: value for key, value in instance.assumed.items() if key not in fields}
    overridden = replace(instance, row=instance.row | fields, cells=cells, assumed=assumed)
    return workspace.ops[folder.op_path], folder, overridden


def _find_rows(
    workspace: Workspace, folders: list[Folder], name: str, fields: Json
) -> list[tuple[Folder, Instance]]:
    """Return the rows with this name or, if there are none, the default rows of ops with it."""
    matches = []
    for folder in folders:
        for instance in workspace.ops[folder.op_path].instances:
            if folder.target in instance.targets and _matches(name, folder, f"/{instance.name}"):
                matches.append((folder, instance))
    if matches:
        return matches
    for folder in folders:
        if _matches(name, folder, ""):
            matches.append((folder, _default_row(workspace.ops[folder.op_path], fields)))
    return matches


def _matches(name: str, folder: Folder, suffix: str) -> bool:
    """Return whether the path of a folder or of its op, followed by `suffix`, ends in `name`."""
    return any(f"/{path}{suffix}".endswith(f"/{name}") for path in (folder.path, folder.op_path))


def _default_row(op: Op, fields: Json) -> Instance:
    """Return the row to compile when a request names an op and not a row.

    That is the op's only row if no field is overridden. Otherwise it is a row of just the op's
    defaults, with the first value of each default that is a list.
    """
    if not op.has_source:
        raise KreproError(f"{op.path}: has no source to compile")
    if not fields and len(op.instances) == 1:
        return op.instances[0]
    return Instance(op.name, op.defaults, 0, op.targets, op.file, {}, {}, {})


def _parse_setting(setting: str) -> tuple[str, object]:
    """Return the field and the value of `FIELD=VALUE`. The value is read as YAML."""
    field, separator, text = setting.partition("=")
    if not (separator and field):
        raise KreproError(f"{setting!r} is not of the form FIELD=VALUE, such as n=1024")
    document = yaml_text.read(f"value: {text}".encode(), f"the value of {field}").plain()
    return field, document["value"]
