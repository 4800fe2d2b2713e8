"""Run DVC's commands: `add` and the stages in this process, and `push` and `repro` in a child."""

import contextlib
import functools
import importlib
import os
import subprocess
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from krepro.errors import KreproError
from krepro.formats import pointer
from krepro.storage.dvc.project import DvcProject, require_dvc
from krepro.storage.files import read_if_present
from krepro.storage.git import plain_environment

_IMPORTED_BY_ADD = (
    "dvc.repo",
    "dvc.repo.index",
    "dvc.scm",
    "dvc_data.hashfile.state",
    "scmrepo.git.backend.dulwich",
    "networkx",
    "rich.status",
    "ruamel.yaml",
)
_SILENT = 50  # logging.CRITICAL

# It takes a stage's command, working folder and environment, and returns an exit code.
StageRunner = Callable[[str, str, dict[str, str]], int]


@dataclass(frozen=True)
class FolderChange:
    """A new version of a tracked folder, most of whose files DVC's cache holds already."""

    files: Collection[str]
    uncached: Mapping[str, str]  # the MD5 of each file that the cache lacks
    listing: bytes


def import_dvc() -> None:
    """Import DVC ahead of `add`, which would otherwise spend most of its time on it."""
    for name in _IMPORTED_BY_ADD:
        with contextlib.suppress(ImportError):  # Another version of DVC may not use this module.
            importlib.import_module(name)


def run_command_line(argv: list[str], commands: Collection[str], run_stage: StageRunner) -> int:
    """Run DVC's command line in this process, and hand the given stage commands to `run_stage`."""
    from dvc.cli import main
    from dvc.stage import run
    from dvc.stage.exceptions import StageCmdFailedError

    run_in_a_shell = run._run

    def run_command(executable: str, command: str, /, **options: Any) -> None:
        if command not in commands:
            run_in_a_shell(executable, command, **options)
            return
        exit_code = run_stage(command, options["cwd"], options["env"])
        if exit_code:
            raise StageCmdFailedError(command, exit_code)

    run._run = run_command
    code: int = main(argv)
    return code


def add(project: DvcProject, folders: Iterable[str]) -> None:
    """Do what `dvc add` does, in this process, since starting DVC takes longer than adding."""
    with _open_for_adding(project) as repository:
        repository.add([str(project.workspace_root / folder) for folder in folders], relink=False)


def add_changes(project: DvcProject, changes: Mapping[str, FolderChange]) -> list[str]:
    """Add only the new files of folders whose new pointers are in place, by the folder's path.

    `dvc add` would look up every file's hash, and then every blob. Return the folders that
    still need `add`, because DVC sees other files in them than the change says.
    """
    with _open_for_adding(project) as repository:
        from dvc.repo import lock_repo

        with lock_repo(repository), repository.scm_context(quiet=True):
            repository.check_graph(stages=repository.index.stages)
            outputs = {output.fs_path: output for output in repository.index.outs}
            remaining = []
            for folder, change in changes.items():
                output = outputs.get(str(project.workspace_root / folder))
                if output is None or not _add_change(repository, output, change):
                    remaining.append(folder)
            return remaining


@contextlib.contextmanager
def _open_for_adding(project: DvcProject) -> Iterator[Any]:
    """Open the project as a silent `Repo`, and report any error as a failure of `dvc add`."""
    root = _required_root(project)
    with _replaced_environment(_plain_environment(project)):
        from dvc.logger import set_loggers_level
        from dvc.repo import Repo

        try:
            with set_loggers_level(_SILENT), Repo(str(root), _wait_for_lock=True) as repository:
                yield repository
        except Exception as error:  # It may come from DVC, from git or from the system.
            cause = f": {error.__cause__}" if error.__cause__ else ""
            raise KreproError(f"`dvc add` failed:\n{error}{cause}") from None


def push(project: DvcProject, pointers: Iterable[str]) -> None:
    """Run `dvc push` for these pointers. Raises KreproError if it fails."""
    lines: list[str] = []
    if _run(project, "dvc", ["push", "--", *pointers], lines.append, {}):
        raise KreproError("`dvc push` failed:\n" + "".join(lines).strip())


def repro(
    project: DvcProject, module: str, on_line: Callable[[str], object], variables: Mapping[str, str]
) -> bool:
    """Run the stages of `dvc.yaml`, and return whether all of them passed.

    `module` is the Python module that acts as DVC's command. `on_line` gets each line of
    output.
    """
    return _run(project, module, ["repro"], on_line, variables) == 0


def _run(
    project: DvcProject,
    module: str,
    arguments: list[str],
    on_line: Callable[[str], object],
    variables: Mapping[str, str],
) -> int:
    """Run DVC in the workspace and return its exit code. It waits for other DVC commands."""
    require_dvc()
    _required_root(project)
    with subprocess.Popen(
        [sys.executable, "-P", "-m", module, "--wait-for-lock", *arguments],
        cwd=project.workspace_root,
        env={**_plain_environment(project), "PYTHONUNBUFFERED": "1", **variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        preexec_fn=_die_with_parent_hook(),
    ) as process:
        for line in process.stdout or ():
            on_line(line)
    return process.returncode


def _required_root(project: DvcProject) -> Path:
    if project.root is None:
        raise KreproError(f"{project.workspace_root} is in no DVC project; run `dvc init`")
    return project.root


def _plain_environment(project: DvcProject) -> dict[str, str]:
    return plain_environment(project.workspace_root) | {"DVC_NO_ANALYTICS": "1"}


def _add_change(repository: Any, output: Any, change: FolderChange) -> bool:
    """Store a folder's new files and listing, and return False if DVC sees other files there."""
    folder = output.fs_path
    seen = {path[len(folder) + 1 :] for path in repository.dvcignore.find(repository.fs, folder)}
    if seen != set(change.files):
        return False
    output.ignore()  # This refuses a folder that git tracks, and otherwise has git ignore it.
    repository.scm_context.track_file(output.stage.relpath)  # for `core.autostage`

    cache = output.cache
    for file, md5 in change.uncached.items():
        content = read_if_present(f"{folder}/{file}")
        if content is None or pointer.md5(content) != md5:
            return False
        _add_blob(cache, md5, content)
    _add_blob(cache, f"{pointer.md5(change.listing)}.dir", change.listing)
    return True


def _add_blob(cache: Any, md5: str, content: bytes) -> None:
    if read_if_present(cache.oid_to_path(md5)) != content:
        cache.add_bytes(md5, content)
        cache.protect(cache.oid_to_path(md5))


@contextlib.contextmanager
def _replaced_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Replace this process's whole environment for the length of a `with` block."""
    before = dict(os.environ)
    try:
        _set_environment(variables)
        yield
    finally:
        _set_environment(before)


def _set_environment(variables: Mapping[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)


def _die_with_parent_hook() -> "functools.partial[None] | None":
    """Return a `preexec_fn` that makes a child end with this process, or None off Linux."""
    if sys.platform != "linux":
        return None
    from krepro.common.linux import die_with

    return functools.partial(die_with, os.getpid())
